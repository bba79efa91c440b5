"""`Memory`, for code that expects joblib's."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection
from typing import Any, overload

from keepwarm._config import settings
from keepwarm._memo.call import BACKEND
from keepwarm._memo.decorator import Decorator, P, R, wrap
from keepwarm._memo.options import options_for
from keepwarm._memo.recent import Recent
from keepwarm._memo.wrapper import Memoized
from keepwarm._store import LocalStore


class Memory:
    """Goes where a `joblib.Memory` is expected, as in scikit-learn's `Pipeline(memory=...)`.

    It keys on the arguments as they were before the call, and stores the result even if the call
    changed them. `location` is a store's folder; by default it is keepwarm's own.
    """

    def __init__(self, location: str | os.PathLike[str] | None = None, *, verbose: int = 0) -> None:
        """`verbose` is accepted for joblib's sake. To see misses, use the `log` setting."""
        self._folder = None if location is None else os.path.abspath(os.path.expanduser(location))

    @property
    def location(self) -> str:
        return self._folder or settings().dir

    @overload
    def cache(
        self,
        func: Callable[P, R],
        ignore: Collection[str] | None = None,
        verbose: int | None = None,
    ) -> Memoized[P, R]: ...
    @overload
    def cache(
        self, func: None = None, ignore: Collection[str] | None = None, verbose: int | None = None
    ) -> Decorator: ...
    def cache(
        self,
        func: Callable[..., Any] | None = None,
        ignore: Collection[str] | None = None,
        verbose: int | None = None,
    ) -> Any:
        """Memoize a function. Works bare and with options."""
        if func is None:
            return functools.partial(self.cache, ignore=ignore)
        if not callable(func):
            raise TypeError(f"Memory.cache() takes a function, not {func!r}")
        options = options_for(func, None, None, ignore or (), (), None, False)
        return wrap(func, options._replace(folder=self._folder, like_joblib=True))

    def eval(self, func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self.cache(func)(*args, **kwargs)

    def clear(self, warn: bool = True) -> None:
        """Delete every memoized result in the store. Compiled code stays."""
        from keepwarm._store import catalog

        if settings().mode != "readonly":
            for key in catalog.keys(LocalStore(self.location), catalog.Choice(backend=BACKEND)):
                key.remove()
        Recent.forget_all()

    def __keepwarm_key__(self) -> None:
        """Where results are kept has no bearing on what they are."""

    def __repr__(self) -> str:
        return f"Memory(location={self._folder!r})"
