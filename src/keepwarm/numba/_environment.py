"""What decides Numba's machine code besides the function: versions, settings and the CPU."""

from __future__ import annotations

import functools
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES

from keepwarm._config import settings
from keepwarm._events import warn_once
from keepwarm._fingerprint import Walk
from keepwarm._fingerprint.packages import PYTHON, distribution_named
from keepwarm.numba._versions import CONFIG_FILE, tested_numba

# Changes when entries are laid out differently, or when older ones may be wrong.
FORMAT = 2
_SET_NUM_THREADS = "numba.np.ufunc.parallel.set_num_threads"
_NO_BEARING_ON_CODE = (
    *("CACHE_", "COLOR_SCHEME", "CUDA_", "DEBUG_CACHE", "DISABLE_CUDA", "DISABLE_JIT"),
    *("DISABLE_PERFORMANCE_WARNINGS", "ENABLE_CUDASIM", "FULL_TRACEBACKS", "FUNCTION_CACHE_SIZE"),
    *("DEFAULT_NUM_THREADS", "NUM_THREADS", "SHOW_HELP", "THREADING_LAYER"),
)


def add_environment(walk: Walk) -> None:
    walk.depend_on(PYTHON)
    walk.depend_on(tested_numba())
    walk.bind("format", FORMAT)
    aim_at_baseline()
    walk.bind("processor", _processor()[:2] if _is_generic() else _processor())
    # Code that calls BLAS would end the process if SciPy were gone.
    walk.bind("presence of scipy", distribution_named("scipy") is not None)
    for name, value in _settings().items():
        if not name.removeprefix("NUMBA_").startswith(_NO_BEARING_ON_CODE):
            walk.bind(f"setting {name}", value)
    # The one function into which the limit is compiled. An overload may import it by name.
    if "set_num_threads" in walk.names_in_code or _SET_NUM_THREADS in walk.objects:
        walk.bind("setting NUMBA_NUM_THREADS", (os.environ.get("NUMBA_NUM_THREADS"), cpu_count()))


def aim_at_baseline() -> None:
    """Numba settles on a processor when it first needs one, so this must come before that."""
    if settings().cpu == "portable":
        os.environ.setdefault("NUMBA_CPU_NAME", "generic")


def _is_generic() -> bool:
    if os.environ.get("NUMBA_CPU_NAME") != "generic" or os.environ.get("NUMBA_CPU_FEATURES"):
        return False
    if "numba" not in sys.modules:
        return True
    from keepwarm.numba._internals.config import compiles_for_any_processor

    if not (is_generic := compiles_for_any_processor()):
        warn_once(
            "Numba was already compiling for this processor, so its code is not portable. "
            "Import keepwarm.numba before Numba is first used, or set NUMBA_CPU_NAME=generic."
        )
    return is_generic


def cpu_count() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _settings() -> dict[str, object]:
    found: dict[str, object] = {
        name: os.environ[name] for name in os.environ if name.startswith("NUMBA_")
    }
    if os.path.isfile(CONFIG_FILE):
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
    platform = binding.get_process_triple(), EXTENSION_SUFFIXES[0]
    return *platform, binding.get_host_cpu_name(), features
