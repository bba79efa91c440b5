"""The short texts and the paths that a call holds, any of which may name a file."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from types import CodeType
from typing import Any

from keepwarm._fingerprint.calls.walk import CallWalk
from keepwarm._fingerprint.functions import is_generated

MOST_TEXTS = 10_000
_LONGEST = 1024
_READ_EVERY_FIELD = ("__dict__", "asdict", "astuple", "getattr", "items", "values", "vars")
# After these, a constant is a column, a keyword or something to compare with.
_NOT_PATHS = frozenset(
    {"BINARY_SUBSCR", "BUILD_CONST_KEY_MAP", "CALL_KW", "COMPARE_OP", "CONTAINS_OP", "STORE_SUBSCR"}
)


def _has_marks_of_a_path(text: str) -> bool:
    return "." in text or os.sep in text


def _operands(code: CodeType) -> Iterator[object]:
    import dis

    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for step, after in pairwise(steps):
        if step.opname != "LOAD_CONST":
            continue
        if isinstance(step.argval, CodeType):
            yield from _operands(step.argval)
        elif after.opname not in _NOT_PATHS and after.argrepr != "[]":
            yield from step.argval if isinstance(step.argval, tuple | frozenset) else [step.argval]


def _all_held(walk: CallWalk) -> Iterator[Any]:
    text_types = (str, getattr(sys.modules.get("pathlib"), "PurePath", str))
    functions = [
        (function, summary)
        for each in walk.lineage()
        for function, summary in each.functions.values()
        if not is_generated(function)
    ]
    spelled = {word for _, summary in functions for word in (*summary.names, *summary.texts)}
    for function, summary in functions:
        for text in summary.texts:
            is_folder = not _has_marks_of_a_path(text) and os.path.isdir(text)
            if not is_folder or text in _operands(function.__code__):
                yield text
    for each in reversed(walk.lineage()):  # Arguments first.
        for members, kind in each.held or ():
            if kind is dict or kind is type:
                members = _of_pairs(members[: 2 * MOST_TEXTS], kind, spelled, text_types)
            yield from (m for m in members[:MOST_TEXTS] if issubclass(type(m), text_types))


def _of_pairs(
    members: Sequence[Any], kind: type, spelled: set[str], text_types: tuple[type, ...]
) -> list[Any]:
    names = [name if type(name) is str else "" for name in members[::2]]
    # One object of settings goes to every step, and names folders that most steps never use.
    by_name = spelled.isdisjoint(_READ_EVERY_FIELD) and (kind is type or spelled & set(names))
    return [
        # A key such as "data" names a field far more often than a folder.
        *(key for key in members[::2] if type(key) is not str or _has_marks_of_a_path(key)),
        *(
            value
            for name, value in zip(names, members[1::2], strict=True)
            if issubclass(type(value), text_types)
            and (not by_name or name in spelled or os.path.isfile(value))
        ),
    ]


def texts_in(walk: CallWalk) -> list[Any]:
    fitting = (
        text
        for text in _all_held(walk)
        if not isinstance(text, str) or (len(text) <= _LONGEST and "\n" not in text)
    )
    found: dict[Any, None] = {}
    for text in islice(fitting, 10 * MOST_TEXTS):
        found[text] = None
        if len(found) == MOST_TEXTS:
            break
    return list(found)
