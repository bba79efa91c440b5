"""JAX functions that start without tracing, lowering or compiling."""

from keepwarm._errors import MissingExtraError

try:
    import jax as _jax  # noqa: F401
except ModuleNotFoundError as missing:
    raise MissingExtraError("jax") from missing

from keepwarm.jax._files import LoadError, load, save
from keepwarm.jax._jit import jit
from keepwarm.jax._program import compile_lowered

__all__ = ["LoadError", "compile_lowered", "jit", "load", "save"]
