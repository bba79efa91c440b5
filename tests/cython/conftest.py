import pytest


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    return tmp_path_factory.mktemp("cython-store")


@pytest.fixture
def quick_builds(shared_store, monkeypatch):
    """One store, so that the utility module is built once, and a C compiler in a hurry."""
    monkeypatch.setenv("KEEPWARM_DIR", str(shared_store))
    monkeypatch.setenv("CFLAGS", "-O0")
