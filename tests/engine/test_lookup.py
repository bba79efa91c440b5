import logging
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import keepwarm
from keepwarm._engine import run
from tests.engine.jobs import BytesJob
from tests.warned import keepwarms

REPOSITORY = Path(__file__).parents[2]


def builds(value=b"value", **parts):
    job = BytesJob(value, **parts)
    assert run(job) == value
    return job.builds


def test_a_second_run_hits_and_is_counted():
    assert [builds(global_K=1), builds(global_K=1), builds(global_K=2)] == [1, 0, 1]
    stats = keepwarm.stats()
    assert (stats.hits, stats.misses, stats.misses_by_reason) == (1, 2, {"new": 1, "changed": 1})


def test_a_miss_is_explained_against_the_nearest_entry(capsys, caplog):
    builds(global_K=1, argument_x=1)
    builds(global_K=2, argument_x=2, option_fast=True)
    with keepwarm.configure(log="misses"), caplog.at_level(logging.INFO, "keepwarm"):
        builds(global_K=1, argument_x=3)
        builds(global_K=3, argument_x=2, option_fast=True)
        builds(global_K=1, argument_x=3)
    lines = capsys.readouterr().err.splitlines()
    assert [line.partition(" (")[0] for line in lines] == [
        "keepwarm: sample.compute: miss: new value of argument x",
        "keepwarm: sample.compute: miss: K changed",
    ]
    assert ["keepwarm: " + message for message in caplog.messages] == lines


def test_a_miss_is_explained_by_what_the_same_arguments_gave_long_before(capsys):
    for x in range(20):
        builds(global_K=1, argument_x=x)
    builds(global_K=2, argument_x=19)
    with keepwarm.configure(log="misses"):
        builds(global_K=2, argument_x=0)
    assert "miss: K changed" in capsys.readouterr().err


def test_names_cannot_drive_the_terminal(capsys):
    job = BytesJob()
    job.name = "\x1b[2Jclear"
    with keepwarm.configure(log="all"):
        run(job)
    assert "\\x1b[2Jclear" in capsys.readouterr().err


@pytest.mark.parametrize("mode", ["off", "readonly"])
def test_modes_that_write_nothing(cache_dir, mode):
    with keepwarm.configure(mode=mode):
        assert [builds(), builds()] == [1, 1]
    assert not list(cache_dir.iterdir())
    builds()
    with keepwarm.configure(mode=mode):
        assert builds() == (mode == "off")


def test_refresh_overwrites(cache_dir):
    builds(b"old")
    with keepwarm.configure(mode="refresh"):
        assert builds(b"new") == 1
    assert builds(b"new") == 0
    assert len(list(cache_dir.rglob("*.entry"))) == 1


def test_verify_builds_again_and_raises_on_a_difference():
    with keepwarm.configure(mode="verify"):
        assert [builds(b"one"), builds(b"one")] == [1, 1]
        with pytest.raises(keepwarm.VerificationError, match="compute"):
            builds(b"two")
    assert keepwarm.stats().misses_by_reason == {"new": 1, "verify": 2}


def test_require_raises_on_a_miss_and_says_why():
    builds(global_K=1)
    with keepwarm.configure(mode="require"):
        assert builds(global_K=1) == 0
        with pytest.raises(keepwarm.CacheMissError, match="K changed"):
            builds(global_K=2)


def test_what_has_no_key_runs_with_one_warning_or_raises_under_strict():
    generator = (x for x in "a")
    with pytest.warns(keepwarm.KeepwarmWarning, match="global G: builtins.generator") as caught:
        assert [builds(global_G=generator), builds(global_G=generator)] == [1, 1]
    assert [warning.filename for warning in keepwarms(caught)] == [__file__]
    assert "ignore=" not in str(keepwarms(caught)[0].message)  # Only memoize has it.
    with keepwarm.configure(strict=True), pytest.raises(keepwarm.UncacheableError):
        builds(global_G=generator)


@pytest.mark.filterwarnings("ignore::keepwarm.KeepwarmWarning")
@pytest.mark.parametrize("pattern", ["*.entry", "index", "written"])
def test_any_flipped_bit_or_cut_gives_the_right_value_and_heals(cache_dir, pattern):
    builds()
    (path,) = cache_dir.rglob(pattern)
    for position in range(0, min(path.stat().st_size, 1200), 3):
        for cut in (False, True):
            content = bytearray(path.read_bytes() or b"0")
            content[min(position, len(content) - 1)] ^= 4
            path.chmod(0o600)
            path.write_bytes(content[:position] if cut else content)
            assert [builds(), builds()] == [pattern.startswith("*"), 0]


