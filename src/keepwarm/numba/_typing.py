"""For type checkers: the objects that Numba's own decorators give, which have no types."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, TypeVar

P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)


class UFunc(Protocol[P, R_co]):
    @property
    def __wrapped__(self) -> Callable[P, R_co]: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def __getattr__(self, name: str) -> Any: ...


class Callback(Protocol[P, R_co]):
    @property
    def address(self) -> int: ...
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    def __getattr__(self, name: str) -> Any: ...
