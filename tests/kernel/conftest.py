import pytest

pytest.importorskip("numpy")


@pytest.fixture(params=["c", "opencl"])
def target(request):
    if request.param == "opencl":
        request.getfixturevalue("opencl")
    return request.param
