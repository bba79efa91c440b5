"""How objects that are not plain containers are keyed.

A rule gives a stand-in: simpler values that differ whenever the object's meaning does. The rules
for a library are in the module of the same name here, loaded when one of its objects is met.

Such a module has `RULES`, by class. For functions that its library generates or wraps, it may have
`function_stand_in(function, walk)` and `cell_content(function, name, value, walk)`.
"""

from __future__ import annotations

import copyreg
import importlib
import sys
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from keepwarm._fingerprint.packages import package_of
from keepwarm._introspection import home_namespace, is_written_in_c

if TYPE_CHECKING:
    from keepwarm._fingerprint.walk import Walk

T = TypeVar("T")
Rule = Callable[[Any, "Walk"], object]

_LIBRARIES = {
    **{name: name for name in ("beartype", "keras", "numba", "numpy", "optax", "pandas")},
    **{name: name for name in ("polars", "pyarrow", "scipy", "torch", "transformers", "xarray")},
    **dict.fromkeys(("flax", "jax", "jaxlib"), "jax"),
    **dict.fromkeys(("loguru", "rich", "tqdm"), "output"),
    "jinja2": "jinja2",
    "PIL": "pillow",
}
# All that the pickles of their own classes leave out is caches and handles.
_WITH_WHOLE_PICKLES = sys.stdlib_module_names | {
    *_LIBRARIES,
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
_registered: dict[type, Callable[[Any], object]] = {}
revision = {"number": object()}
"""Replaced at each registration, so that guards notice."""


class Inert:
    """The stand-in for an object that has no bearing on results, such as a logger."""


class Constant(tuple[object, ...]):
    """The stand-in for an object that cannot change, unless one of these members does."""


class Cursor(NamedTuple):
    """How far a stream or a random generator has come, which a hit can set as the call did."""

    tell: Callable[[Any], object]
    seek: Callable[[Any, Any], object]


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
    """Let `key(obj)` stand for each instance of `cls` and of its subclasses in every key."""
    if not isinstance(cls, type):
        raise TypeError(f"register() takes a class first, not {cls!r}")
    if not callable(key):
        raise TypeError(f"register() takes a function that gives the key, not {key!r}")
    _registered[cls] = key
    revision["number"] = object()


def rule_for(kind: type) -> Rule:
    from keepwarm._fingerprint.rules import standard

    for base in kind.__mro__:
        if key := _registered.get(base):
            return lambda obj, walk: (kind, key(obj))
        # keepwarm's own wrappers bring a whole rule, as they have to speak to the walk.
        own_rule: Rule | None = vars(base).get("__keepwarm_rule__")
        if own_rule:
            return own_rule
        if "__keepwarm_key__" in vars(base):
            return lambda obj, walk: (kind, obj.__keepwarm_key__())
    for base in kind.__mro__:
        module = str(base.__module__)
        library = _LIBRARIES.get(module.partition(".")[0])
        table = (
            importlib.import_module(f"{__name__}.{library}").RULES if library else standard.RULES
        )
        # Tables name a class as text where importing it would be slow.
        rule: Rule | None = table.get(base) or table.get(f"{module}.{base.__qualname__}")
        if rule:
            return rule
    return standard.by_reduction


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


def is_only_its_attributes(kind: type, rule: Rule) -> bool:
    """Whether the rule would give nothing but the class and the dict, for every instance."""
    from keepwarm._fingerprint.rules import standard

    # A library may offer a callable object as one of its functions.
    is_callable = any("__call__" in vars(base) for base in kind.__mro__)
    return rule is standard.by_reduction and not is_callable and is_plain_class(kind)


def is_cheap(kind: type, rule: Rule) -> bool:
    """Whether instances are records with no dict, such as named tuples and dates."""
    from keepwarm._fingerprint.rules import standard

    is_record = (
        issubclass(kind, tuple) or "__slots__" in vars(kind) or kind.__module__ == "datetime"
    )
    return rule is standard.by_reduction and is_record and not kind.__dictoffset__


def has_whole_pickles(cls: type) -> bool:
    is_installed = package_of(home_namespace(cls)) is not None
    return is_installed and cls.__module__.partition(".")[0] in _WITH_WHOLE_PICKLES


def is_mock(kind: type) -> bool:
    return any(base.__name__ == "NonCallableMock" for base in kind.__mro__)


def _hook(function: FunctionType, name: str) -> Any:
    file = function.__code__.co_filename
    home = "beartype" if file.startswith("<@beartype") else function.__globals__.get("__name__")
    library = _LIBRARIES.get(str(home).partition(".")[0])
    return library and getattr(importlib.import_module(f"{__name__}.{library}"), name, None)


def stand_in_for(function: FunctionType, walk: Walk) -> object:
    """What stands for a wrapper that a library made. None if it counts like any function."""
    hook = _hook(function, "function_stand_in")
    return hook(function, walk) if hook else None


def cell_content(function: FunctionType, name: str, value: object, walk: Walk) -> object:
    hook = _hook(function, "cell_content")
    return hook(function, name, value, walk) if hook else value
