"""Compiles, serializes and loads executables, going round JAX's persistent cache.

An executable is XLA's machine code inside a frame of Python: types, shardings, effects and host
callbacks. The code can be serialized only as it leaves the compiler. Once it has been loaded
from any cache that gives a broken blob, silently, and once a sort in it has run it fails.
"""

# Much of JAX has no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import copy
import dataclasses
import hashlib
from collections.abc import Callable, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any

import jax
import numpy as np
from jax._src import cache_key, compiler, config, dispatch, stages
from jax._src.interpreters import pxla
from jax._src.lax import linalg
from jax._src.lib import xla_client  # type: ignore[attr-defined]

Client: type = xla_client.Client


class Request(Exception):
    """What JAX asks of XLA. It is raised to stop JAX at that point."""

    def __init__(self, module: Any, name: str, *rest: Any) -> None:
        tuple_args, to_inputs, to_outputs, callbacks, self._backend, self._devices, given, _ = rest
        self._module, self._name, self._callbacks = module, name, list(callbacks)
        self._grid = _grid(self._devices)
        self._options = pxla.create_compile_options(
            module, tuple_args, to_inputs, to_outputs, self._backend, self._grid, dict(given)
        )
        self.name = str(module.operation.attributes["sym_name"].value)
        self.devices = list(self._devices)

    def key(self) -> str:
        """The key of JAX's own cache."""
        return cache_key.get(self._module, self._grid, _keyed(self._options), self._backend)

    def compile(self) -> Any:
        with dispatch.log_elapsed_time(
            "Finished XLA compilation of {fun_name} in {elapsed_time:.9f} sec",
            fun_name=self._name,
            event=dispatch.BACKEND_COMPILE_EVENT,
        ):
            return compiler.backend_compile_and_load(
                self._backend, self._module, self._devices, self._options, self._callbacks
            )

    def load(self, code: bytes) -> Any:
        return self._backend.deserialize_executable(
            code, self._devices, self._options, self._callbacks
        )


def _keyed(options: Any) -> Any:
    """JAX 0.10 leaves the folder of its own cache in the options that it hashes."""
    options = copy.deepcopy(options)
    options.executable_build_options.debug_options.xla_gpu_per_fusion_autotune_cache_dir = ""
    return options


def _grid(devices: Sequence[Any]) -> np.ndarray[Any, Any]:
    return np.array(list(devices), dtype=object)


def _with_globals(function: Any, **replaced: object) -> Any:
    """A copy that sees other globals, so that JAX itself need not be patched."""
    twin = FunctionType(
        function.__code__, function.__globals__ | replaced, None, function.__defaults__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def _finish(lowered: Any, ask_xla: Callable[..., Any]) -> jax.stages.Compiled:
    """`lowered.compile()`, with another function in the place of the compiler."""
    from_hlo = _with_globals(pxla.UnloadedMeshExecutable.from_hlo, _cached_compilation=ask_xla)
    finish = _with_globals(
        pxla.MeshComputation.compile, UnloadedMeshExecutable=SimpleNamespace(from_hlo=from_hlo)
    )
    lowering = copy.copy(lowered._lowering)
    lowering._executable = None
    return stages.Compiled(
        finish(lowering),
        lowering.const_args,
        lowered.args_info,
        lowered.out_tree,
        lowered._no_kwargs,
        lowered._in_types,
        lowered._out_types,
    )


def request_of(lowered: jax.stages.Lowered) -> Request:
    def stop(*arguments: Any) -> None:
        raise Request(*arguments)

    try:
        _finish(lowered, stop)
    except Request as request:
        return request.with_traceback(None)
    raise AssertionError("JAX compiled without asking")


def with_live_frame(lowered: jax.stages.Lowered, machine_code: Any) -> jax.stages.Compiled:
    return _finish(lowered, lambda *request: machine_code)


def serialize(machine_code: Any) -> bytes:
    code: bytes = machine_code.client.serialize_executable(machine_code)
    return code


def compile_again(compiled: Any) -> Any | None:
    """Fresh machine code for what `.compile()` gave, if JAX still holds the program."""
    frame = compiled._executable._unloaded_executable
    cache: Any = pxla._cached_compilation
    for reference, context, arguments, _ in cache.cache_keys():
        module = reference()
        asked = module is not None and arguments[0] == frame.name
        asked = asked and context == config.trace_context()
        if asked and cache(module, *arguments) is frame.xla_executable:
            return Request(module, *arguments).compile()
    return None


def executable_of(compiled: Any) -> Any:
    return compiled._executable


def constants_of(compiled: Any) -> list[Any]:
    """Closed-over arrays that are passed at each call, and so are no part of the program."""
    constants = compiled._params.const_args
    return [each.view(np.ndarray) if isinstance(each, np.ndarray) else each for each in constants]


def callbacks_of(compiled: Any) -> list[Any]:
    return list(compiled._executable._unloaded_executable.host_callbacks)


def frame_of(compiled: Any) -> Any:
    """The frame, less the callbacks."""
    frame = compiled._executable._unloaded_executable
    if frame.mut or compiled._params.is_high:
        raise TypeError("it takes or closes over a mutable array")
    return dataclasses.replace(frame, xla_executable=None, host_callbacks=(), keepalive=())


def load(code: bytes, frame: Any, callbacks: list[Any]) -> Any:
    """An executable, with no lowered program to go by."""
    if b"lapack_" in code:
        linalg.initialize_lapack()  # Lowering would have. Without it the process crashes.
    frame.host_callbacks = frame.keepalive = callbacks
    frame.xla_executable = frame.backend.deserialize_executable(
        code, frame.device_list, None, callbacks
    )
    return frame.load()


def operands_of(lowered: Any) -> tuple[object, ...]:
    """What decides a lowered function's results, and yet is not in its program."""
    lowering = lowered._lowering
    constants = [np.asarray(c) if isinstance(c, np.ndarray) else c for c in lowering.const_args]
    details = lowering.compile_args
    return constants, sorted(details["kept_var_idx"]), repr(details["global_out_avals"])


def as_compiled(
    executable: Any, constants: list[Any], infos: Any, out_tree: Any
) -> jax.stages.Compiled:
    return stages.Compiled(executable, constants, infos, out_tree)


def hardware(devices: Sequence[Any]) -> str:
    """A digest of the devices' topology. For CPUs it covers the instruction set."""
    digest = hashlib.sha256()
    cache_key._hash_accelerator_config(digest, _grid(devices))
    return digest.hexdigest()


def default_options() -> str:
    """A digest of the compiler's options, as XLA read them when it started."""
    digest = hashlib.sha256(cache_key.custom_hook().encode())
    cache_key._hash_serialized_compile_options(digest, _keyed(compiler.get_compile_options(1, 1)))
    return digest.hexdigest()
