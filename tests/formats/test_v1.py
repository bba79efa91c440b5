"""What was written at format v1 stays readable. The files under v1/ are never regenerated."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import keepwarm
from keepwarm import _codecs
from keepwarm._engine import Job, Payload, counting, run
from keepwarm._fingerprint import Parts
from tests.cli.conftest import Command
from tests.system import flip_a_bit

FIXTURE = Path(__file__).with_name("v1")
SECRET = "the secret of the v1 fixture"
VALUE = {"text": "größe", "numbers": [1, 2.5, None], "array": np.arange(9000.0)}


class Stored(Job):
    """Its key does not depend on the version of Python, as that of a function does."""

    backend, name = "memoize", "fixture.value"

    def parts(self):
        parts = Parts()
        parts.digests = {"code fixture.value": bytes(32), "argument n": bytes(range(32))}
        return parts

    def build(self):
        return VALUE

    def dump(self, value):
        return Payload(_codecs.dump(value, lambda obj: None), {"file data.txt": "absent"})

    def load(self, segments):
        return _codecs.load(segments, {}.__getitem__)


@pytest.fixture(params=["store", "shared", "bundle"])
def opened(request, cache_dir, tmp_path):
    os.environ["KEEPWARM_SECRET"] = SECRET
    if request.param == "store":
        shutil.copytree(FIXTURE / "store", cache_dir, dirs_exist_ok=True)
    elif request.param == "shared":
        keepwarm.configure(remote=shutil.copytree(FIXTURE / "shared", tmp_path / "shared"))
    else:
        Command()("import", FIXTURE / "bundle")


def test_the_entry_is_a_hit_and_the_commands_read_it(opened):
    np.testing.assert_equal(run(Stored()), VALUE)
    assert keepwarm.stats()[:2] == (1, 0)
    assert Command().json("check") == {"entries": 1, "damaged": [], "repaired": False}
    assert Command().json("show", "value")["conditions"] == {"file data.txt": "absent"}


@pytest.fixture
def old_store(cache_dir):
    shutil.copytree(FIXTURE / "store", cache_dir, dirs_exist_ok=True)
    (folder,) = {path.parent for path in cache_dir.rglob("*.json")}
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Changed(Stored):
    def build(self):
        return "new"


class Edited(Changed):
    def parts(self):
        parts = super().parts()
        parts.digests["code fixture.value"] = b"1" * 32
        return parts


def test_use_leaves_it_as_an_older_process_needs_it(old_store, cache_dir):
    os.utime(old_store, (0, 0))
    before = contents(cache_dir / "v1")
    assert run(Edited()) == "new"
    assert "fixture.value changed" in Command()("why", "value")
    np.testing.assert_equal(run(Stored()), VALUE)
    assert contents(cache_dir / "v1") == before
    assert len(Command().json("list", "--newer-than", "1h")) == 2
    (row,) = Command().json("stats")["functions"]
    assert (row["entries"], row["misses"]) == (2, 2)


def test_a_refresh_wins_even_if_it_is_killed_before_the_old_entry_goes(old_store, cache_dir):
    with keepwarm.configure(mode="refresh"):
        run(Changed())
    assert (old_store.exists(), len(Command().json("list"))) == (False, 1)
    shutil.copytree(FIXTURE / "store", cache_dir, dirs_exist_ok=True)
    assert run(Stored()) == "new"
    assert Command().json("clear", "value")["entries"] == 2


@pytest.mark.parametrize("words", ["clear --yes", "clear value", "trim --max-size 9kB"])
def test_it_is_cleared_and_trimmed(old_store, cache_dir, words):
    Command()(*words.split())
    assert not list(cache_dir.glob("v1/entries/*"))
    assert run(Changed()) == "new"


@pytest.mark.parametrize("suffix", [".json", ".bin"])
def test_damage_to_it_heals(old_store, suffix):
    (path,) = old_store.glob("*" + suffix)
    path.chmod(0o644)
    path.write_bytes(flip_a_bit(path.read_bytes()))
    assert len(Command().json("check", status=1)["damaged"]) == 1
    with pytest.warns(keepwarm.KeepwarmWarning, match="fails its checksum"):
        assert run(Changed()) == "new"
    assert Command().json("check") == {"entries": 1, "damaged": [], "repaired": False}


def test_a_trim_sweeps_what_an_older_process_left_when_it_was_killed(old_store):
    (unfinished := old_store.with_name("0" * 64)).mkdir()
    old = [folder / f"{'a' * 32}.bin" for folder in (old_store, unfinished)]
    fresh = old_store / f"{'b' * 32}.bin"
    for path in *old, fresh:
        path.write_bytes(b"x")
    for path in *old, unfinished:
        os.utime(path, (0, 0))
    assert Command().json("trim")["keys"] == 0
    assert [path for path in (*old, unfinished, fresh) if path.exists()] == [fresh]
    np.testing.assert_equal(run(Stored()), VALUE)


def test_hits_on_it_are_counted(old_store):
    before = Command().json("stats")["hits"]
    run(Stored())
    counting.record()
    assert Command().json("stats")["hits"] == before + 1


def test_the_journal_is_read():
    (miss,) = Command().json("--dir", FIXTURE / "store", "why", "value")
    assert (miss["reason"], miss["detail"]) == ("new", "no earlier entry")
