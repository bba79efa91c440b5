"""The text of a kernel's errors and prints. It stays on the host, and only numbers come back."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keepwarm._events import warn_once
from keepwarm.kernel._numpy_call import NumpyCall
from keepwarm.kernel._types import Scalar

_OF_NUMPY = {"AxisError": np.exceptions.AxisError}

FAILURE_WORDS = 2
"""How many numbers a failure can carry."""

AXIS_TOO_LONG = "a kernel takes no axis longer than 2**48"
INT_OVERFLOW = "the result does not fit in a kernel's int, which has 64 bits"


class Blank(NamedTuple):
    """A place for a number, as in an f-string."""

    type: Scalar
    conversion: str = ""
    spec: str = ""

    def fill(self, words: list[int]) -> str:
        """Takes its number from the front of `words`: the bits of an int64, or of doubles."""
        count = 2 if self.type.kind == "c" else 1
        bits = np.array([words.pop(0) for _ in range(count)], np.int64)
        wide = bits.view({"f": "f8", "c": "c16"}.get(self.type.kind, "i8"))
        number = wide.astype(self.type.dtype)[0]
        value = number.item() if self.type.python else number
        if self.conversion:
            value = str(value) if self.conversion == "s" else repr(value)
        return format(value, self.spec)


class Message(NamedTuple):
    pieces: tuple[str | Blank, ...]
    exception: str = ""
    """The name of a built-in exception, or the fingerprint's name for the user's. Or a print."""
    is_warning: bool = False
    """Whether it is given as a warning, once, and not printed."""
    call: NumpyCall | None = None
    """What Python is asked to call, if it is not a text at all."""

    @property
    def word_count(self) -> int:
        blanks = [piece for piece in self.pieces if isinstance(piece, Blank)]
        return sum(2 if blank.type.kind == "c" else 1 for blank in blanks)

    def text(self, words: Sequence[int]) -> str:
        left = list(words)
        return "".join(each if isinstance(each, str) else each.fill(left) for each in self.pieces)

    def outline(self) -> str:
        return "".join(each if isinstance(each, str) else "{}" for each in self.pieces)


class Reporter:
    """Acts on what a running kernel reports. Messages are numbered from 1."""

    def __init__(self, messages: Sequence[Message], classes: dict[str, type]) -> None:
        self.messages = messages
        self.classes = classes

    def __call__(self, number: int, *words: Any) -> Any:
        message = self.messages[number - 1]
        return message.call.make(words) if message.call else self.act(message, words)

    def act(self, message: Message, words: Sequence[int]) -> None:
        """Print, or raise."""
        if message.is_warning:
            warn_once(message.text(words))
            return
        if not message.exception:
            print(message.text(words), end="")
            return
        kind = self.classes.get(message.exception) or _OF_NUMPY.get(message.exception)
        kind = kind or getattr(builtins, message.exception)
        raise kind(message.text(words)) if message.pieces else kind()
