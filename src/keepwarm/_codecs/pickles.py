"""Pickle protocol 5. The first segment is the pickle, and the others are its large buffers.

Functions, classes and sentinels that the caller knows by name are stored as that name. So they come
back as the live objects, even where no import would find them: in a worker, or inside a function.
So do other objects to which the caller has references.
"""

from __future__ import annotations

import copyreg
import io
import pickle
import sys
from collections.abc import Callable, Sequence
from types import FunctionType, MemberDescriptorType
from typing import Any

from keepwarm._codecs.compression import expanded
from keepwarm._errors import UncacheableError
from keepwarm._introspection import has_its_own_pickle, instance_dict, is_importable

_OUT_OF_BAND_FROM = 1 << 16
_MAIN = ("__main__", "__mp_main__")
_SCALARS = frozenset({bool, bytes, float, int, str, type(None)})

LeftOut = Callable[[object, tuple[Any, Any]], dict[str, object]]
"""Gives the attributes of an object that the arguments and the state of its pickle do not hold."""


def known_object(name: str) -> object:
    """Pickles call this by name, and `_Unpickler` puts the caller's lookup in its place."""
    raise pickle.UnpicklingError(f"{name} can be loaded only by the call that stored it")


class _Pickler(pickle.Pickler):
    name_of: Callable[[object], str | None]
    left_out: LeftOut | None

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is object or kind is FunctionType or isinstance(obj, type):
            needs_name = kind is object or obj.__module__ in _MAIN or not is_importable(obj)
            if needs_name and (name := self.name_of(obj)):
                return known_object, (name,)
        elif isinstance(obj, getattr(sys.modules.get("torch"), "Tensor", ())):
            return _reduce_tensor(obj)
        elif self.left_out and instance_dict(obj) and has_its_own_pickle(kind):
            return _with_all_attributes(obj, self.left_out)
        return NotImplemented


class _LivePickler(_Pickler):
    reference_to: Callable[[object], object]

    def persistent_id(self, obj: object) -> object:
        return None if type(obj) in _SCALARS else self.reference_to(obj)


def _with_all_attributes(obj: Any, left_out: LeftOut) -> Any:
    """Pickles of frames, arrays' subclasses and Counters drop what was set on them."""
    reducer = copyreg.dispatch_table.get(type(obj))
    reduction: Any = reducer(obj) if reducer else obj.__reduce_ex__(5)
    if isinstance(reduction, str) or len(reduction) > 5:
        return reduction
    maker, arguments, state, items, pairs = (*reduction, None, None, None)[:5]
    dropped = left_out(obj, (arguments, state))
    if isinstance(obj, getattr(sys.modules.get("pandas.core.generic"), "NDFrame", ())):
        dropped |= {n: v for n, v in vars(obj).items() if n[0] != "_" and not hasattr(type(obj), n)}
    elif hasattr(obj, "__setstate__") and state is not None:
        # It makes its handles again by itself.
        dropped = {name: value for name, value in dropped.items() if _can_be_pickled(value)}
    if not dropped:
        return reduction
    return maker, arguments, (state, dropped), items, pairs, set_state_and_attributes


def _can_be_pickled(value: object) -> bool:
    try:
        pickle.dumps(value, 5, buffer_callback=lambda buffer: None)
    except Exception:
        return False
    return True


def set_state_and_attributes(obj: Any, both: tuple[Any, dict[str, object]]) -> None:
    state, attributes = both
    if state is not None and hasattr(obj, "__setstate__"):
        obj.__setstate__(state)
    elif state is not None:  # A dict, or one and the slots.
        for part in state if type(state) is tuple else [state]:
            attributes = (part or {}) | attributes
    for name, value in attributes.items():
        if type(getattr(type(obj), name, None)) is MemberDescriptorType:
            object.__setattr__(obj, name, value)
        else:
            vars(obj)[name] = value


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
    find: Callable[[Any], object] | None

    def persistent_load(self, reference: Any) -> object:
        assert self.find
        return self.find(reference)

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, known_object.__name__):
            return self.named
        return super().find_class("__main__" if module in _MAIN else module, name)


def dump(
    value: object,
    name_of: Callable[[object], str | None],
    reference_to: Callable[[object], object] | None = None,
    left_out: LeftOut | None = None,
) -> list[memoryview]:
    """The buffers are the value's own memory. Raises UncacheableError if it has no pickle."""
    buffers: list[memoryview] = []

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        raw = buffer.raw()
        if raw.nbytes >= _OUT_OF_BAND_FROM:
            buffers.append(raw)
        return raw.nbytes < _OUT_OF_BAND_FROM

    stream = io.BytesIO()
    # Asking of every number and string whether it is live takes time, so only where one may be.
    pickler = (_LivePickler if reference_to else _Pickler)(stream, 5, buffer_callback=is_in_band)
    vars(pickler)["reference_to"] = reference_to
    pickler.name_of, pickler.left_out = name_of, left_out
    try:
        pickler.dump(value)
    except UncacheableError:
        raise
    except Exception as cause:
        raise UncacheableError(f"its result cannot be pickled ({cause})") from cause
    return [stream.getbuffer(), *buffers]


def load(
    segments: Sequence[bytes | memoryview],
    named: Callable[[str], object],
    find: Callable[[Any], object] | None = None,
) -> Any:
    """Arrays in the value use the buffers in place."""
    segments = expanded(segments)
    unpickler = _Unpickler(io.BytesIO(segments[0]), buffers=segments[1:])
    unpickler.named, unpickler.find = named, find
    return unpickler.load()
