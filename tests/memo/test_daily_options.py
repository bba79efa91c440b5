"""`outputs`, `compress`, `store_if`, `forget`, `replay`, `label`, and parts of arguments."""

import asyncio
import collections
import dataclasses
import shutil
import types

import numpy as np
import pytest

import keepwarm
from keepwarm import memoize
from tests.cli.conftest import Command

PROGRAM = """
    import os, sys, keepwarm
    @keepwarm.memoize(
        outputs=lambda cfg: [cfg["folder"]], ignore=["cfg.epochs"], compress=9, replay=True,
        store_if=lambda result: result is not None, label=lambda cfg: f"Rate {cfg['rate']}",
    )
    def train(cfg):
        os.makedirs(cfg["folder"] + "/weights", exist_ok=True)
        with open(cfg["folder"] + "/weights/model.txt", "w") as file:
            file.write(str(cfg["rate"]))
        print("trained", end=" ")
        print("loss", file=sys.stderr)
        return cfg["rate"] or None
    cfg = {"folder": "out", "rate": int(sys.argv[1]), "epochs": int(sys.argv[2])}
    if sys.argv[3:]:
        train.forget(cfg)
    print(train(cfg), open("out/weights/model.txt").read(), keepwarm.stats().hits)
"""


def test_the_options_work_together_over_processes(project):
    project.write("main.py", PROGRAM)
    for arguments, printed in [
        ("1 5", "trained 1 1 0"),
        ("2 5", "trained 2 2 0"),
        ("1 6", "trained 1 1 1"),
        ("1 6 forget", "trained 1 1 0"),
        ("0 5", "trained None 0 0"),
        ("0 5", "trained None 0 0"),
    ]:
        done = project.run("main.py", *arguments.split())
        assert (done.stdout.strip(), done.stderr) == (printed, "loss\n")
    shutil.rmtree(project.folder / "out")
    assert project.output("main.py", "2", "7") == "trained 2 2 1"
    (row,) = Command().json("list", "--label", "rate 2")
    assert (row["label"], keepwarm.result(row["key"][:12].upper())) == ("Rate 2", 2)
    assert "Rate 2" in Command()("list") and "Rate 2" in Command()("show", row["key"])


OUTPUTS = """
    @memoize(outputs=["a.txt", "unwritten.txt"])
    def fetch():
        if not os.path.exists("a.txt"):
            Path("a.txt").write_text("fetched")
        return Path("a.txt").read_text()
    @memoize(outputs="b.txt")
    def write(): Path("b.txt").write_text("written")
    outer = memoize(lambda: write())
"""


def test_a_hit_overwrites_only_what_the_call_would(space, outcome):
    work, folder = space.load(OUTPUTS), space.folder
    space.write("unwritten.txt", "old")
    work.fetch()
    (folder / "a.txt").unlink()
    space.write("unwritten.txt", "mine")
    assert (outcome(work.fetch), (folder / "a.txt").read_text()) == (("hit", "fetched"), "fetched")
    space.write("a.txt", "edited")
    assert (work.fetch(), (folder / "unwritten.txt").read_text()) == ("edited", "mine")


def test_a_caller_needs_the_files_that_an_inner_hit_put_back(space):
    work, file = space.load(OUTPUTS), space.folder / "b.txt"
    for call in (work.write, work.outer, work.outer):
        call()
        assert file.read_text() == "written"
        file.unlink()


def test_a_link_is_written_through(space, outcome):
    (space.folder / "b.txt").symlink_to("real.txt")
    space.write("real.txt", "")
    work = space.load(OUTPUTS)
    work.write()
    space.write("real.txt", "other")
    work.write()
    assert (space.folder / "b.txt").is_symlink()
    assert (space.folder / "real.txt").read_text() == "written"


def test_a_compressed_result_is_small_and_writable(outcome):
    zeros = memoize(lambda: np.zeros(10**6), compress=True)
    zeros()
    how, value = outcome(zeros)
    value[0] = 1
    assert (how, zeros().sum()) == ("hit", 0)
    assert Command().json("list")[0]["size"] < 10**4


def test_replay_with_methods_tasks_and_nested_calls(capsys):
    inner = memoize(lambda: print("inner"), replay=True)

    class Job:
        @memoize(replay=True)
        async def run(self, name):
            print(name, "starts")
            await asyncio.sleep(0)
            inner()

    async def both():
        await asyncio.gather(Job().run("a"), Job().run("b"))

    asyncio.run(both())
    capsys.readouterr()
    asyncio.run(Job().run("b"))
    assert capsys.readouterr().out == "b starts\ninner\n"


