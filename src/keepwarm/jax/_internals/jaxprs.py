"""Describes a traced program as plain data, so that its executable is found with no lowering.

Only what is known to be described whole gets a description. All else raises `OpaqueError`, and is
lowered as usual.
"""

# Much of JAX has no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import functools
import marshal
import sys
from collections.abc import Callable
from enum import Enum
from types import FunctionType
from typing import Any

import jax
import numpy as np
from blake3 import blake3
from jax._src import config, core, pjit, util
from jax._src.interpreters import mlir

from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._fingerprint.parts import PLAIN_MARSHAL
from keepwarm._introspection import is_written_in_c

# Only differentiation reads these. Lowering takes the primitive's jaxpr and nothing else.
_NOT_LOWERED = {
    "checkpoint": ("policy",),
    "custom_jvp_call": ("jvp_jaxpr_fun",),
    "custom_vjp_call": ("bwd", "fwd_jaxpr_thunk", "out_trees"),
}
_JAXPRS = core.Jaxpr, getattr(core, "ClosedJaxpr", core.Jaxpr)  # Later releases have one class.
_NO_STATE = ("__dict__", "__weakref__", "_hash")
# Under these, the lowered program is wanted for more than running it.
_NEED_LOWERING = (
    "jax_compilation_cache_include_metadata_in_key",
    "jax_dump_ir_to",
    "jax_enable_pgle",
)


class OpaqueError(Exception):
    """The program holds something that JAX's version does not account for."""


class _Lowerings:
    """JAX's lowering rules, as they are when it has just been imported."""

    def __init__(self) -> None:
        self._tables = mlir._lowerings, mlir._platform_specific_lowerings["cpu"]
        primitives = dict.fromkeys(each for table in self._tables for each in table)
        self.numbers = {primitive: number for number, primitive in enumerate(primitives)}
        self._rules = self._rules_now()

    def _rules_now(self) -> list[list[object]]:
        return [list(map(table.get, self.numbers)) for table in self._tables]

    def are_unchanged(self) -> bool:
        """All count, as one rule may lower its primitive by way of others."""
        return self._rules_now() == self._rules


def _is_jaxs(obj: object) -> bool:
    return str(getattr(obj, "__module__", "")).partition(".")[0] in ("jax", "jaxlib")


def _digest(description: object) -> bytes:
    return blake3(marshal.dumps(description, PLAIN_MARSHAL)).digest()  # type: ignore[arg-type]


@functools.cache
def _slots_of(kind: type) -> tuple[str, ...]:
    if not _is_jaxs(kind) or any(map(is_written_in_c, kind.__mro__[:-1])):
        raise OpaqueError(kind)
    declared = (vars(base).get("__slots__", ()) for base in kind.__mro__)
    names = (name for each in declared for name in ([each] if type(each) is str else each))
    return tuple(sorted(name for name in names if name not in _NO_STATE))


