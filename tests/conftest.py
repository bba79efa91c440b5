import os

import pytest
from hypothesis import settings

from keepwarm import _events
from tests.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory):
    """Every test has a store of its own, default settings, and no warning yet given."""
    folder = tmp_path_factory.mktemp("cache")
    before = dict(os.environ)
    for name in before:
        if name.startswith(("KEEPWARM_", "NUMBA_")):
            del os.environ[name]
    os.environ["KEEPWARM_DIR"] = str(folder)
    _events._warned.clear()
    _events._counters.reset()
    yield folder
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
