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
import functools
import gc
import hashlib
import itertools
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from types import FunctionType, SimpleNamespace
from typing import Any

import jax
import numpy as np
from jax._src import cache_key, compiler, config, dispatch, stages
from jax._src.interpreters import pxla
from jax._src.lax import linalg
from jax._src.lib import xla_client  # type: ignore[attr-defined]

Client: type = xla_client.Client


_ask_xla = compiler.compile_or_get_cached
_PARAMETERS = _ask_xla.__code__.co_varnames[: _ask_xla.__code__.co_argcount]
_NEEDED = ("backend", "computation", "compile_options", "host_callbacks", "executable_devices")
if not set(_NEEDED).issubset(_PARAMETERS):
    raise ImportError("JAX asks XLA for code in a new way")
# From a request up to `Lowered.compile`, with room to spare.
_MOST_FRAMES_TO_COMPILE = 10


class Request(Exception):
    """What JAX asks of XLA. It is raised to stop JAX at that point."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Takes what `compile_or_get_cached` takes, in an order that differs between releases."""
        given = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
        self._backend, self._module, self._options, callbacks, self._devices = (
            given[name] for name in _NEEDED
        )
        self._callbacks = list(callbacks)
        self._keyed_devices = given.get("devices", self._devices)
        self.is_profiled = given.get("pgle_profiler") is not None
        self.name = str(self._module.operation.attributes["sym_name"].value)
        self.devices = list(self._devices)

    def key(self) -> str:
        """The key of JAX's own cache."""
        options = _keyed(self._options)
        return cache_key.get(self._module, self._keyed_devices, options, self._backend)

    def compile(self) -> Any:
        return compiler.backend_compile_and_load(
            self._backend, self._module, self._devices, self._options, self._callbacks
        )

    def load(self, code: bytes) -> Any:
        return _deserialize(self._backend, code, self._devices, self._options, self._callbacks)


def _deserialize(backend: Any, code: bytes, devices: Any, options: Any, callbacks: Any) -> Any:
    # JAX 0.10.0 takes no callbacks.
    return backend.deserialize_executable(code, devices, options, *[callbacks] * bool(callbacks))


def reporting_compilation(lowered: Any) -> Any:
    """Logs the time as JAX does around its own requests."""
    return dispatch.log_elapsed_time(
        "Finished XLA compilation of {fun_name} in {elapsed_time:.9f} sec",
        fun_name=lowered._lowering._name,
        event=dispatch.BACKEND_COMPILE_EVENT,
    )


def answer_requests(answer: Callable[[Request], Any | None]) -> None:
    """Be asked for the machine code of whatever JAX compiles in order to run it."""

    @functools.wraps(_ask_xla)
    def ask(*args: Any, **kwargs: Any) -> Any:
        request = Request(*args, **kwargs)
        is_jaxs = request.is_profiled or _is_ahead_of_time()
        machine_code = None if is_jaxs else answer(request)
        return _ask_xla(*args, **kwargs) if machine_code is None else machine_code

    compiler.compile_or_get_cached = ask


def _is_ahead_of_time() -> bool:
    """Whoever calls `.compile()` may serialize the result, which loaded code does not survive."""
    frames = itertools.islice(traceback.walk_stack(sys._getframe()), _MOST_FRAMES_TO_COMPILE)
    return any(frame.f_code.co_qualname == "Lowered.compile" for frame, _ in frames)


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


def _stop(*args: Any, **kwargs: Any) -> None:
    raise Request(*args, **kwargs)


def _function_in(cache: object, name: str) -> FunctionType:
    """One of JAX's caches shows the function that it wraps only to the collector."""
    held = gc.get_referents(cache)
    return {each.__name__: each for each in held if type(each) is FunctionType}[name]


# JAX's last step before XLA, made to raise its request and to log nothing.
_raise_request = _with_globals(
    _function_in(pxla._cached_compilation, "_cached_compilation"),
    compiler=SimpleNamespace(compile_or_get_cached=_stop),
    dispatch=SimpleNamespace(
        log_elapsed_time=lambda *args, **kwargs: nullcontext(), BACKEND_COMPILE_EVENT=None
    ),
)


def _request_raised_by(step: Callable[..., Any], *arguments: Any) -> Request:
    try:
        step(*arguments)
    except Request as request:
        return request.with_traceback(None)
    raise AssertionError("JAX compiled without asking")


def request_of(lowered: jax.stages.Lowered) -> Request:
    return _request_raised_by(_finish, lowered, _raise_request)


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
            return _request_raised_by(_raise_request, module, *arguments).compile()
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


def bare_frame(executable: Any) -> Any:
    """The frame of an executable that needs no object of this process."""
    frame = executable._unloaded_executable
    if frame.mut or frame.host_callbacks or frame.keepalive:
        raise TypeError("it has a mutable array or a callback")
    return dataclasses.replace(frame, xla_executable=None)


def load(code: bytes, frame: Any, callbacks: list[Any]) -> Any:
    """An executable, with no lowered program to go by."""
    # Lowering would have set these pointers. Without them the process crashes.
    if b"lapack_" in code:
        linalg.initialize_lapack()
    if b"hybrid_" in code and frame.backend.platform != "cpu":
        linalg.gpu_solver.initialize_hybrid_kernels()  # type: ignore[attr-defined]
    frame.host_callbacks = frame.keepalive = callbacks
    frame.xla_executable = _deserialize(frame.backend, code, frame.device_list, None, callbacks)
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
