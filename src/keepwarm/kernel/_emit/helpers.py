"""Picks from helpers.h the functions that some text calls."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from pathlib import Path

from keepwarm.kernel._types import INT64, UINT64, Scalar

_CALL = re.compile(r"\bkw_(\w+?)(?:_([biufc])(8|16|32|64|128))?\b")
_LITERAL = re.compile(r'"(?:\\.|[^"\\])*"|/\*.*?\*/')


def suffix(kind: Scalar) -> str:
    return f"{kind.kind}{kind.size * 8}"


@functools.cache
def _templates() -> dict[tuple[str, str], str]:
    sections = Path(__file__).with_suffix(".h").read_text(encoding="utf-8").split("\n//: ")[1:]
    found: dict[tuple[str, str], str] = {}
    for section in sections:
        title, _, text = section.partition("\n")
        name, _, kinds = title.partition(" ")
        found |= {(name, kind): text.strip() for kind in kinds or [""]}
    return found


def exists(name: str, kind: str = "") -> bool:
    return (name, kind) in _templates()


def is_called(name: str) -> bool:
    """Whether a helper may have this name."""
    call = _CALL.fullmatch(name)
    return bool(call and exists(call[1], call[2] or ""))


def used_by(text: str, spell: Callable[[Scalar], str], has_suffixes: bool) -> list[str]:
    """Their definitions, each after those that it needs."""
    definitions: dict[str, str] = {}
    seen = set()

    def visit(user: str) -> None:
        for call in _CALL.finditer(_LITERAL.sub("", user)):
            template = _templates().get((call[1], call[2] or ""))
            if template and call[0] not in seen:
                seen.add(call[0])
                kind = Scalar(call[2], int(call[3]) // 8) if call[2] else INT64
                definition = _filled(template, kind, spell, has_suffixes)
                visit(definition)
                definitions[call[0]] = definition

    visit(text)
    return list(definitions.values())


def _filled(template: str, kind: Scalar, spell: Callable[[Scalar], str], has_suffixes: bool) -> str:
    types = {"T": kind, "R": kind.part, "U": Scalar("u", min(max(kind.size, 4), 8))}
    types |= {"I64": INT64, "U64": UINT64, "U16": Scalar("u", 2)}
    blanks = {name: spell(each) for name, each in types.items()}
    blanks |= {"S": suffix(kind), "BITS": str(kind.size * 8)}
    blanks["f"] = "f" if has_suffixes and kind.part.size == 4 else ""
    return re.sub(r"\$([A-Z]+\d*|f)", lambda blank: blanks[blank[1]], template)
