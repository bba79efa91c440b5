import pytest

from tests.cases.runner import cases_in, check

SHIM = "from keepwarm.kernel import jit as cache"


@pytest.mark.parametrize("case", cases_in("kernel.toml"))
def test_case(case, tmp_path):
    for run in check(case, SHIM, tmp_path):
        assert "is not cached" not in run.stderr
