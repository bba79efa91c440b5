"""A local store at format v2 stays readable. The files under v2/ are never regenerated."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import keepwarm
from keepwarm._engine import run
from keepwarm._events import Miss
from tests.cli.conftest import Command
from tests.formats.test_v1 import VALUE, Edited, Stored

FIXTURE = Path(__file__).with_name("v2")


class WithFile(Stored):
    """The second entry of the same key."""

    def build(self):
        return "present"

    def dump(self, value):
        return super().dump(value)._replace(conditions={"file data.txt": "present"})

    def refuses(self, record):
        return None if "present" in record.conditions.values() else Miss("changed", "data.txt")


class WithoutFile(Stored):
    def refuses(self, record):
        return None if "absent" in record.conditions.values() else Miss("changed", "data.txt")


@pytest.fixture(autouse=True)
def _opened(cache_dir):
    shutil.copytree(FIXTURE / "store", cache_dir, dirs_exist_ok=True)


def test_both_entries_are_hits_and_the_commands_read_them():
    assert Command().json("why", "value")[0]["detail"] == "data.txt"
    np.testing.assert_equal(run(WithoutFile()), VALUE)
    assert run(WithFile()) == "present"
    assert keepwarm.stats()[:2] == (2, 0)
    assert Command().json("check") == {"entries": 2, "damaged": [], "repaired": False}


def test_the_index_explains_a_miss():
    run(Edited())
    assert "fixture.value changed" in Command()("why", "value")
