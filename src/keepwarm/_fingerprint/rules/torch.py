"""Rules for PyTorch: tensors, whose pickles hold addresses, generators, and `torch.compile`."""

from __future__ import annotations

import ctypes
from typing import Any

import torch

from keepwarm._fingerprint.base_walk import BaseWalk, Cursor, Rule
from keepwarm._fingerprint.parts import digest_of_buffer
from keepwarm._fingerprint.rules import Constant
from keepwarm._fingerprint.rules.standard import by_reduction_with_cursor, state_of
from keepwarm._introspection import closure_values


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


def _tensor(tensor: Any, walk: BaseWalk) -> object:
    kind = (type(tensor), str(tensor.dtype), str(tensor.layout), str(tensor.device))
    gradient = tensor.grad if tensor.is_leaf else None
    added = {n: value for n, value in state_of(tensor).items() if not n.startswith("_dynamo_")}
    return kind, tensor.requires_grad, gradient, _content(tensor.detach()), added


def _generator(generator: Any, walk: BaseWalk) -> object:
    if generator is torch.default_generator:
        return Constant(("global random state",))
    return by_reduction_with_cursor(generator, walk, _DRAWS)


def _compile_options(context: Any) -> object:
    backend = context.callback
    while hasattr(backend, "_torchdynamo_orig_backend"):
        backend = backend._torchdynamo_orig_backend
    return backend, context._dynamic, getattr(context, "fullgraph", None)


def function_stand_in(function: Any, walk: BaseWalk) -> object:
    """Dynamo checks its own guards at each call, so what it has compiled is never out of date."""
    original = vars(function).get("_torchdynamo_orig_callable")
    context = closure_values(function).get("self")
    if original is None or not hasattr(context, "_dynamic"):
        return None
    return original, _compile_options(context)


def _compiled_module(module: Any, walk: BaseWalk) -> object:
    return type(module), module._orig_mod, _compile_options(module.dynamo_ctx)


_DRAWS = Cursor(torch.Generator.get_state, torch.Generator.set_state)
RULES: dict[type | str, Rule] = {
    torch.Tensor: _tensor,
    torch.Generator: _generator,
    "torch._dynamo.eval_frame.OptimizedModule": _compiled_module,
}
