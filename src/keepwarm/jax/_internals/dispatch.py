"""JAX's own C++ dispatcher, put in front of executables that JAX did not compile."""

# Much of JAX has no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
from jax._src import config, core, dispatch, pjit, source_info_util, traceback_util, tree_util, util
from jax._src.interpreters import pxla
from jax._src.lib import _jax, jax_jit  # type: ignore[attr-defined]

# Errors and profiles should point at the user's line, as they do with jax.jit.
_BACK_END = os.path.dirname(os.path.dirname(__file__))
traceback_util.register_exclusion(_BACK_END)
source_info_util.register_exclusion(_BACK_END)

# Under these JAX runs the Python again, inspects the trace, or compiles a second time.
_DEBUGGING = (
    config.check_tracer_leaks,
    config.debug_infs,
    config.debug_key_reuse,
    config.debug_nans,
    config.disable_jit,
    config.enable_pgle,
)

_make_shortcut: Any = pjit._get_fastpath_data
_SHORTCUT_PARAMETERS = _make_shortcut.__code__.co_varnames[: _make_shortcut.__code__.co_argcount]

Reply = tuple[Any, Any, bool]
"""A call's result, with what the dispatcher needs to make the next such call without Python."""


def is_jitted(obj: object) -> bool:
    return isinstance(obj, _jax.PjitFunction)


def function_of(jitted: Any) -> Any:
    return jitted._fun


def options_of(jitted: Any) -> Any:
    """The options as JAX resolved them, less where the function lies."""
    return jitted._jit_info._replace(fun_sourceinfo="", fun_signature=None)


def recipe_of(jitted: Any) -> tuple[Any, Any]:
    return jitted._fun, jitted._jit_info


def from_recipe(function: Any, info: Any) -> Any:
    """A jitted function behind JAX's own dispatcher, whatever the recipe's source was behind."""
    return pjit._cpp_pjit(function, info)


def dispatcher(jitted: Any, on_miss: Callable[..., Reply]) -> Any:
    """A jitted function like `jitted`, which calls `on_miss` for each new kind of call."""
    info = jitted._jit_info
    front = _jax.pjit(
        util.fun_name(jitted._fun),
        jitted._fun,
        on_miss,
        info.static_argnums,
        info.static_argnames,
        pxla.JitGlobalCppCacheKeys(),
        tree_util.dispatch_registry,
        pxla.cc_shard_arg,
    )
    vars(front).update(vars(jitted))
    return front


def forget(front: Any) -> None:
    """What `clear_cache` does to a jitted function."""
    type(front).clear_cache(front)
    _slot.evict_weakref(front._fun)
    _first_uses.evict_weakref(front._fun)


