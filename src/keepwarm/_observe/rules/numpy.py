"""NumPy's error and print state, its global generator, and generators that have no seed."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from keepwarm._observe.libraries import is_loaded
from keepwarm._observe.rules import differing

if TYPE_CHECKING:
    from keepwarm._observe.wrapping import Target

_DEFAULTS = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"} | {
    "edgeitems": 3,
    "threshold": 1000,
    "floatmode": "maxprec",
    "precision": 8,
    "suppress": False,
    "linewidth": 75,
    "nanstr": "nan",
    "infstr": "inf",
    "sign": "-",
    "formatter": None,
    "legacy": False,
    "override_repr": None,
}


def settings() -> dict[str, object]:
    numpy = sys.modules["numpy"]
    now = numpy.geterr() | numpy.get_printoptions()
    return {} if now == _DEFAULTS else differing(now, _DEFAULTS)


def generator_state() -> object:
    if not is_loaded("numpy.random"):
        return None
    state = sys.modules["numpy.random"].get_state(legacy=False)
    numbers = {
        name: (each.dtype.str, each.tobytes()) if hasattr(each, "dtype") else each
        for name, each in state["state"].items()
    }
    return state | {"state": numbers}


def is_unseeded() -> bool:
    # np.random.seed drops the sequence that the generator began with.
    sequence = sys.modules["numpy.random"].get_bit_generator().seed_seq
    return isinstance(entropy := getattr(sequence, "entropy", None), int) and entropy >= 1 << 64


def restore(state: Any, was_seeded: bool) -> None:
    numpy, random = sys.modules["numpy"], importlib.import_module("numpy.random")
    numbers = {
        name: numpy.frombuffer(each[1], each[0]) if type(each) is tuple else each
        for name, each in state["state"].items()
    }
    if was_seeded:
        random.seed(0)
    random.set_state(state | {"state": numbers})


class _Entropy(int):
    """RandomState(0) takes entropy too, but drops it before the caller's next instruction."""

    def __del__(self) -> None:
        frame = sys._getframe().f_back
        if frame and (id(frame), frame.f_lasti) == vars(self)["taken_at"]:
            vars(self)["withdraw"]()

    def __reduce__(self) -> Any:
        return int, (int(self),)


def _randbits(original: Callable[[int], int]) -> Callable[[int], int]:
    from keepwarm._observe.generator_hooks import note_unseeded

    def watched(count: int) -> int:
        frame = sys._getframe(1)
        # A copy of a generator is made unseeded, and then given its state.
        if frame.f_globals.get("__name__") == "numpy.random._pickle":
            return original(count)
        entropy = _Entropy(original(count))
        vars(entropy).update(taken_at=(id(frame), frame.f_lasti), withdraw=note_unseeded(frame))
        return entropy

    return watched


def hooks() -> Iterator[Target]:
    from keepwarm._observe.generator_hooks import seeding, setting_state

    yield "numpy.random", "", "seed", seeding("numpy")
    yield "numpy.random", "", "set_state", setting_state("numpy")
    yield "numpy.random.bit_generator", "", "randbits", _randbits
