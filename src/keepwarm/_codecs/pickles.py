"""Pickle protocol 5. The first segment is the pickle, and the others are its large buffers.

Functions, classes and sentinels that the caller knows by name are stored as that name. So they come
back as the live objects, even where no import would find them: in a worker, or inside a function.
"""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from keepwarm._errors import UncacheableError
from keepwarm._introspection import is_importable

_OUT_OF_BAND_FROM = 1 << 16
_MAIN = ("__main__", "__mp_main__")


def known_object(name: str) -> object:
    """Pickles call this by name, and `_Unpickler` puts the caller's lookup in its place."""
    raise pickle.UnpicklingError(f"{name} can be loaded only by the call that stored it")


class _Pickler(pickle.Pickler):
    name_of: Callable[[object], str | None]

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is object or kind is FunctionType or isinstance(obj, type):
            needs_name = kind is object or obj.__module__ in _MAIN or not is_importable(obj)
            if needs_name and (name := self.name_of(obj)):
                return known_object, (name,)
        elif isinstance(obj, getattr(sys.modules.get("torch"), "Tensor", ())):
            return _reduce_tensor(obj)
        elif dropped := _dropped_attributes(obj):
            maker, arguments, state = obj.__reduce_ex__(4)[:3]
            return maker, arguments, (state, dropped), None, None, set_state_and_attributes
        return NotImplemented


def _dropped_attributes(obj: Any) -> dict[str, object]:
    """What was set on a frame, or on an array of a subclass, and their own pickles leave out."""
    kind, numpy = type(obj), sys.modules.get("numpy")
    if isinstance(obj, getattr(numpy, "ndarray", ())):
        array = vars(numpy)["ndarray"]
        is_plain = (kind.__reduce__, kind.__reduce_ex__) == (array.__reduce__, array.__reduce_ex__)
        is_users = not kind.__module__.startswith("numpy")
        return getattr(obj, "__dict__", {}) if is_plain and is_users else {}
    if isinstance(obj, getattr(sys.modules.get("pandas.core.generic"), "NDFrame", ())):
        attributes = vars(obj).items()
        return {n: v for n, v in attributes if not n.startswith("_") and not hasattr(kind, n)}
    return {}


def set_state_and_attributes(obj: Any, both: tuple[object, dict[str, object]]) -> None:
    obj.__setstate__(both[0])
    vars(obj).update(both[1])


def _reduce_tensor(tensor: Any) -> Any:
    if tensor.grad_fn is not None:
        raise UncacheableError(
            "its result is part of an autograd graph, which a hit could not rebuild. "
            "Detach it, or compute it under torch.no_grad()."
        )
    if tensor.grad is None:
        return NotImplemented
    # PyTorch's own pickles drop the gradient.
    return *tensor.__reduce_ex__(5)[:2], tensor.grad, None, None, set_gradient


def set_gradient(tensor: Any, gradient: object) -> None:
    tensor.grad = gradient


class _Unpickler(pickle.Unpickler):
    named: Callable[[str], object]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, known_object.__name__):
            return self.named
        return super().find_class("__main__" if module in _MAIN else module, name)


def dump(value: object, name_of: Callable[[object], str | None]) -> list[memoryview]:
    """The buffers are the value's own memory. Raises UncacheableError if it has no pickle."""
    buffers: list[memoryview] = []

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        raw = buffer.raw()
        if raw.nbytes >= _OUT_OF_BAND_FROM:
            buffers.append(raw)
        return raw.nbytes < _OUT_OF_BAND_FROM

    stream = io.BytesIO()
    pickler = _Pickler(stream, protocol=5, buffer_callback=is_in_band)
    pickler.name_of = name_of
    try:
        pickler.dump(value)
    except UncacheableError:
        raise
    except Exception as cause:
        raise UncacheableError(f"its result cannot be pickled ({cause})") from cause
    return [stream.getbuffer(), *buffers]


def load(segments: Sequence[bytes | memoryview], named: Callable[[str], object]) -> Any:
    """Arrays in the value use the buffers in place."""
    unpickler = _Unpickler(io.BytesIO(segments[0]), buffers=segments[1:])
    unpickler.named = named
    return unpickler.load()
