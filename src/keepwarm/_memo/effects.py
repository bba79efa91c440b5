"""What a call did besides returning, as far as a hit does it again."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from keepwarm._state import StateWalk

KEPT = "kept "
"""Starts the condition for a file that is stored with the result."""


class File(NamedTuple):
    path: str
    mode: int
    content: Any


class Effects(NamedTuple):
    moves: Sequence[tuple[object, object]] = ()
    """Streams and random generators, each with where the call left it."""
    printed: Sequence[tuple[str, Any]] = ()
    """Texts for "stdout" and "stderr", and what a notebook was to "display"."""
    files: Sequence[File] = ()

    def around(self, value: object) -> object:
        """What is stored for a result."""
        return WithEffects(value, self) if any(self) else value

    @staticmethod
    def split(stored: Any) -> tuple[Any, Effects]:
        return stored if type(stored) is WithEffects else (stored, NO_EFFECTS)

    def repeat(self, walk: StateWalk) -> None:
        """All but the files, which are put back as the entry is loaded, since that may fail."""
        pins = walk.all_pins() if self.moves else {}
        for obj, position in self.moves:
            if cursor := pins[id(obj)].cursor:
                cursor.seek(obj, position)
        for stream, content in self.printed:
            if stream == "display":
                sys.modules["IPython"].get_ipython().display_pub.publish(*content[0], **content[1])
            else:
                print(content, end="", file=getattr(sys, stream), flush=True)


NO_EFFECTS = Effects()


class WithEffects(NamedTuple):
    value: Any
    effects: Effects


def as_written(conditions: Mapping[str, str]) -> dict[str, str]:
    """An entry's conditions as they hold once its files are back."""
    return dict(
        (f"output {name.removeprefix(KEPT)}", state.split()[0])
        if name.startswith(KEPT)
        else (name, state)
        for name, state in conditions.items()
    )
