"""EasyDeL's helpers for compiling JAX functions."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from keepwarm._config import parse_flag
from keepwarm._wrapper import reduce_wrapper
from keepwarm.jax import compile_lowered, load, save
from keepwarm.jax._jit import Jitted, plain_jit
from keepwarm.jax._overrides import Overrides, overrides

if TYPE_CHECKING:
    from jax.sharding import Mesh
    from jax.stages import Compiled, Lowered

P = ParamSpec("P")
R = TypeVar("R")
Numbers = int | Sequence[int] | None
Names = str | Sequence[str] | None


@contextmanager
def _as_easydel_is_set(tag: str | None = None) -> Iterator[None]:
    serves = not parse_flag("RECOMPILE_FORCE", default=False)
    token = overrides.set(Overrides(serves, parse_flag("ECACHE_COMPILES", default=True), tag))
    try:
        yield
    finally:
        overrides.reset(token)


class _Adapted(Jitted[P, R]):
    tag: str | None = None

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with _as_easydel_is_set(self.tag):
            return super().__call__(*args, **kwargs)

    def __keepwarm_job__(self, /, *args: Any, **kwargs: Any) -> Any:
        with _as_easydel_is_set(self.tag):
            return super().__keepwarm_job__(*args, **kwargs)

    def __reduce__(self) -> Any:
        return reduce_wrapper(self, (self._recipe, self.tag))

    def __setstate__(self, state: Any) -> None:
        recipe, self.tag = state
        super().__setstate__(recipe)


def _adapted(fn: Callable[P, R], **statics: object) -> _Adapted[P, R]:
    # A jitted function knows its static arguments. EasyDeL had to be told them again.
    options = {} if is_jit_wrapped(fn) else statics
    return _Adapted(fn, {name: value for name, value in options.items() if value is not None})


def is_jit_wrapped(fn: object) -> bool:
    return all(hasattr(fn, name) for name in ("eval_shape", "lower", "trace"))


def cjit(
    fn: Callable[P, R], static_argnums: Numbers = None, static_argnames: Names = None
) -> Jitted[P, R]:
    """Cache a function, which may be jitted already."""
    return _adapted(fn, static_argnums=static_argnums, static_argnames=static_argnames)


def cache_compiles(
    tag: str | None = None, static_argnames: Names = None
) -> Callable[[Callable[P, R]], Jitted[P, R]]:
    """`cjit` as a decorator with options. `tag` is added to the key."""
    if callable(tag):
        raise TypeError("write @cache_compiles(), with the parentheses")

    def decorate(fn: Callable[P, R]) -> Jitted[P, R]:
        adapted = _adapted(fn, static_argnames=static_argnames)
        adapted.tag = tag
        return adapted

    return decorate


def smart_compile(lowered: Lowered, tag: str | None = None) -> Compiled:
    with _as_easydel_is_set():
        return compile_lowered(lowered, tag)


def _file_in(folder: str | os.PathLike[str], prefix: str | None) -> Path:
    return Path(folder, f"{prefix or ''}-compiled.func")


def save_compiled_fn(path: str | os.PathLike[str], fn: Compiled, prefix: str | None = None) -> None:
    """`path` is a folder, which is made if need be."""
    file = _file_in(path, prefix)
    file.parent.mkdir(parents=True, exist_ok=True)
    save(fn, file)


def load_compiled_fn(path: str | os.PathLike[str], prefix: str | None = None) -> Compiled:
    return load(_file_in(path, prefix))


def lower_function(
    func: Callable[..., Any],
    func_input_args: Sequence[Any],
    func_input_kwargs: Mapping[str, Any],
    mesh: Mesh | None = None,
    in_shardings: Any = None,
    out_shardings: Any = None,
    static_argnums: Numbers = None,
    donate_argnums: Numbers = None,
) -> Lowered:
    import jax

    with nullcontext() if mesh is None else jax.set_mesh(mesh):
        jitted = plain_jit(
            func,
            in_shardings=in_shardings,
            out_shardings=out_shardings,
            static_argnums=static_argnums,
            donate_argnums=donate_argnums,
        )
        lowered: Lowered = jitted.lower(*func_input_args, **func_input_kwargs)
    return lowered


def compile_function(
    func: Callable[..., Any],
    func_input_args: Sequence[Any],
    func_input_kwargs: Mapping[str, Any],
    mesh: Mesh | None = None,
    in_shardings: Any = None,
    out_shardings: Any = None,
    static_argnums: Numbers = None,
    donate_argnums: Numbers = None,
) -> Compiled:
    """`lower_function`, and then `smart_compile`."""
    options = mesh, in_shardings, out_shardings, static_argnums, donate_argnums
    return smart_compile(lower_function(func, func_input_args, func_input_kwargs, *options))


def get_hash_of_lowering(lowered: Lowered) -> str:
    """The SHA-256 of the program's text, as before. It is not keepwarm's key."""
    return hashlib.sha256(lowered.as_text().encode()).hexdigest()
