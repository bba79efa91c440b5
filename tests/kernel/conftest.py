import os

import pytest

pytest.importorskip("numpy")


@pytest.fixture(scope="session", autouse=True)
def driver_caches(tmp_path_factory):
    """PoCL and pyopencl keep caches of their own, and those must not be the user's either."""
    os.environ["POCL_CACHE_DIR"] = str(tmp_path_factory.mktemp("pocl"))
    os.environ["PYOPENCL_NO_CACHE"] = "1"


@pytest.fixture(scope="session")
def opencl(driver_caches):
    """The PoCL from PyPI builds nothing for a processor that is newer than it is."""
    cl = pytest.importorskip("pyopencl")
    try:
        cl.Program(cl.create_some_context(interactive=False), "kernel void f() {}").build()
    except cl.Error:
        if os.environ.get("CI"):
            raise
        pytest.skip("no OpenCL driver works here: install your system's PoCL (pocl-opencl-icd)")


@pytest.fixture(params=["c", "opencl"])
def target(request):
    if request.param == "opencl":
        request.getfixturevalue("opencl")
    return request.param
