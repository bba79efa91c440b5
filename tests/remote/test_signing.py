"""What others can write must never be loaded, and what they can read must give nothing away."""

import json
import os
import re

import pytest

import keepwarm
from keepwarm._store.record import Record, variant_of
from tests.programs import BUILT, BUILT_WITH_A_WARNING, HIT, program, run
from tests.remote.services import PASSWORD
from tests.remote.test_sharing import builds
from tests.system import cut_in_half, flip_a_bit

UNSIGNED = {"KEEPWARM_SECRET": "", "KEEPWARM_ALLOW_UNSIGNED": "1"}

# Says so if its result is ever unpickled.
TELLTALE = """
    import sys, keepwarm

    class Result:
        def __init__(self, x):
            self.x = x

        def __setstate__(self, state):
            print("unpickled", end=" ")
            vars(self).update(state)

    print(keepwarm.memoize(lambda x: Result(x))(sys.argv[1]).x)
"""


@pytest.mark.parametrize("change", ["altered", "cut", "moved", "unsigned"])
def test_a_changed_entry_is_a_miss_and_a_warning_and_is_never_loaded(
    project, remote, machine, change
):
    project.write("main.py", TELLTALE)
    project.run("main.py", "a")
    (victim,) = remote.entries()
    content = remote.read(victim)
    if change in ("moved", "unsigned"):
        project.run(
            "main.py",
            *("b" if change == "moved" else "a"),
            **machine(),
            **(UNSIGNED if change == "unsigned" else {}),
        )
        (other,) = set(remote.entries()) - {victim}
        remote.write(victim, remote.read(other))
    else:
        remote.write(
            victim, flip_a_bit(content, 0.96) if change == "altered" else cut_in_half(content)
        )
    done = project.run("main.py", "a", **machine())
    assert (done.stdout, done.stderr.count("KeepwarmWarning: the shared entry")) == ("a\n", 1)
    assert project.output("main.py", "a", **machine()) == "unpickled a"


@pytest.mark.filterwarnings("ignore::keepwarm.KeepwarmWarning")
def test_every_byte_of_an_entry_is_covered(use, machine):
    store = use("folder")
    builds(machine)
    (name,) = store.entries()
    content, empty = store.read(name), machine()
    keepwarm.configure(mode="readonly")
    assert not builds(lambda: empty)
    for at in range(len(content)):
        store.write(name, flip_a_bit(content, (at + 0.5) / len(content)))
        assert builds(lambda: empty)


@pytest.mark.parametrize("writer", [UNSIGNED, {"KEEPWARM_SECRET": "long enough to sign"}])
def test_entries_under_no_secret_or_another_are_a_miss_and_a_warning(project, use, machine, writer):
    use("folder")
    project.write("main.py", program("memoize"))
    assert [run(project, **machine(), **writer)[:2] for _ in range(2)] == [BUILT, HIT]
    assert [run(project, **machine())[:2] for _ in range(2)] == [BUILT_WITH_A_WARNING, HIT]


def test_a_shared_store_without_a_secret_takes_an_explicit_setting(use, machine):
    use("folder")
    keepwarm.configure(secret=None)
    with pytest.raises(keepwarm.SettingError, match=r"KEEPWARM_SECRET.*KEEPWARM_ALLOW_UNSIGNED"):
        builds(machine)


def test_a_short_secret_signs_nothing_and_what_it_signed_can_be_signed_again(
    use, machine, monkeypatch
):
    store, here = use("folder"), machine()
    with keepwarm.configure(secret="hunter2"):
        with pytest.warns(keepwarm.KeepwarmWarning, match="fewer than 16 characters"):
            assert builds(machine)
        assert not store.names()
        with monkeypatch.context() as earlier_release:
            earlier_release.setattr("keepwarm._remote.seal._SHORTEST_SECRET", 1)
            assert builds(machine)
        assert not builds(lambda: here)
    assert [builds(lambda: here), builds(machine)] == [False, False]
    assert len(store.entries()) == 2


def test_a_configured_secret_reaches_workers_and_no_other_child(project, use):
    store = use("folder")
    del os.environ["KEEPWARM_SECRET"]
    project.write(
        "main.py",
        """
        import multiprocessing, os, subprocess, sys, keepwarm

        @keepwarm.memoize
        def double(x):
            return 2 * x

        if sys.argv[1:]:
            print(double(1), "battery" in repr(os.environ))
        elif __name__ == "__main__":
            keepwarm.configure(secret="correct horse battery")
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.map(double, [2, 3])
            subprocess.run([sys.executable, "main.py", "child"], check=True)
        """,
    )
    done = project.run()
    assert (done.stdout, done.stderr.count("is not passed on")) == ("2 False\n", 1)
    assert len(store.entries()) == 2


def test_no_value_and_no_plain_digest_leaves_the_machine(project, remote, cache_dir):
    project.write(
        "main.py",
        """
        import os, keepwarm
        TOKEN = "token-in-a-global"
        keepwarm.memoize(lambda word: len(TOKEN + os.environ["DB_PASSWORD"] + word))("an-argument")
        """,
    )
    done = project.run(DB_PASSWORD="password-in-a-variable", KEEPWARM_LOG="all")
    here = b"".join(path.read_bytes() for path in cache_dir.rglob("*") if path.is_file())
    there = b"".join(name.encode() + remote.read(name) for name in remote.names())
    private = "token-in-a", "password-in-a", "an-argument", PASSWORD, os.environ["KEEPWARM_SECRET"]
    assert not [text for text in private if text.encode() in here + there + done.stderr.encode()]
    (path,) = cache_dir.rglob("*.entry")
    record = json.loads(path.read_bytes().partition(b"\n")[0])["record"]
    variant = variant_of(Record(*(record[name] for name in Record._fields)))
    digests = [record["key"], variant, *record["parts"].values(), *record["conditions"].values()]
    digests = [each for each in digests if re.fullmatch("[0-9a-f]{16,}", each)]
    assert record["conditions"]["variable DB_PASSWORD"] in digests
    assert not [each for each in digests if each.encode() in there or bytes.fromhex(each) in there]
