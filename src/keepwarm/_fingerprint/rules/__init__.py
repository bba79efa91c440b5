"""How objects that are not plain containers are keyed.

A rule gives a stand-in: simpler values that differ whenever the object's meaning does. The rules
for a library are in the module of the same name here, loaded when one of its objects is met.

Such a module has `RULES`, by class. For functions that its library generates or wraps, it may have
`function_stand_in(function, walk)` and `cell_content(function, name, value, walk)`.
"""

from __future__ import annotations

import copyreg
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from keepwarm._fingerprint.packages import package_of
from keepwarm._introspection import home_namespace, is_written_in_c

T = TypeVar("T")

LIBRARIES = {
    **{name: name for name in ("beartype", "keras", "numba", "numpy", "optax", "pandas")},
    **{name: name for name in ("polars", "pyarrow", "scipy", "torch", "transformers", "xarray")},
    **dict.fromkeys(("flax", "jax", "jaxlib"), "jax"),
    **dict.fromkeys(("loguru", "rich", "tqdm"), "output"),
    "jinja2": "jinja2",
    "PIL": "pillow",
}
# All that the pickles of their own classes leave out is caches and handles.
_WITH_WHOLE_PICKLES = sys.stdlib_module_names | {
    *LIBRARIES,
    *(
        "astropy",
        "dask",
        "dateutil",
        "lightgbm",
        "matplotlib",
        "pytz",
        "requests",
        "sympy",
        "xgboost",
    ),
}
_PICKLE_HOOKS = frozenset(
    {"__getnewargs__", "__getnewargs_ex__", "__getstate__", "__reduce__", "__reduce_ex__"}
)
registered: dict[type, Callable[[Any], object]] = {}
revision = {"number": object()}
"""Replaced at each registration, so that guards notice."""


class Inert:
    """The stand-in for an object that has no bearing on results, such as a logger."""


class Constant(tuple[object, ...]):
    """The stand-in for an object that cannot change, unless one of these members does."""


class Alias:
    """Takes the place of a built-in function for a while, and has the same key and hash."""

    def __init__(self, original: Callable[..., Any], replacement: Callable[..., Any]) -> None:
        self.__wrapped__ = original
        self._replacement = replacement

    @property
    def __call__(self) -> Callable[..., Any]:  # A property puts no frame on the stack.
        return self._replacement

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:  # For tests like `os.stat in os.supports_fd`.
        return other is self or other == self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return next, (iter([self.__wrapped__]),)


def register(cls: type[T], key: Callable[[T], object]) -> None:
    """Hash `key(obj)` in place of each instance of `cls` or of a subclass.

    Use it for objects that have no key, as in `register(Engine, lambda engine: str(engine.url))`.
    A class of your own can define `__keepwarm_key__(self)` instead.
    """
    if not isinstance(cls, type):
        raise TypeError(f"register() takes a class first, not {cls!r}")
    if not callable(key):
        raise TypeError(f"register() takes a function that gives the key, not {key!r}")
    registered[cls] = key
    revision["number"] = object()


def is_plain_class(kind: type) -> bool:
    """Whether instances are Python objects with a dict, which pickle in the default way."""
    return (
        kind.__dictoffset__ != 0
        and kind not in copyreg.dispatch_table
        and not any(
            is_written_in_c(base)
            or vars(base).get("__slots__")
            or not _PICKLE_HOOKS.isdisjoint(vars(base))
            for base in kind.__mro__[:-1]
        )
    )


def has_whole_pickles(cls: type) -> bool:
    is_installed = package_of(home_namespace(cls)) is not None
    return is_installed and cls.__module__.partition(".")[0] in _WITH_WHOLE_PICKLES


def is_mock(kind: type) -> bool:
    return any(base.__name__ == "NonCallableMock" for base in kind.__mro__)
