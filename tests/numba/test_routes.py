import json
from pathlib import Path

from keepwarm.numba._versions import may_load_directly

KERNELS = Path(__file__).with_name("kernels.py")


def test_every_route_gives_what_numba_gives(project):
    oracle = project.start(KERNELS, "plain")
    cold = project.run(KERNELS, "direct", KEEPWARM_LOG="misses")
    *right, _ = oracle.communicate()[0].splitlines()
    assert len(right) > 90
    assert cold.stdout.splitlines()[:-1] == right
    assert "KeepwarmWarning" not in cold.stderr

    for route in ("direct", "portable", "numba"):
        warm = project.run(KERNELS, route, KEEPWARM_LOG="misses")
        *outcomes, had_numba = warm.stdout.splitlines()
        assert outcomes == right, route
        assert "keepwarm:" not in warm.stderr, route
        assert bool(json.loads(had_numba)) == (route == "numba" or not may_load_directly()), route
