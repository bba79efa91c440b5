"""Rules for PyTorch's tensors, whose pickles hold addresses and whole storages."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import torch

from keepwarm._fingerprint.parts import digest_of_buffer
from keepwarm._fingerprint.rules import Rule
from keepwarm._fingerprint.rules.standard import state_of

if TYPE_CHECKING:
    from keepwarm._fingerprint.walk import Walk


def _content(tensor: Any) -> object:
    if tensor.is_nested:
        return list(tensor.unbind())
    if tensor.is_meta or not tensor.numel():
        return tuple(tensor.shape)
    if tensor.is_quantized:
        return tensor.int_repr(), tensor.dequantize()
    if tensor.layout != torch.strided:
        sparse = tensor.to_sparse_coo().coalesce()
        return tuple(tensor.shape), sparse.indices(), sparse.values()
    dense = tensor.resolve_conj().resolve_neg().cpu().contiguous()
    if not dense.data_ptr():
        raise TypeError("it has no storage of its own")
    # Tensors have no buffer interface, and NumPy may not be there.
    memory = (ctypes.c_ubyte * dense.nbytes).from_address(dense.data_ptr())
    return tuple(tensor.shape), digest_of_buffer(memoryview(memory).cast("B"))


def _tensor(tensor: Any, walk: Walk) -> object:
    kind = (type(tensor), str(tensor.dtype), str(tensor.layout), str(tensor.device))
    gradient = tensor.grad if tensor.is_leaf else None
    return kind, tensor.requires_grad, gradient, _content(tensor.detach()), state_of(tensor)


RULES: dict[type | str, Rule] = {torch.Tensor: _tensor}
