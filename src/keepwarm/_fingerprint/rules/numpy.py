"""Rules for NumPy's arrays, scalars and dtypes."""

from __future__ import annotations

import gc
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from blake3 import blake3

from keepwarm._fingerprint.base_walk import BaseWalk, Cursor, Rule
from keepwarm._fingerprint.parts import digest_of_buffer
from keepwarm._fingerprint.rules import Constant
from keepwarm._fingerprint.rules.standard import by_reduction, by_reduction_with_cursor, state_of

_CHUNK_BYTES = 1 << 20
_OF_MASKS = frozenset(
    {
        "_baseclass",
        "_basedict",
        "_fill_value",
        "_hardmask",
        "_isfield",
        "_mask",
        "_optinfo",
        "_sharedmask",
    }
)


def _bytes_of(contiguous: np.ndarray[Any, Any]) -> memoryview:
    return contiguous.reshape(-1).view(np.uint8).data


def content_of(array: np.ndarray[Any, Any]) -> object:
    """What the elements are, read where they lie."""
    if array.dtype.names is not None:  # Field by field, as padding holds whatever was there.
        return [content_of(array[name]) for name in array.dtype.names]
    if array.dtype.hasobject:
        return array.tolist()
    if not array.nbytes:
        return None
    if array.flags.c_contiguous:
        return digest_of_buffer(_bytes_of(array))
    if array.flags.f_contiguous:
        return "F", digest_of_buffer(_bytes_of(array.T))
    hasher = blake3()
    size = max(_CHUNK_BYTES // array.itemsize, 1)
    chunks: Any = np.nditer(array, ["external_loop", "buffered"], order="C", buffersize=size)
    for chunk in chunks:
        hasher.update(_bytes_of(np.ascontiguousarray(chunk)))
    return hasher.digest()


def _array(array: Any, walk: BaseWalk) -> object:
    plain = np.ndarray.view(array, np.ndarray)
    state = {} if isinstance(array, np.memmap) else state_of(array)
    return type(array), plain.dtype, plain.shape, content_of(plain), state


def _masked(array: Any, walk: BaseWalk) -> object:
    # Reading fill_value fills it in, so the attributes themselves would not stay the same.
    stand_in = type(array), array.data, np.ma.getmaskarray(array), array.fill_value, array.hardmask
    added = {name: value for name, value in state_of(array).items() if name not in _OF_MASKS}
    return (*stand_in, added) if added else stand_in


def _scalar(scalar: Any, walk: BaseWalk) -> object:
    content = (type(scalar), scalar.dtype, content_of(np.asarray(scalar)))
    return content if isinstance(scalar, np.void) else Constant(content)


def _dtype(dtype: Any, walk: BaseWalk) -> object:
    # Not by `isbuiltin`, which pickling changes: a result must have one key, fresh or loaded.
    if dtype.kind in "biufcmMOSU" and dtype.isbuiltin != 2 and not dtype.metadata:
        return Constant((np.dtype, dtype.str))
    return by_reduction(dtype, walk)


def _ufunc(ufunc: Any, walk: BaseWalk) -> object:
    if not ufunc.__name__.endswith("(vectorized)"):
        return by_reduction(ufunc, walk)
    # Only the collector can tell which function `frompyfunc` was given.
    return Constant((np.ufunc, ufunc.nin, ufunc.nout, *gc.get_referents(ufunc)))


def _random_state(generator: Any, walk: BaseWalk) -> object:
    # `from numpy.random import rand` must mean what `numpy.random.rand` does.
    is_global = generator is np.random.mtrand._rand
    if is_global:
        return Constant(("global random state",))
    return by_reduction_with_cursor(generator, walk, _LEGACY_DRAWS)


_DRAWS = Cursor(attrgetter("state"), lambda bits, state: setattr(bits, "state", state))
_LEGACY_DRAWS = Cursor(
    lambda generator: generator.get_state(legacy=False),
    lambda generator, state: generator.set_state(state),
)


RULES: dict[type | str, Rule] = {
    np.ndarray: _array,
    np.generic: _scalar,
    np.dtype: _dtype,
    np.ufunc: _ufunc,
    "numpy.random.bit_generator.BitGenerator": partial(by_reduction_with_cursor, cursor=_DRAWS),
    "numpy.random.mtrand.RandomState": _random_state,
    "numpy.ma.MaskedArray": _masked,
    "numpy.ma.core.MaskedArray": _masked,
}
