"""What a `functools.lru_cache` holds, and whether its function's code alone decides that."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from types import FunctionType
from typing import Any

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint.packages import package_of
from keepwarm._fingerprint.walk import Walk
from keepwarm._introspection import VARARGS

# Code that uses none of these words, in any name, computes from its arguments and globals alone.
_WORDS_OF_INPUT = (
    *("open", "read", "load", "environ", "getenv", "from", "glob", "dir", "exists"),
    *("file", "memmap", "connect", "dataset", "parse", "scan_"),
)


def entries_of(cached: Any) -> object:
    held = gc.get_referents(cached)
    machinery = (cached.__wrapped__, vars(cached))
    entries = [
        each
        for each in held
        if not any(each is part for part in machinery)
        and type(each) is not object
        and not isinstance(each, type)
    ]
    if cached.cache_info().maxsize is not None:  # Its dict holds links, which are opaque.
        return [each for each in entries if not _is_of_links(each)]
    return [dict(each) if type(each) is dict else each for each in entries]


def takes_input(function: object, own: Iterable[str]) -> bool:
    probe = Walk(own)
    try:
        probe.add("value", function)
    except UncacheableError:
        return True
    names = " ".join(probe.names_in_code).lower()
    return any(word in names for word in _WORDS_OF_INPUT)


def holds_one_object(cached: Any) -> bool:
    """Whether an lru_cache is the user's way to keep a global, as `get_settings()` is."""
    function = cached.__wrapped__
    return (
        type(function) is FunctionType
        and function.__code__.co_argcount == len(function.__defaults__ or ())
        and not function.__code__.co_flags & VARARGS
        and package_of(function.__globals__) is None
    )


def _is_of_links(value: object) -> bool:
    return type(value) is dict and any(
        type(link).__name__ == "_lru_list_elem" for link in value.values()
    )
