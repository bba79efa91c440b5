"""The short texts and the paths that a call holds, any of which may name a file."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from itertools import islice, pairwise
from types import CodeType
from typing import Any

from keepwarm._fingerprint.calls.walk import CallWalk

MOST_TEXTS = 10_000
_LONGEST = 1024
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
    path_type = getattr(sys.modules.get("pathlib"), "PurePath", str)
    for each in reversed(walk.lineage()):  # Arguments first.
        for function, summary in each.functions.values():
            for text in summary.texts:
                is_folder = not _has_marks_of_a_path(text) and os.path.isdir(text)
                if not is_folder or text in _operands(function.__code__):
                    yield text
        for members, are_pairs in each.held or ():
            for index, member in enumerate(islice(members, 2 * MOST_TEXTS)):
                if type(member) is str and are_pairs and index % 2 == 0:
                    # A key such as "data" names a field far more often than a folder.
                    if _has_marks_of_a_path(member):
                        yield member
                elif issubclass(type(member), str | path_type):
                    yield member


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
