import pytest

from tests.cases.runner import cases_in, check
from tests.memo.test_cases import SHIM


@pytest.mark.parametrize("case", cases_in("soundness.toml"))
def test_case(recorder, case, tmp_path):
    check(case, SHIM, tmp_path)
