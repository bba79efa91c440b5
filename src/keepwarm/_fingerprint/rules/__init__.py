"""How objects that are not plain containers are keyed.

A rule gives a stand-in: simpler values that differ whenever the object's meaning does. The rules
for a library are in the module of the same name here, loaded when one of its objects is met.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from keepwarm._fingerprint.walk import Walk

T = TypeVar("T")
Rule = Callable[[Any, "Walk"], object]

_LIBRARIES = {"flax": "jax", "jax": "jax", "jaxlib": "jax", "numba": "numba", "numpy": "numpy"}
_LIBRARIES |= {name: name for name in ("pandas", "polars", "pyarrow", "scipy", "torch")}
_registered: dict[type, Callable[[Any], object]] = {}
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
