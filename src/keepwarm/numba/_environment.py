"""What decides Numba's machine code besides the function: versions, settings and the CPU."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterable

from keepwarm._config import variables_named
from keepwarm._fingerprint import Parts, Walk
from keepwarm._fingerprint.packages import PYTHON_SERIES, distribution_named
from keepwarm._native.processor import add_processor, reported_identity
from keepwarm.numba._target import cpu_count, numba_level
from keepwarm.numba._versions import CONFIG_FILE, has_config_file, tested_numba

# Changes when entries are laid out differently, or when older ones may be wrong.
FORMAT = 4
_BLAS_AND_LAPACK = ("numba_xx", "numba_xgesv", "numba_ez_", "numba_raw_")
_SET_NUM_THREADS = "numba.np.ufunc.parallel.set_num_threads"
_NO_BEARING_ON_CODE = (
    *("CACHE_", "COLOR_SCHEME", "CUDA_", "DEBUG_CACHE", "DISABLE_CUDA", "DISABLE_JIT"),
    *("DISABLE_PERFORMANCE_WARNINGS", "ENABLE_CUDASIM", "FULL_TRACEBACKS", "FUNCTION_CACHE_SIZE"),
    *("DEFAULT_NUM_THREADS", "NUM_THREADS", "SHOW_HELP", "THREADING_LAYER"),
)


def add_environment(walk: Walk) -> None:
    """All but the processor, so that what a process remembers of a hit is the same on any."""
    walk.depend_on(PYTHON_SERIES)
    walk.depend_on(tested_numba())
    walk.bind("format", FORMAT)
    for name, value in _settings().items():
        if not name.removeprefix("NUMBA_").startswith(_NO_BEARING_ON_CODE):
            walk.bind(f"setting {name}", value)
    # The one function into which the limit is compiled. An overload may import it by name.
    if "set_num_threads" in walk.names_in_code or _SET_NUM_THREADS in walk.objects:
        walk.bind("setting NUMBA_NUM_THREADS", (os.environ.get("NUMBA_NUM_THREADS"), cpu_count()))


def with_processor(parts: Parts) -> Parts:
    parts, level = parts.copy(), numba_level()
    add_processor(parts, level, () if level else reported_identity() or _processor())
    return parts


def has_scipy() -> bool:
    return distribution_named("scipy") is not None


def scipy_condition(symbols: Iterable[str], code: bytes) -> bool | None:
    """Whether SciPy must be installed or must be absent, for the few functions that it decides."""
    if any(symbol.startswith(_BLAS_AND_LAPACK) for symbol in symbols):
        return True  # The call would end the process without it.
    # np.convolve and np.correlate would use BLAS, which rounds otherwise.
    return False if b"_get_inner_prod" in code and not has_scipy() else None


def _settings() -> dict[str, object]:
    found: dict[str, object] = {name: os.environ[name] for name in variables_named("NUMBA_")}
    if has_config_file() and os.path.isfile(CONFIG_FILE):
        with open(CONFIG_FILE, "rb") as file:
            found[CONFIG_FILE] = file.read()
    if "numba" in sys.modules:
        from keepwarm.numba._internals.config import assigned_settings

        found |= assigned_settings()
    return found


@functools.cache
def _processor() -> tuple[str, ...]:
    from llvmlite import binding

    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot tell on every platform, and then Numba uses none.
        features = ""
    return binding.get_process_triple(), binding.get_host_cpu_name(), features