def test_what_is_forgotten_does_not_come_back_from_a_shared_store(tmp_path, outcome):
    keepwarm.configure(remote=tmp_path / "shared", secret="a secret that is long enough to sign")
    f = memoize(lambda x: x)
    f(1), f(2)
    keepwarm._remote.outbox.flush()
    assert f.forget(x=1)
    assert [outcome(f, x)[0] for x in (1, 1, 2)] == ["miss", "hit", "hit"]


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    rate: int
    epochs: int


@pytest.mark.parametrize(
    "kind", [dict, types.SimpleNamespace, Frozen, collections.namedtuple("Row", "rate epochs")]
)
@pytest.mark.parametrize("spelling", ["cfg.train.epochs", " cfg['train'].epochs"])
def test_one_field_of_an_argument_can_be_ignored(outcome, kind, spelling):
    f = memoize(lambda cfg: 1, ignore=[spelling])
    given = [{"train": kind(rate=rate, epochs=n)} for rate, n in ((1, 1), (1, 2), (2, 1))]
    assert [outcome(f, each)[0] for each in given] == ["miss", "hit", "miss"]


def test_one_field_of_a_global_can_be_ignored_and_a_misspelt_one_is_an_error(space, outcome):
    work = space.load("""
        class Config: pass
        cfg = Config()
        cfg.rate = cfg.epochs = 1
        f = memoize(lambda: cfg.rate, ignore="cfg.epochs")
        g = memoize(lambda cfg: cfg.rate, ignore="cfg.epoch")
    """)
    work.f()
    work.cfg.epochs = 2
    assert outcome(work.f) == ("hit", 1)
    work.cfg.rate = 2
    assert outcome(work.f) == ("miss", 2)
    with pytest.raises(keepwarm.SettingError, match="a Config has no 'epoch'"):
        work.g(work.cfg)


def test_result_loads_generators_batches_and_large_arrays_and_says_what_it_cannot():
    def key_of(function):
        return Command().json("list", function.__name__)[0]["key"]

    @memoize
    def count():
        yield from (np.ones(10**4), 2)

    @memoize(batch="xs")
    def double(xs):
        return [2 * x for x in xs]

    @memoize
    def table():
        return [np.ones(10**4)]

    @memoize
    def first(rows):
        return rows[0]

    list(count()), double([1, 2]), table(), first([[1]])
    assert keepwarm.result(key_of(count))[1:] == [2]
    assert keepwarm.result(key_of(double)) == [2, 4]
    assert keepwarm.result(key_of(table))[0].sum() == 10**4
    with pytest.raises(keepwarm.KeepwarmError, match="one of the call's arguments"):
        keepwarm.result(key_of(first))
    with pytest.raises(keepwarm.CacheMissError, match="no key starts"):
        keepwarm.result("0" * 20)
    with pytest.raises(ValueError, match="hex digits"):
        keepwarm.result("first")


def test_show_fits_on_a_screen(space):
    names = [f"g{n}" for n in range(80)]
    definitions = "".join(f"def {name}(): pass\n" for name in names)
    space.load(f"{definitions}@memoize\ndef f(): return len([{', '.join(names)}])").f()
    assert len(Command()("show", "f").splitlines()) <= 24
    assert "g79" in Command()("show", "f", "--all")


def test_why_does_not_blame_an_edit_that_was_undone(space):
    source = "B = 1\ndef helper(): return EDIT\nf = memoize(lambda n: helper() + B)"
    for edit in "232":
        (work := space.load(source.replace("EDIT", edit))).f(1)
    work.B = 5
    assert keepwarm.explain(work.f, 1).reason == "work.B changed"


def test_verify_says_where_results_differ():
    hidden = [0.0]
    f = memoize(lambda: {"rows": [1, np.array([[0, hidden[0]]])]}, ignore="hidden")
    f()
    hidden[0] = 2.0
    message = r"result\['rows'\]\[1\]\[0, 1\] was 0.0 and is now 2.0"
    with (
        keepwarm.configure(mode="verify"),
        pytest.raises(keepwarm.VerificationError, match=message),
    ):
        f()


def test_verify_passes_over_the_timings_of_a_grid_search():
    selection = pytest.importorskip("sklearn.model_selection")
    from sklearn.linear_model import Ridge

    alphas = [1, 2]

    @memoize(ignore="alphas")
    def search():
        grid = selection.GridSearchCV(Ridge(), {"alpha": list(alphas)}, cv=2)
        return grid.fit([[0], [1], [2], [3]], [0, 1, 2, 4])

    search()
    with keepwarm.configure(mode="verify"):
        search()
        alphas[1] = 3
        with pytest.raises(keepwarm.VerificationError, match="alpha"):
            search()
