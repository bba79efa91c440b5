import os

import pytest
from hypothesis import settings

from keepwarm import _events
from tests.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Idle BLAS threads would spin at the start of each of the many processes.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# Unbuffered, a print is several writes, and those of two processes can interleave.
os.environ.pop("PYTHONUNBUFFERED", None)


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


@pytest.fixture(scope="session", autouse=True)
def driver_caches(tmp_path_factory):
    """PoCL and pyopencl keep caches of their own, and those must not be the user's either."""
    os.environ["POCL_CACHE_DIR"] = str(tmp_path_factory.mktemp("pocl"))
    os.environ["PYOPENCL_NO_CACHE"] = "1"


@pytest.fixture(scope="session")
def opencl():
    """The PoCL from PyPI builds nothing for a processor that is newer than it is."""
    cl = pytest.importorskip("pyopencl")
    try:
        cl.Program(cl.create_some_context(interactive=False), "kernel void f() {}").build()
    except cl.Error:
        if os.environ.get("CI"):
            raise
        pytest.skip("no OpenCL driver works here: install your system's PoCL (pocl-opencl-icd)")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
