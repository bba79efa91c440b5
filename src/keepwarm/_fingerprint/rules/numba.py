"""Rules for Numba's functions and types. Loading them does not import Numba."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from types import FunctionType
from typing import Any

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint.base_walk import BaseWalk, Rule
from keepwarm._fingerprint.names import dotted_name
from keepwarm._fingerprint.parts import digest_of_text
from keepwarm._fingerprint.rules import Constant
from keepwarm._fingerprint.rules.numba_registries import follow_registrations

JITTED = "jitted "
"""Starts the name, in `BaseWalk.objects`, of whatever may hold code that Numba has compiled."""

_NAMES = r'@"?[\w.$]*(?:_ZN|\.const\.pickle|globals\.)[^\s,()]*'
_ADDRESSES = r" at 0x[0-9a-fA-F]+|#[0-9a-f]{8,}"
# What `numba.jit` fills in by itself.
_DEFAULTS = {"nopython": True, "boundscheck": None}


def options_of(options: Mapping[str, Any], variables: Mapping[str, Any]) -> dict[str, Any]:
    """A function's options and declared locals, the same before it is compiled as after."""
    found = {
        name: value for name, value in options.items() if value is not _DEFAULTS.get(name, ...)
    }
    # Compiling adds names such as "s.1".
    if declared := {name: variables[name] for name in sorted(variables) if name.isidentifier()}:
        found["locals"] = declared
    return dict(sorted(found.items()))


def dispatcher_options(dispatcher: Any) -> dict[str, Any]:
    options = dict(dispatcher.targetoptions)
    pipeline = getattr(getattr(dispatcher, "_compiler", None), "pipeline_class", None)
    if pipeline and dotted_name(pipeline) != "numba.core.compiler.Compiler":
        options["pipeline_class"] = pipeline
    return options_of(options, dispatcher.locals)


def jitted(holder: object, function: FunctionType, walk: BaseWalk, *details: object) -> object:
    """The stand-in for something that Numba compiles from `function`."""
    follow_registrations(walk)
    walk.runs_compiled(holder, function, lambda: _code_in(holder))
    return Constant((walk.name(holder, JITTED + dotted_name(function)), function, *details))


def _code_in(holder: Any) -> object:
    """What a function has been compiled to, with the globals that it read back then."""
    members = vars(holder)
    history = members.get("_keepwarm_history")
    results = vars(members.get("_real") or holder).get("overloads", {})
    if history and len(history.compiled) >= len(results):
        return sorted({each.root.name for each in history.compiled.values()})
    libraries = [getattr(result, "library", None) for result in results.values()]
    libraries.append(members.get("_library"))  # That of a cfunc.
    return sorted(_digest_of_code(library) for library in libraries if library)


def _digest_of_code(library: Any) -> bytes:
    # Names hold serial numbers, and the first line tells where the module was read from.
    text = str(library._get_module_for_linking()).partition("\n")[2]
    names: dict[str, int] = {}
    renamed = re.sub(_NAMES, lambda name: f"@{names.setdefault(name[0], len(names))}", text)
    return digest_of_text(re.sub(r".*missing Environment.*| at 0x[0-9a-f]+", "", renamed))


def _dispatcher(dispatcher: Any, walk: BaseWalk) -> object:
    if wrapper := getattr(dispatcher, "_keepwarm_wrapper", None):
        return wrapper.__keepwarm_rule__(walk)
    fixed = () if dispatcher._can_compile else tuple(dispatcher.nopython_signatures)
    return jitted(dispatcher, dispatcher.py_func, walk, dispatcher_options(dispatcher), fixed)


def _ufunc(ufunc: Any, walk: BaseWalk) -> object:
    kernel = ufunc._dispatcher
    options = options_of(getattr(ufunc, "gufunc_builder", kernel).targetoptions, kernel.locals)
    fixed = tuple(kernel.overloads) if ufunc._frozen else ()
    return jitted(kernel, kernel.py_func, walk, options, fixed, ufunc.signature, ufunc.identity)


def _callback(callback: Any, walk: BaseWalk) -> object:
    options = options_of(callback._compiler.targetoptions, callback._compiler.locals)
    return jitted(callback, callback._pyfunc, walk, options, callback._sig)


def _intrinsic(intrinsic: Any, walk: BaseWalk) -> object:
    return jitted(
        intrinsic, intrinsic._defn, walk, intrinsic._prefer_literal, intrinsic._ctor_kwargs
    )


def _stencil(stencil: Any, walk: BaseWalk) -> object:
    function = stencil.kernel_ir.func_id.func
    # Its kernel was read when it was made, with the globals of that time.
    frozen = [
        statement.value.value
        for block in stencil.kernel_ir.blocks.values()
        for statement in block.body
        if type(getattr(statement, "value", None)).__name__ in ("Global", "FreeVar")
    ]
    frozen = [value for value in frozen if type(value).__name__ != "module"]
    return jitted(stencil, function, walk, stencil.mode, stencil.options, frozen)


def _type(numba_type: Any, walk: BaseWalk) -> object:
    kind = type(numba_type)
    state = [
        (name, re.sub(_ADDRESSES, "", value) if name == "name" else value)
        for name, value in sorted(vars(numba_type).items())
        if name != "_code" and not isinstance(getattr(kind, name, None), functools.cached_property)
    ]
    return Constant((kind, *state))


def _omitted(numba_type: Any, walk: BaseWalk) -> object:
    return Constant((type(numba_type), numba_type.value))


def _jitclass(numba_type: Any, walk: BaseWalk) -> object:
    raise UncacheableError("it uses a jitclass, whose types differ from process to process")


RULES: dict[type | str, Rule] = {
    "numba.core.ccallback.CFunc": _callback,
    "numba.core.dispatcher.Dispatcher": _dispatcher,
    "numba.core.extending._Intrinsic": _intrinsic,
    "numba.core.types.abstract.Type": _type,
    "numba.core.types.functions.BaseFunction": lambda ty, walk: Constant((type(ty), ty.typing_key)),
    "numba.core.types.misc.ClassInstanceType": _jitclass,
    "numba.core.types.misc.ClassType": _jitclass,
    "numba.core.types.misc.Omitted": _omitted,
    "numba.core.typing.templates.Signature": lambda sig, walk: Constant(
        (sig.return_type, sig.args)
    ),
    "numba.experimental.jitclass._box.Box": _jitclass,
    "numba.np.ufunc.ufunc_base.UfuncBase": _ufunc,
    "numba.np.ufunc.dufunc.DUFunc": _ufunc,
    "numba.np.ufunc.gufunc.GUFunc": _ufunc,
    "numba.stencils.stencil.StencilFunc": _stencil,
    "numba.typed.typeddict.Dict": lambda typed, walk: (type(typed), list(typed.items())),
    "numba.typed.typedlist.List": lambda typed, walk: (type(typed), list(typed)),
}
