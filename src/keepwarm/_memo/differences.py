"""Where a fresh result differs from the stored one, for `verify`."""

from __future__ import annotations

import reprlib
import sys
from typing import Any

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import fingerprint
from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._introspection import Unbound, instance_dict

# What scikit-learn's searches and `cross_validate` note of their own speed.
_TIMINGS = frozenset(
    {"fit_time", "score_time", "refit_time_"}
    | {f"{kind}_{step}_time" for kind in ("mean", "std") for step in ("fit", "score")}
)
_DEEPEST = 50


def first_difference(stored: Any, fresh: Any) -> str | None:
    """In words, or None if the two mean the same."""
    return _difference(stored, fresh, "result", set(), _DEEPEST)


def _members(value: Any) -> dict[str, object] | None:
    """Each after the step that leads to it."""
    if isinstance(value, dict) or _is_a(value, "pandas", "DataFrame"):
        return {f"[{key!r}]": each for key, each in value.items() if not _is_a_timing(key)}
    if isinstance(value, list | tuple):
        return {f"[{index}]": each for index, each in enumerate(value)}
    attributes = None if _is_a(value, "pandas", "Series") else instance_dict(value)
    return attributes and {f".{n}": each for n, each in attributes.items() if not _is_a_timing(n)}


def _has_timings(value: Any) -> bool:
    is_table = isinstance(value, dict) or _is_a(value, "pandas", "DataFrame")
    return any(map(_is_a_timing, value if is_table else instance_dict(value) or ()))


def _is_a_timing(name: object) -> bool:
    return type(name) is str and name in _TIMINGS and "sklearn" in sys.modules


def _is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _difference(stored: Any, fresh: Any, path: str, seen: set[int], depth: int) -> str | None:
    try:
        if id(stored) in seen or fingerprint(stored) == fingerprint(fresh):
            return None
    except UncacheableError:
        pass  # Its members may have keys.
    if type(stored) is type(fresh) and type(stored) not in ATOMS and depth:
        then, now = _members(stored), _members(fresh)
        if then and now and list(then) == list(now):
            explained = _has_timings(stored)
            for step in then:
                inside = seen | {id(stored)}
                if found := _difference(then[step], now[step], path + step, inside, depth - 1):
                    return found
                explained = explained or _differs(then[step], now[step])
            if explained:
                return None
        elif then and now:
            for step in (each for each in then | now if (each in then) != (each in now)):
                return _in_words(path + step, then.get(step, Unbound), now.get(step, Unbound))
    if _is_a(stored, "pandas", "Series") and _is_a(fresh, "pandas", "Series"):
        stored, fresh = stored.to_numpy(), fresh.to_numpy()
    if (
        _is_a(stored, "numpy", "ndarray")
        and _is_a(fresh, "numpy", "ndarray")
        and stored.shape == fresh.shape
        and stored.dtype == fresh.dtype
    ):
        unequal = (stored != fresh) & ((stored == stored) | (fresh == fresh))
        for index in sys.modules["numpy"].argwhere(unequal)[:1].tolist():
            return _in_words(f"{path}{index or ''}", stored.item(*index), fresh.item(*index))
    return _in_words(path, stored, fresh)


def _differs(stored: object, fresh: object) -> bool:
    """For members in which no difference was found: whether that is thanks to their timings."""
    try:
        return fingerprint(stored) != fingerprint(fresh)
    except UncacheableError:
        return False


def _in_words(path: str, stored: object, fresh: object) -> str:
    then, now = ("missing" if each is Unbound else reprlib.repr(each) for each in (stored, fresh))
    return f"{path} was {then} and is now {now}"
