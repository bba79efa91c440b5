"""For each back end, a small program that prints a result and what the cache did for it."""

import json
import textwrap
from typing import NamedTuple

import pytest

_DECORATORS = {
    "memoize": "from keepwarm import memoize as cached",
    "numba": "from keepwarm.numba import njit as cached",
    "jax": "from keepwarm.jax import jit as cached",
    "cython": "from keepwarm.cython import jit as cached",
    "kernel": "from keepwarm.kernel import jit as cached",
}
BACK_ENDS = list(_DECORATORS)
RIGHT = 43


def definition(backend):
    """Defines `compute`, for which compute(6) is RIGHT."""
    if backend in ("numba", "jax", "cython"):
        pytest.importorskip(backend.replace("cython", "Cython"))
    return textwrap.dedent(
        f"""
        {_DECORATORS[backend]}

        FACTOR = 7

        @cached
        def compute(x):
            return x * FACTOR + 1
        """
    )


def program(backend, before=""):
    report = """
        import json, keepwarm
        value = int(compute(6))
        print(json.dumps([value, keepwarm.stats().hits, keepwarm.stats().misses]))
    """
    return textwrap.dedent(before) + definition(backend) + textwrap.dedent(report)


class Outcome(NamedTuple):
    built: bool
    warnings: int
    stderr: str


def outcome_of(stdout, stderr):
    """Whatever else happened, the value must be right."""
    assert stdout, stderr
    value, hits, misses = json.loads(stdout.splitlines()[-1])
    assert (value, hits + misses > 0) == (RIGHT, True)
    return Outcome(misses > 0, stderr.count("KeepwarmWarning:"), stderr)


def run(project, *arguments, **options):
    done = project.run(*arguments, **options)
    return outcome_of(done.stdout, done.stderr)


def finish(process):
    stdout, stderr = process.communicate(timeout=600)
    assert process.returncode == 0, stderr
    return outcome_of(stdout, stderr)


HIT, BUILT, BUILT_WITH_A_WARNING = (False, 0), (True, 0), (True, 1)
"""What `outcome[:2]` may be."""
