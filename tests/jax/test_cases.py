import pytest

from tests.cases.runner import cases_in, check

SHIM = "from keepwarm.jax import jit as cache"


@pytest.mark.parametrize("case", cases_in("jax.toml"))
def test_edit_and_rerun(case, tmp_path):
    first, second = check(case, SHIM, tmp_path, watch=["compute"])
    assert "KeepwarmWarning" not in first.stderr
    assert ("KeepwarmWarning" in second.stderr) == case.damage
