"""`jit`, and the object that it gives."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

import jax

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import BaseWalk
from keepwarm._fingerprint.functions import counted_attributes
from keepwarm._fingerprint.rules import Constant
from keepwarm._wrapper import FunctionLike, reduce_wrapper
from keepwarm.jax import _internals, _public

if TYPE_CHECKING or _internals.KNOWN:
    from keepwarm.jax._call import CallJob
    from keepwarm.jax._internals import dispatch
    from keepwarm.jax._router import routed

P = ParamSpec("P")
R = TypeVar("R")

# Where the jit of Equinox and that of Flax NNX keep the function that JAX runs.
_INNER_JITS = {"equinox": "_cached", "flax": "jitted_fn"}


def plain_jit(function: Any, **options: Any) -> Any:
    """`jax.jit`, also once `enable()` has taken that name."""
    return getattr(jax.jit, "__keepwarm_original__", jax.jit)(function, **options)


def cached(jitted: Any, adopted: bool = False) -> Any:
    """What `jax.jit` gave, with a cache behind it."""
    if _internals.KNOWN:
        return routed(jitted, adopted)
    _public.use_jaxs_own_cache()
    return jitted


class Jitted(FunctionLike[P, R]):
    """A jitted function whose executables outlive the process."""

    # Slots, so that functools.wraps does not copy them to a wrapper.
    __slots__ = ("__dict__", "__weakref__", "_front", "_orders", "_recipe")
    __wrapped__: Callable[P, R]
    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[P, R], options: dict[str, Any]) -> None:
        self._recipe = function, options
        if isinstance(function, Jitted) and not options:
            function, options = function._recipe
        if _internals.KNOWN and dispatch.is_jitted(function) and not options:
            jitted = dispatch.from_recipe(*dispatch.recipe_of(function))
        else:
            jitted = plain_jit(function, **options)
        self._front = cached(jitted)
        self._orders: dict[tuple[object, ...], tuple[str, ...]] = {}
        functools.update_wrapper(self, jitted, updated=())
        self.__wrapped__ = jitted.__wrapped__
        self.__qualname__ = getattr(jitted, "__qualname__", type(function).__qualname__)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if kwargs:
            form = (len(args), *kwargs)
            if (order := self._orders.get(form)) is None:
                order = self._orders[form] = self._positional_order(len(args), kwargs)
            args += tuple(map(kwargs.pop, order))  # type: ignore[assignment]
        return self._front(*args, **kwargs)  # type: ignore[no-any-return]

    def _positional_order(self, given: int, kwargs: dict[str, Any]) -> tuple[str, ...]:
        """The keywords that can be passed by position, so that both forms share an executable."""
        function = self.__wrapped__
        # A wrapper may tell the two forms apart, whatever the signature that it shows.
        if not _internals.KNOWN or type(function) is not FunctionType:
            return ()
        code = function.__code__
        names = code.co_varnames[: code.co_argcount]
        alike = dispatch.interchangeable_names(self._front, names)
        end = given
        while code.co_posonlyargcount <= end < len(names) and names[end] in kwargs and alike[end]:
            end += 1
        return names[given:end]

    def lower(self, /, *args: Any, **kwargs: Any) -> jax.stages.Lowered:
        lowered: jax.stages.Lowered = self._front.lower(*args, **kwargs)
        return lowered

    def trace(self, /, *args: Any, **kwargs: Any) -> jax.stages.Traced:
        traced: jax.stages.Traced = self._front.trace(*args, **kwargs)
        return traced

    def eval_shape(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._front.eval_shape(*args, **kwargs)

    def clear_cache(self) -> None:
        """Forget this process's executables, so that the next call reads the globals again."""
        self._front.clear_cache()

    def __getattr__(self, name: str) -> Any:
        if name in Jitted.__slots__:
            raise AttributeError(name)
        return getattr(self._front, name)

    def __reduce__(self) -> Any:
        return reduce_wrapper(self, self._recipe)

    def __setstate__(self, recipe: tuple[Callable[P, R], dict[str, Any]]) -> None:
        Jitted.__init__(self, *recipe)

    def __repr__(self) -> str:
        return f"<keepwarm.jax.jit of {self.__wrapped__!r}>"

    def __keepwarm_rule__(self, walk: BaseWalk) -> object:
        copied = ("__wrapped__", *functools.WRAPPER_ASSIGNMENTS)
        return Constant((self._front, *counted_attributes(walk, vars(self), but=copied)))

    def __keepwarm_job__(self, /, *args: Any, **kwargs: Any) -> CallJob:
        if not _internals.KNOWN:
            raise UncacheableError(f"this keepwarm does not know JAX {jax.__version__}")
        args += tuple(map(kwargs.pop, self._positional_order(len(args), kwargs)))
        job: CallJob = self._front.__keepwarm_job__(*args, **kwargs)
        return job


def _inner_jit_of(function: object) -> str | None:
    name = _INNER_JITS.get(type(function).__module__.partition(".")[0], "")
    inner = getattr(function, "__dict__", {}).get(name)
    return name if _internals.KNOWN and dispatch.is_jitted(inner) else None


@overload
def jit(function: Callable[P, R], /, **options: Any) -> Jitted[P, R]: ...
@overload
def jit(**options: Any) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(function: Any = None, /, **options: Any) -> Any:
    """`jax.jit`, with executables that a later process loads without tracing.

    It takes all of `jax.jit`'s options, or a function that is jitted already, whether by JAX,
    by `equinox.filter_jit` or by `flax.nnx.jit`.
    """
    if function is None:
        return functools.partial(jit, **options)
    if not options and (name := _inner_jit_of(function)):
        # In place, as NNX tells its wrappers apart by identity.
        recipe = dispatch.recipe_of(vars(function)[name])
        vars(function)[name] = cached(dispatch.from_recipe(*recipe))
        return function
    return Jitted(function, options)