class _Describer:
    def __init__(self, lowerings: _Lowerings) -> None:
        self._numbers = lowerings.numbers
        self._known: dict[int, tuple[bytes, object]] = {}

    def __call__(self, value: Any) -> object:
        kind = type(value)
        if kind in ATOMS:
            return value
        if kind is tuple:
            return tuple(map(self, value))
        if (known := self._known.get(id(value))) is None:
            content = kind.__module__, kind.__qualname__, self._content(value, kind)
            known = self._known[id(value)] = _digest(content), value
        return [known[0]]  # No description of an atom or a tuple is a list.

    def _content(self, value: Any, kind: type) -> object:
        if isinstance(value, _JAXPRS):
            return self._jaxpr(getattr(value, "jaxpr", value)), self(getattr(value, "consts", ()))
        if isinstance(value, np.dtype) and value.names is None and not value.hasobject:
            return value.str, value.type.__name__
        if isinstance(value, np.ndarray | np.generic):
            return self._array(value), self(getattr(value, "__dict__", None))
        if kind is list or (isinstance(value, tuple) and _is_jaxs(kind)):
            return self(tuple(value)), self(getattr(value, "__dict__", None))
        if kind is dict:
            return self(tuple(value.items()))
        if kind is frozenset or kind is set:
            return sorted(_digest(self(each)) for each in value)
        if kind is FunctionType or isinstance(value, type):
            return _published_name(value)
        if not _is_jaxs(kind):
            raise OpaqueError(kind)
        return self._content_of_jaxs(value, kind)

    def _content_of_jaxs(self, value: Any, kind: type) -> object:
        if isinstance(value, Enum):
            return value.name
        if isinstance(value, jax.Device):
            return value.platform, value.id
        if isinstance(value, jax.sharding.SingleDeviceSharding):
            return self((*value.device_set, value.memory_kind))
        if isinstance(value, jax.sharding.Mesh | jax.sharding.AbstractMesh):
            if not value.empty:
                raise OpaqueError(kind)
            return None
        if isinstance(value, jax.sharding.NamedSharding):
            return self((value.mesh, value.memory_kind)), repr(value.spec)
        if isinstance(value, jax.tree_util.PyTreeDef):
            return self((value.node_data(), *value.children()))
        if kind.__name__ == "ArrayImpl":
            # It is read on the host, which is no transfer of the user's.
            with jax.transfer_guard("allow"):
                return self._array(value), self((value.aval, value.sharding, value.committed))
        if kind.__name__ == "PRNGKeyArray":
            return self((value.dtype, value._base_array))
        if kind.__name__ == "PjitFunction":
            return _published_name(value)
        number: Any = next((each for each in (int, float, complex) if issubclass(kind, each)), None)
        if number:  # A literal that carries its dtype.
            return number(value), self(value.dtype)
        state = {name: getattr(value, name) for name in _slots_of(kind) if hasattr(value, name)}
        state |= getattr(value, "__dict__", {})
        return self(tuple(item for item in state.items() if item[0] not in _NO_STATE))

    def _array(self, array: Any) -> object:
        data = np.asarray(array)
        content = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
        return self(data.dtype), data.shape, blake3(content.data).digest()

    def _jaxpr(self, jaxpr: Any) -> object:
        if jaxpr.effects or jaxpr.is_high:
            raise OpaqueError("effects")
        numbers: dict[object, int] = {}

        def define(variable: Any) -> object:
            numbers[variable] = len(numbers)
            return self(variable.aval)

        def read(atom: Any) -> object:
            return self((atom.val, atom.aval)) if type(atom) is core.Literal else numbers[atom]

        found: list[object] = [len(jaxpr.constvars)]
        found.append([*map(define, jaxpr.constvars), *map(define, jaxpr.invars)])
        for equation in jaxpr.eqns:
            primitive = equation.primitive
            if primitive not in self._numbers or equation.effects:
                raise OpaqueError(primitive)
            skipped = _NOT_LOWERED.get(primitive.name, ())
            options = [(n, self(v)) for n, v in sorted(equation.params.items()) if n not in skipped]
            operands, results = [*map(read, equation.invars)], [*map(define, equation.outvars)]
            name = primitive.name, self._numbers[primitive]
            found.append((name, options, operands, results, self(equation.ctx)))
        return found, [*map(read, jaxpr.outvars)]


def _published_name(obj: Any) -> str:
    """For a function or class that JAX, NumPy or Python has under its own name."""
    module, name = str(obj.__module__), obj.__name__
    is_known = _is_jaxs(obj) or (isinstance(obj, type) and module in ("builtins", "numpy"))
    if not is_known or getattr(sys.modules.get(module), name, None) is not obj:
        raise OpaqueError(name)
    return f"{module}.{name}"


class TracedProgram:
    """What JAX is about to lower, in order to run it."""

    def __init__(self, lowerings: _Lowerings, types: object, options: dict[str, Any]) -> None:
        self._lowerings, self._types, self._options = lowerings, types, options
        self.name = f"jit_{options['name']}"

    def key(self) -> bytes:
        """It leaves out JAX's version and settings."""
        if not self._lowerings.are_unchanged():
            raise OpaqueError("a lowering rule of JAX's has been replaced")
        return _digest(_Describer(self._lowerings)((self._types, self._options)))


def settings_now() -> object:
    """Equal for as long as no option or context manager of JAX's changes."""
    values = jax.config.values
    if option := next(filter(values.get, _NEED_LOWERING), None):
        raise OpaqueError(option)
    return values, config.trace_context()


class _Loaded:
    """What JAX takes from a lowered program in order to run it."""

    const_args = ()

    def __init__(self, executable: Any) -> None:
        self.compile = lambda: executable


def answer_lowerings(answer: Callable[[TracedProgram, Callable[[], Any]], Any | None]) -> None:
    """Be asked for an executable before JAX lowers a program that it is going to run.

    Call this as JAX is imported, before anyone else can have registered a rule. `answer` is also
    given a function that lowers the program, and gives None to leave it to JAX.
    """
    lower, lowerings = getattr(pjit, "_resolve_and_lower", None), _Lowerings()
    if lower is None:
        return

    # Like JAX's own cache of lowerings, it dies with the jaxpr and is emptied by clear_caches().
    @util.weakref_lru_cache
    def executable_for(jaxpr: Any, types: Any, rest: Any) -> Any | None:
        options = dict(rest, jaxpr=jaxpr)
        return answer(TracedProgram(lowerings, types, options), lambda: lower(types, **options))

    @functools.wraps(lower)
    def load_or_lower(*args: Any, **options: Any) -> Any:
        is_to_run = sys._getframe(1).f_code.co_name == "_pjit_call_impl_python"
        if is_to_run and len(args) == 1 and options.keys() >= {"jaxpr", "name"}:
            rest = tuple(item for item in options.items() if item[0] != "jaxpr")
            if executable := executable_for(options["jaxpr"], tuple(args[0]), rest):
                return _Loaded(executable)
        return lower(*args, **options)

    pjit._resolve_and_lower = load_or_lower
