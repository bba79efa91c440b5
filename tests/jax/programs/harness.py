"""Runs a program's scenarios, and reports what each gave and what it cost."""

import contextlib
import io
import json
import os
import sys
import warnings

import jax
import numpy as np

import keepwarm

if os.environ.get("JIT") == "jax":
    jit = jax.jit
elif os.environ.get("JIT") == "enable":
    keepwarm.enable()
    jit = jax.jit
else:
    from keepwarm.jax import jit

__all__ = ["jit", "main", "scenario", "traced"]
_scenarios = []


def scenario(function):
    _scenarios.append(function)
    return function


traced = scenario
"""Marks a scenario that has to be traced at every start."""


def _describe(leaf):
    if not isinstance(leaf, jax.Array):
        return repr(leaf)
    is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    values = np.asarray(jax.random.key_data(leaf) if is_key else leaf).tolist()
    return repr((jax.typeof(leaf), leaf.sharding, leaf.committed, values))


def main():
    compiled = []

    def listen(event, seconds, **details):
        # JAX reports its own requests too, such as those for eager operations.
        frame = sys._getframe()
        while frame and frame.f_globals["__name__"] != "keepwarm.jax._program":
            frame = frame.f_back
        if frame and event.endswith("backend_compile_duration"):
            compiled.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    keepwarm.configure(log="misses")
    report = {}
    for function in _scenarios:
        if sys.argv[1:] and function.__name__ not in sys.argv:
            continue
        before, printed, log = keepwarm.stats(), io.StringIO(), io.StringIO()
        compiled.clear()
        with (
            warnings.catch_warnings(record=True) as caught,
            contextlib.redirect_stdout(printed),
            contextlib.redirect_stderr(log),
        ):
            leaves = jax.tree.leaves_with_path(function())
            result = [(jax.tree_util.keystr(path), _describe(leaf)) for path, leaf in leaves]
            jax.effects_barrier()
        after = keepwarm.stats()
        report[function.__name__] = {
            "result": [result, printed.getvalue()],
            "hits": after.hits - before.hits,
            "misses": after.misses - before.misses,
            "compiled": len(compiled),
            "warnings": [str(w.message) for w in caught if w.category is keepwarm.KeepwarmWarning],
            "log": log.getvalue(),
        }
    with open("report.json", "w") as file:
        json.dump(report, file)
