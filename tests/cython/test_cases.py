import pytest

from tests.cases.runner import cases_in, check

pytest.importorskip("Cython")

SHIM = "from keepwarm.cython import jit as cache"


@pytest.mark.parametrize("case", cases_in("cython.toml"))
def test_case(case, tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O0")
    for run in check(case, SHIM, tmp_path):
        assert "is not cached" not in run.stderr
