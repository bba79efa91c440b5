"""What a decorated function keeps of a plain one: its signature, binding and pickling."""

from __future__ import annotations

import copyreg
from collections.abc import Callable
from contextvars import ContextVar
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from keepwarm._introspection import is_importable

P = ParamSpec("P")
Q = ParamSpec("Q")
R_co = TypeVar("R_co", covariant=True)

_within_cloudpickle = ContextVar("within_cloudpickle", default=False)


class FunctionLike(Generic[P, R_co]):
    """Comes first among a wrapper's bases, so that type checkers take its `__call__`."""

    __slots__ = ()

    if TYPE_CHECKING:

        def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: FunctionLike[Concatenate[Any, Q], R_co], instance: object, owner: type | None = None
    ) -> Callable[Q, R_co]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


def reduce_wrapper(
    wrapper: Any, state: object, *, pickles_functions: bool = False
) -> str | tuple[Any, ...]:
    """For `__reduce__`: by name where a worker can import it, or else `state` by value.

    Unless the pickler is known to be one that `pickles_functions`, cloudpickle's work is nested.
    """
    if is_importable(wrapper) and wrapper.__module__ not in ("__main__", "__mp_main__"):
        return str(wrapper.__qualname__)
    if pickles_functions or _within_cloudpickle.get():
        # State comes after the object, so a function may refer to its own wrapper.
        return copyreg.__newobj__, (type(wrapper),), state  # type: ignore[attr-defined]
    import cloudpickle

    token = _within_cloudpickle.set(True)
    try:
        return cloudpickle.loads, (cloudpickle.dumps(wrapper),)
    finally:
        _within_cloudpickle.reset(token)