def test_damage_is_a_named_miss_with_one_warning(cache_dir):
    builds()
    (path,) = cache_dir.rglob("*.entry")
    path.chmod(0o600)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.warns(keepwarm.KeepwarmWarning, match="its data fails its checksum") as caught:
        builds()
    assert len(keepwarms(caught)) == 1
    assert keepwarm.stats().misses_by_reason["damaged"] == 1


def test_a_sound_entry_that_fails_to_load_is_not_called_damaged():
    class Unloadable(BytesJob):
        def load(self, segments):
            raise TypeError("missing 1 argument")

    assert run(Unloadable(b"value")) == b"value"
    with pytest.warns(keepwarm.KeepwarmWarning, match="cannot be loaded.*TypeError: missing 1"):
        assert run(Unloadable(b"value")) == b"value"


def test_an_entry_moved_to_another_key_is_no_hit(cache_dir):
    builds(b"one", global_K=1)
    (one,) = set(cache_dir.rglob("*.entry"))
    builds(b"two", global_K=2)
    (two,) = set(cache_dir.rglob("*.entry")) - {one}
    one.replace(two)
    with pytest.warns(keepwarm.KeepwarmWarning, match="another key"):
        assert builds(b"two", global_K=2) == 1


def test_a_store_that_cannot_be_written_warns_once(tmp_path):
    (tmp_path / "file").touch()
    with (
        keepwarm.configure(dir=tmp_path / "file"),
        pytest.warns(keepwarm.KeepwarmWarning) as caught,
    ):
        assert [builds(global_K=1), builds(global_K=2)] == [1, 1]
    assert len(keepwarms(caught)) == 1


def test_a_write_that_fails_half_way_leaves_nothing(project, cache_dir):
    project.write(
        "main.py",
        """
        import resource
        from keepwarm._engine import run
        from tests.engine.jobs import BytesJob
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        print(len(run(BytesJob(bytes(100_000)))))
        """,
    )
    done = project.run(PYTHONPATH=REPOSITORY)
    assert done.stdout == "100000\n"
    assert "File too large" in done.stderr
    assert not [*cache_dir.rglob("*.entry"), *cache_dir.glob("v2/tmp/*")]


SLOW_BUILD = """
    import os, sys, time
    from keepwarm._engine import run
    from tests.engine.jobs import BytesJob

    class Slow(BytesJob):
        def build(self):
            if "fork" in sys.argv and not os.fork():
                time.sleep(60)
            print("building", flush=True)
            time.sleep(float(sys.argv[1]))
            return b"value"

    assert run(Slow()) == b"value"
"""


def test_racing_processes_build_once(project, cache_dir):
    project.write("main.py", SLOW_BUILD)
    racers = [project.start("main.py", 1, PYTHONPATH=REPOSITORY) for _ in range(8)]
    assert "".join(racer.communicate()[0] for racer in racers) == "building\n"
    assert [racer.returncode for racer in racers] == [0] * 8


def test_racing_threads_build_once():
    class Slow(BytesJob):
        def build(self):
            time.sleep(0.2)
            return super().build()

    job, start = Slow(), threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda _: (start.wait(), run(job))[1], range(4)))
    assert (values, job.builds) == ([b"value"] * 4, 1)


def test_a_dead_builder_frees_its_lock_even_if_it_forked(project):
    project.write("main.py", "import os; os.setsid()" + SLOW_BUILD.replace("\n    ", "\n"))
    with project.start("main.py", 600, "fork", PYTHONPATH=REPOSITORY) as builder:
        assert builder.stdout.readline() == "building\n"
        builder.kill()
        try:
            with project.start("main.py", 0, PYTHONPATH=REPOSITORY) as successor:
                assert successor.communicate(timeout=30)[0] == "building\n"
        finally:
            os.killpg(builder.pid, signal.SIGKILL)


def test_a_build_may_ask_for_its_own_key():
    class Again(BytesJob):
        def build(self):
            return run(BytesJob())

    assert run(Again()) == b"value"
