"""What `inspect` could tell of code and classes, without the time that importing it takes."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

# In a code object's co_flags.
VARARGS, VARKEYWORDS = 0x04, 0x08
GENERATOR, COROUTINE, ASYNC_GENERATOR = 0x20, 0x80, 0x200
# In a class's __flags__.
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and all that is nested in it."""
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from codes_in(constant)


def names_in(code: CodeType) -> set[str]:
    """The globals, attributes and cells that it or a nested function names."""
    return {name for each in codes_in(code) for name in each.co_names + each.co_freevars}


def is_written_in_c(cls: type) -> bool:
    return cls.__flags__ & (_IMMUTABLE_TYPE | _HEAP_TYPE) != _HEAP_TYPE


def home_namespace(obj: object) -> dict[str, Any]:
    """The globals of the module that an object says it comes from. Empty if that is not loaded."""
    return getattr(sys.modules.get(getattr(obj, "__module__", None) or ""), "__dict__", {})


def is_importable(obj: object) -> bool:
    """Whether its module and qualified name lead back to it, as pickle needs."""
    found: object = sys.modules.get(getattr(obj, "__module__", None) or "")
    for name in getattr(obj, "__qualname__", "?").split("."):
        found = getattr(found, name, None)
    return found is obj
