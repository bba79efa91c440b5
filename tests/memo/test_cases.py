import pytest

from tests.cases.runner import cases_in, check

SHIM = "from keepwarm import memoize as cache\n"


@pytest.mark.parametrize("case", cases_in("memoize.toml"))
def test_case(case, tmp_path):
    if "pandas" in "".join(case.before.values()):
        pytest.importorskip("pandas")
    first, second = check(case, SHIM, tmp_path)
    # Running uncached is never stale, so it must not pass for caching.
    if case.name != "function-mutates-argument":
        assert "is not cached" not in first.stderr + second.stderr
