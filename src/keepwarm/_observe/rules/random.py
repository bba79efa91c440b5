"""Python's global generator, and generators that have no seed."""

from __future__ import annotations

import random
import sys
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keepwarm._observe.wrapping import Function, Target

_WORDS, _WORD, _TOP_BIT = 624, 0xFFFFFFFF, 0x80000000
_unseeded: weakref.WeakKeyDictionary[Any, tuple[object, Callable[[], None]]]
_unseeded = weakref.WeakKeyDictionary()
_hidden: Any = vars(random)["_inst"]
_spare = random.Random(0)


def generator_state() -> object:
    return _hidden.getstate()


def restore(state: Any, was_seeded: bool) -> None:
    _hidden.setstate(state)


def is_unseeded() -> bool:
    """Nothing says so, but the Mersenne Twister's first state gives away the key that it was given.

    A seed is a short key, repeated. That is lost once it has drawn. The answer is then False, and
    the state an input that no other process has, which is as safe.
    """
    words = _hidden.getstate()[1]
    if words[0] != _TOP_BIT:
        return False
    key = _key_of(words)
    return not any(key[:8] == key[at : at + 8] for at in range(1, len(key) - 8))


def _key_of(words: Sequence[int]) -> list[int]:
    """Undoes `init_by_array` in CPython's _randommodule.c, for all but the first few words."""

    def spread(word: int, factor: int) -> int:
        return (word ^ word >> 30) * factor & _WORD

    start = [19650218]
    for at in range(1, _WORDS):
        start.append(spread(start[-1], 1812433253) + at & _WORD)
    keyed = [(words[at] + at ^ spread(words[at - 1], 1566083941)) & _WORD for at in range(_WORDS)]
    return [
        keyed[at] - (start[at] ^ spread(keyed[at - 1], 1664525)) & _WORD for at in range(4, _WORDS)
    ]


def _giving_state(original: Function) -> Function:
    """For the methods of `Random`. It may well be made with no seed, and then given one."""
    from keepwarm._observe import callers
    from keepwarm._observe.generator_hooks import note_unseeded

    def watched(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        state, withdraw = (
            _unseeded.pop(self, (None, None)) if isinstance(self, Hashable) else (None, None)
        )
        if withdraw and state == random.Random.getstate(self):
            withdraw()
        result = original(self, *args, **kwargs)
        asker = callers.asker(sys._getframe(1))
        is_fresh = (args[0] if args else kwargs.get("a", kwargs.get("state"))) is None
        if is_fresh and asker and callers.module_of(asker) != "tempfile":
            withdraw = note_unseeded(asker)
            if issubclass(type(self), Hashable):
                _unseeded[self] = random.Random.getstate(self), withdraw
        return result

    return watched


def _sampling_for_beartype(original: Function) -> Function:
    """It draws which item of a list to check. Only a seeded program can tell from where."""
    from keepwarm._observe.generator_hooks import is_still_unseeded

    def getrandbits(bits: int) -> Any:
        is_a_check = sys._getframe(1).f_code.co_filename.startswith("<@beartype")
        if is_a_check and is_still_unseeded("random"):
            return _spare.getrandbits(bits)
        return original(bits)

    return getrandbits


def hooks() -> Iterator[Target]:
    from keepwarm._observe.generator_hooks import seeding, setting_state, taking_entropy

    yield "random", "", "seed", seeding("random")
    yield "random", "", "setstate", setting_state("random")
    yield "random", "Random", "seed", _giving_state
    yield "random", "Random", "setstate", _giving_state
    yield "random", "", "getrandbits", _sampling_for_beartype
    yield "random", "", "_urandom", taking_entropy