def leave_to_jax(jitted: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Reply:
    reply: Reply = jitted._cache_miss(*args, **kwargs)
    return reply


def is_plain_call() -> bool:
    """Whether a call made now would run an executable, and do nothing else."""
    return core.trace_state_clean() and not any(flag.value for flag in _DEBUGGING)


def interchangeable_names(jitted: Any, names: tuple[str, ...]) -> list[bool]:
    """For each parameter, whether the options treat it alike by position and by keyword."""
    info = jitted._jit_info
    if info.user_specified_in_shardings or any(
        number < 0 for number in info.static_argnums + info.donate_argnums
    ):
        return [False] * len(names)
    return [
        (number in info.static_argnums) == (name in info.static_argnames)
        and (number in info.donate_argnums) == (name in info.donate_argnames)
        for number, name in enumerate(names)
    ]


class Runner:
    """An executable, ready for flat arguments."""

    def __init__(self, executable: Any, constants: list[Any], out_tree: Any) -> None:
        self._executable = executable
        self._constants = executable.shard_const_args(constants) if constants else []
        self._out_tree = out_tree

    def __call__(self, leaves: list[Any]) -> Reply:
        outputs = self._executable.unsafe_call(*self._constants, *leaves)
        return self._out_tree.unflatten(outputs), self._shortcut(leaves, outputs), False

    def _shortcut(self, leaves: list[Any], outputs: list[Any]) -> Any:
        known = {
            "executable": self._executable,
            "out_tree": self._out_tree,
            "args_flat": leaves,
            "out_flat": outputs,
            "effects": (),
            "consts_for_constvars": (),
            "pgle_profiler": None,
            "const_args": self._constants,
        }
        if not known.keys() >= set(_SHORTCUT_PARAMETERS):
            return None  # Each call then comes through Python.
        return _make_shortcut(*map(known.get, _SHORTCUT_PARAMETERS))


class CallSlot:
    """What this process has settled for one kind of call. No runner means that JAX runs it."""

    settled = False
    runner: Runner | None = None


# Like JAX's own caches, it is keyed on the trace context too, is shared by all wrappers of one
# function, dies with that function, and is emptied by jax.clear_caches().
_slot: Any = util.weakref_lru_cache(lambda function, *kind_of_call: CallSlot())


_first_uses: Any = util.weakref_lru_cache(lambda function: {}, trace_context_in_key=False)


def first_uses_of(jitted: Any) -> dict[object, Any]:
    """A table that lasts as long as JAX would keep the function's traces."""
    table: dict[object, Any] = _first_uses(jitted._fun)
    return table


def trace_context() -> object:
    return config.trace_context()


class Leaf(NamedTuple):
    """An array among the arguments, as far as the executable depends on it."""

    text: str
    type_sharding: Any
    placement: Any


class ParsedCall:
    """Arguments, taken apart as `jax.jit` does. Raises what it would for invalid ones."""

    def __init__(self, jitted: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.jitted, self.args, self.kwargs = jitted, args, kwargs
        info = jitted._jit_info
        self._signature, self.leaves = jax_jit.parse_arguments(
            args,
            tuple(kwargs.values()),
            tuple(kwargs),
            info.static_argnums,
            info.static_argnames,
            tree_util.tracing_registry,
        )
        self._types = [pjit.convert_to_metaty(leaf) for leaf in self.leaves]

    def slot(self, *settings: object) -> CallSlot:
        for leaf in self.leaves:
            dispatch.check_arg(leaf)
            if type(leaf) is jax.ShapeDtypeStruct:
                raise TypeError("a shape can be traced with, but not run on")
        # An array that is not committed to a device goes wherever a NumPy array would.
        types = tuple(each if _is_placed(each) else each.aval for each in self._types)
        options = tuple(options_of(self.jitted))
        mesh = pjit.get_ctx_mesh(self.jitted._jit_info.use_resource_env)
        found: CallSlot = _slot(self.jitted._fun, options, self._signature, types, mesh, settings)
        return found

    def kind_of_trace(self) -> object:
        """Equal for the calls that share one trace under `jax.jit`, transformed or not."""
        context = tuple(
            None if type(value).__module__.startswith("keepwarm") else value
            for value in config.trace_context()
        )
        return self._signature, tuple(each.aval for each in self._types), context

    def has_only_arrays(self) -> bool:
        return all(type(each.aval) is core.ShapedArray for each in self._types)

    def static_arguments(self) -> Iterator[tuple[int | str, Any]]:
        """Each by its position or keyword."""
        places = [*self._positions(static=True), *self._signature.static_arg_names]
        return zip(places, self._signature.static_args, strict=True)

    def dynamic_arguments(self) -> Iterator[tuple[int | str, Any, list[Leaf]]]:
        places = [*self._positions(static=False), *self._signature.dynamic_arg_names]
        described = {id(each): each for each in self._types}
        described = {number: _leaf(each) for number, each in described.items()}
        types = iter(self._types)
        for place, tree in zip(places, self._signature.dynamic_arg_treedefs, strict=True):
            yield place, tree, [described[id(next(types))] for _ in range(tree.num_leaves)]

    def _positions(self, static: bool) -> list[int]:
        numbers, count = self.jitted._jit_info.static_argnums, len(self.args)
        return [n for n in range(count) if (n in numbers or n - count in numbers) == static]


def _is_placed(kind: Any) -> bool:
    return kind.sharding is not None and (kind.committed or kind.sharding.num_devices > 1)


def _leaf(kind: Any) -> Leaf:
    aval = kind.aval
    text = f"{aval.str_short()}{' weak' * aval.weak_type}"
    placement = None
    if _is_placed(kind):
        placement = kind.sharding, kind.committed, str(kind.format and kind.format.layout)
    return Leaf(text, (repr(aval), aval.sharding), placement)


def lower(traced: Any) -> jax.stages.Lowered | None:
    """None if the trace takes, gives or closes over something other than plain arrays."""
    jaxpr = traced.jaxpr
    types = (*jaxpr.in_avals, *jaxpr.out_avals, *map(core.typeof, jaxpr.consts))
    if traced._consts or any(type(each) is not core.ShapedArray for each in types):
        return None
    # Lowering rebuilds the arguments around placeholders, which a user's class may not survive.
    traced._in_tree = jax.tree.structure(((0,) * len(jaxpr.in_avals), {}))
    lowered: jax.stages.Lowered = traced.lower()
    return lowered
