"""Pieces of C text, in which whatever comes from the user stays text."""

from __future__ import annotations

from collections.abc import Iterable

# Two question marks can start a trigraph.
_ESCAPES = {"\\": "\\\\", '"': '\\"', "?": "\\?", "\n": "\\n", "\t": "\\t"}


def quoted(text: str) -> str:
    encoded = text.encode(errors="backslashreplace")
    pieces = (_ESCAPES.get(chr(b), chr(b) if 32 <= b < 127 else f"\\{b:03o}") for b in encoded)
    return f'"{"".join(pieces)}"'


def comment(text: str) -> str:
    safe = ascii(text)[1:-1].replace("*/", "* /").replace("/*", "/ *").replace("??", "? ? ")
    return f"/* {safe} */"


def signature(opening: str, parameters: list[str]) -> str:
    """On one line if it is short, and otherwise filled to the width of a page."""
    lines = [f"{opening}("]
    for position, parameter in enumerate(parameters or ["void"], 1):
        piece = parameter + (", " if position < len(parameters) else ")")
        if len(lines[-1]) + len(piece) > 100:
            lines[-1:] = [lines[-1].rstrip(), "    "]
        lines[-1] += piece
    return "\n".join(lines)


def braced(lines: Iterable[str]) -> str:
    return "{\n" + "".join(f"    {line}\n" for line in lines) + "}"
