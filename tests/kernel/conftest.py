import importlib.util
import os

import pytest

pytest.importorskip("numpy")


@pytest.fixture(scope="session", autouse=True)
def driver_caches(tmp_path_factory):
    """PoCL and pyopencl keep caches of their own, and those must not be the user's either."""
    os.environ["POCL_CACHE_DIR"] = str(tmp_path_factory.mktemp("pocl"))
    os.environ["PYOPENCL_NO_CACHE"] = "1"


@pytest.fixture
def opencl():
    if not importlib.util.find_spec("pyopencl"):
        pytest.skip("needs pyopencl")


@pytest.fixture(params=["c", "opencl"])
def target(request):
    if request.param == "opencl":
        request.getfixturevalue("opencl")
    return request.param
