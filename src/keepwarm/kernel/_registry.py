"""The one table of the functions that kernels know. CONTRIBUTING.md shows how to add one."""

from __future__ import annotations

import functools
import importlib
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

_OF_NUMBERS = ("numbers", "python", "work_items", "filled")
_OF_ARRAYS = ("shapes", "splitting", "reductions", "products", "making", "joining", "statistics")
_WITH_NUMPY = ("random", "algebra", "delegated")
_DIFFER_AS_METHODS = ("compress", "partition", "put", "resize")


@dataclass
class Entry:
    function: Any
    topic: str
    handler: Callable[..., Any] | None = None
    """Emits the code. It takes the frame, and then the call's own arguments as values."""
    written: Callable[..., Any] | None = None
    """A function in the kernel language that is compiled in its place."""
    path: str = ""
    """Its name within `numpy`, if NumPy itself is to take the calls that the above refuse."""
    is_numeric: bool = False
    """Whether the handler takes plain numbers."""
    is_elementwise: bool = False
    """Whether it is applied to each element of an array."""
    is_lazy: bool = False
    """Whether it can be given an array expression that has no loop yet."""
    is_fusable: bool = False
    """Whether `fuse` has it too."""
    changes_first: bool = False
    """Whether it writes to its first argument."""


_ENTRIES: dict[int, Entry] = {}
"""By identity, as what a kernel calls need not be hashable."""


class Topic:
    """A row of the manual's table. One with no title is not for users."""

    def __init__(self, title: str, **traits: bool) -> None:
        self.title = title
        self.traits = traits

    def enter(self, function: Any, **fields: Any) -> None:
        entry = _ENTRIES.setdefault(id(function), Entry(function, self.title, **self.traits))  # type: ignore[arg-type]
        vars(entry).update(fields)

    def primitive(self, *functions: Any, **traits: bool) -> Callable[[F], F]:
        """For a handler. Write one only for what the kernel language cannot say."""
        return self._decorator("handler", functions, traits)

    def written(self, *functions: Any, **traits: bool) -> Callable[[F], F]:
        """For a function in the kernel language."""
        return self._decorator("written", functions, traits)

    def delegated(self, paths: str, **traits: bool) -> None:
        """For functions that the kernel calls in NumPy, on its own memory."""
        for path in paths.split():
            self.enter(operator.attrgetter(path)(np), path=path, **traits)

    def _decorator(
        self, role: str, functions: tuple[Any, ...], traits: dict[str, bool]
    ) -> Callable[[F], F]:
        def register(implementation: F) -> F:
            for function in functions:
                self.enter(function, **{role: implementation}, **traits)
            return implementation

        return register


@functools.cache
def _load(*modules: str) -> None:
    for name in modules:
        importlib.import_module(f"{__package__}._library.{name}")


def entry_of(function: object) -> Entry | None:
    """Most loops need no function of arrays, and are spared their import."""
    _load(*_OF_NUMBERS)
    entry = _ENTRIES.get(id(function))
    owner = getattr(function, "__objclass__", function)
    if entry is None and str(getattr(owner, "__module__", "")).startswith("numpy"):
        return everything().get(id(function))
    return entry or (everything().get(id(function)) if isinstance(function, np.ufunc) else None)


def everything() -> dict[int, Entry]:
    _load(*_OF_NUMBERS, *_OF_ARRAYS, *_WITH_NUMPY)
    return _ENTRIES


def method(name: str) -> object | None:
    """The function that a method of arrays stands for."""
    own = getattr(np.ndarray, name, None)
    if not callable(own):
        return None
    candidates = [own] if name in _DIFFER_AS_METHODS else [own, getattr(np, name, None)]
    return next((each for each in candidates if id(each) in everything()), None)


def table() -> str:
    """The manual's list of them all, in Markdown."""
    rows: dict[str, dict[str, set[str]]] = {}
    for entry in (each for each in everything().values() if each.topic):
        owner, name = _spelled(entry)
        mark = "" if entry.handler or entry.written else "†"
        rows.setdefault(entry.topic, {}).setdefault(owner, set()).add(name + mark)
    lines = ["| | Functions |", "| --- | --- |"]
    for topic, owners in sorted(rows.items()):
        lists = (
            f"`{owner}` {', '.join(sorted(names))}." for owner, names in sorted(owners.items())
        )
        lines.append(f"| {topic} | {' '.join(lists)} |")
    return "\n".join(lines)


def _spelled(entry: Entry) -> tuple[str, str]:
    """Where a function is found, and its name."""
    function = entry.function
    if entry.path:
        owner, _, name = f"np.{entry.path}".rpartition(".")
        return owner, name
    if owner_class := getattr(function, "__objclass__", None):
        return f"np.{owner_class.__name__}", function.__name__
    module = getattr(function, "__module__", "numpy")
    if module == "numpy.lib.stride_tricks":
        return "np.lib.stride_tricks", function.__name__
    module = module.partition(".")[0]
    return {"numpy": "np", "keepwarm": "keepwarm.kernel"}.get(module, module), function.__name__
