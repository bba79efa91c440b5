"""What was written at format v1 stays readable. The files under v1/ are never regenerated."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import keepwarm
from keepwarm import _codecs
from keepwarm._engine import Job, Payload, run
from keepwarm._fingerprint import Parts
from tests.cli.conftest import Command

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


def test_the_journal_is_read():
    (miss,) = Command().json("--dir", FIXTURE / "store", "why", "value")
    assert (miss["reason"], miss["detail"]) == ("new", "no earlier entry")
