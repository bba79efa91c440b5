"""Calls to the user's functions.

One that works on numbers alone becomes a C function, once for each list of types. One that touches
an array is expanded in place, so that the passes see every access in the loop that makes it.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Sequence
from types import MethodType
from typing import Any

import numpy as np

from keepwarm._introspection import defaults_of
from keepwarm.kernel import _ir as ir
from keepwarm.kernel import _registry as registry
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import (
    comprehensions,
    elementwise,
    library,
    list_methods,
    members,
    mixed,
    texts,
)
from keepwarm.kernel._front.arrays import read
from keepwarm.kernel._front.bodies import Callee, enter, run_body
from keepwarm.kernel._front.builder import Builder, Unreachable
from keepwarm.kernel._front.conversions import is_oversized
from keepwarm.kernel._front.frame import Frame, Unit
from keepwarm.kernel._front.joins import conform, join, move, with_own_variables
from keepwarm.kernel._front.names import bare_names
from keepwarm.kernel._front.sources import Definition, is_library
from keepwarm.kernel._front.values import (
    NONE,
    Closure,
    CompileTimeObject,
    DynamicList,
    Generator,
    Group,
    Number,
    UnionNumber,
    Value,
    describe,
    leaves_of,
    map_leaves,
    within,
)
from keepwarm.kernel._reach import function_of

_DEEPEST = 24
_Parameter = inspect.Parameter


class _CallsItself(Exception):
    def __init__(self, identity: object) -> None:
        self.identity = identity


def call(frame: Frame, node: ast.Call) -> Value:
    names = [keyword.arg for keyword in node.keywords if keyword.arg]
    if len(names) < len(node.keywords):
        raise Refusal("kernels have no ** arguments", "Pass each keyword by its name.")
    function, receiver = _target(frame, node.func)
    if function == CompileTimeObject(print):
        if frame.unit.is_fused:
            raise Refusal("a fused function cannot print", "Print its result.")
        texts.print_call(frame, node)
        return NONE
    match function, node.args:
        case CompileTimeObject(live), [ast.GeneratorExp() as items] if (
            id(live) in comprehensions.CONSUMERS and not names
        ):
            return comprehensions.evaluate(frame, items, comprehensions.CONSUMERS[id(live)])
    entry = (
        library.find(function.value, frame.unit.is_fused)
        if isinstance(function, CompileTimeObject)
        else None
    )
    defer = bool(entry and (entry.is_lazy or entry.is_elementwise))
    given = [*node.args, *(each.value for each in node.keywords)]
    match node.args:
        case [ast.ListComp(ast.List() | ast.Tuple() | ast.ListComp()) as table, *_] if (
            entry and entry.function in (np.array, np.asarray)
        ):
            receiver, given = comprehensions.rows(frame, node, table), given[1:]
    values = frame.evaluate_all(given, defer, receiver)
    count = len(values) - len(names)
    args, keywords = values[:count], dict(zip(names, values[count:], strict=True))
    if isinstance(node.func, ast.Attribute) and isinstance(function, Group | DynamicList):
        return list_methods.call_method(frame, node.func, args, keywords)
    return (
        library.call(frame, entry, args, keywords)
        if entry
        else invoke(frame, function, args, keywords)
    )


def _target(frame: Frame, node: ast.expr) -> tuple[Value, Value | None]:
    """The function, and for a method, what it is called on. A list stands for its own methods."""
    if not isinstance(node, ast.Attribute):
        function = frame.evaluate(node)
    else:
        owner = frame.evaluate(node.value, defer=True)
        method = None
        if isinstance(owner, DynamicList) or (isinstance(owner, Group) and owner.is_list):
            return owner, None
        if isinstance(owner, Generator):
            method = getattr(np.random.Generator, node.attr, None)
        elif isinstance(owner, Number | UnionNumber) and node.attr == "conjugate":
            return CompileTimeObject(complex.conjugate), owner
        elif elementwise.has_array(owner) or _is_numpy_number(owner):
            method = registry.method(node.attr)
        if method:
            return CompileTimeObject(method), owner
        with frame.at(node):
            function = read(members.attribute(frame, owner, node.attr))
    if isinstance(function, CompileTimeObject) and isinstance(
        ufunc := getattr(function.value, "__self__", None), np.ufunc
    ):
        return CompileTimeObject(getattr(np.ufunc, function.value.__name__)), CompileTimeObject(
            ufunc
        )
    return function, None


def _is_numpy_number(value: Value) -> bool:
    if isinstance(value, UnionNumber):
        return not ir.scalar_type(value.promoted).python
    return isinstance(value, Number) and not ir.scalar_type(value).python


def closure(frame: Frame, node: ast.FunctionDef | ast.Lambda) -> Closure:
    header = node.args
    positional = [*header.posonlyargs, *header.args]
    pairs = [
        *zip(positional[len(positional) - len(header.defaults) :], header.defaults, strict=True),
        *zip(header.kwonlyargs, header.kw_defaults, strict=True),
    ]
    defaults = (
        (each.arg, frame.builder.snapshot(frame.evaluate(default), each.arg))
        for each, default in pairs
        if default
    )
    return Closure(node, frame, tuple(defaults))


def callee_of(unit: Unit, live: object) -> Callee:
    function, types = function_of(live)
    declared = unit.reach.declared(function) | types
    return Callee(unit.definition(function), declared, defaults_of(function))


def invoke_function(
    frame: Frame, function: Any, args: list[Value], keywords: dict[str, Value]
) -> Value:
    """For a function of the library that is written in the kernel language."""
    callee = Callee(frame.unit.definition(function), {}, defaults_of(function))
    return expand(frame, callee, _bind(frame, callee, args, keywords))


def invoke(frame: Frame, function: Value, args: list[Value], keywords: dict[str, Value]) -> Value:
    unit = frame.unit
    if isinstance(function, Closure):
        definition = Definition(function.node, function.frame.definition.home)
        callee = Callee(definition, {}, dict(function.defaults), function.frame)
    elif not isinstance(function, CompileTimeObject):
        raise Refusal(f"{describe(function)} cannot be called", "Index arrays with [ ].")
    elif entry := library.find(function.value, unit.is_fused):
        return library.call(frame, entry, args, keywords)
    elif isinstance(function.value, MethodType):
        receiver = unit.value_of(function.value.__self__)
        return invoke(
            frame, CompileTimeObject(function.value.__func__), [receiver, *args], keywords
        )
    elif is_library(function.value):
        return invoke_function(frame, function.value, args, keywords)
    else:
        callee = callee_of(unit, function.value)
    arguments = _bind(frame, callee, args, keywords)
    result = _call_users(frame, callee, arguments)
    given = {name for name, each in arguments.items() if _has_list(each)}
    if given and _has_list(result):
        nodes = (node for statement in callee.definition.body for node in ast.walk(statement))
        if any(
            isinstance(node, ast.Return | ast.Assign) and given & bare_names(node.value)
            for node in nodes
        ):
            raise Refusal("this would give a list a second name", "Return a copy, with list().")
    return result


def _has_list(value: Value) -> bool:
    return any(isinstance(each, DynamicList) for each in within(value))


def _call_users(frame: Frame, callee: Callee, arguments: dict[str, Value]) -> Value:
    unit, builder = frame.unit, frame.builder
    identity = (
        callee.definition.node,
        [v for v in arguments.values() if isinstance(v, CompileTimeObject | Closure)],
    )
    if len(unit.active) > _DEEPEST:
        raise Refusal(
            f"this is more than {_DEEPEST} calls deep", "Call fewer functions within each other."
        )
    if identity in unit.active:
        from keepwarm.kernel._front import recursion

        known = [each for each, _ in unit.recursions]
        if identity not in known:
            raise _CallsItself(identity)
        if identity != known[-1]:
            raise Refusal(
                "these functions call themselves and each other too", "Make them one function."
            )
        return recursion.call_within(frame, unit.recursions[-1][1], arguments)
    unit.active.append(identity)
    start = len(builder.body)
    try:
        return _call_outlined(frame, callee, arguments) or expand(frame, callee, arguments)
    except _CallsItself as found:
        if found.identity != identity:
            raise
        from keepwarm.kernel._front import recursion

        del builder.body[start:]
        return recursion.call(frame, callee, arguments, identity)
    finally:
        unit.active.pop()


def _bind(
    frame: Frame, callee: Callee, args: Sequence[Value], keywords: dict[str, Value]
) -> dict[str, Value]:
    header = callee.definition.node.args
    groups = (
        (header.posonlyargs, _Parameter.POSITIONAL_ONLY),
        (header.args, _Parameter.POSITIONAL_OR_KEYWORD),
        ([header.vararg] if header.vararg else [], _Parameter.VAR_POSITIONAL),
        (header.kwonlyargs, _Parameter.KEYWORD_ONLY),
    )
    parameters = [
        _Parameter(
            each.arg, kind, default=None if each.arg in callee.defaults else _Parameter.empty
        )
        for group, kind in groups
        for each in group
    ]
    try:
        given = inspect.Signature(parameters).bind(*args, **keywords).arguments
    except TypeError as cause:
        raise Refusal(f"{callee.definition.name}(): {cause}", "Check its parameters.") from None
    if header.vararg:
        given[header.vararg.arg] = Group(given.get(header.vararg.arg, ()))
    for name, default in callee.defaults.items():
        if name not in given:
            given[name] = default if callee.outer else frame.unit.value_of(default)
    return {each.name: given[each.name] for each in parameters}


def as_function(
    frame: Frame, parameters: Sequence[ir.Var], is_for_c: bool = False
) -> tuple[ir.Function, Value | None]:
    """Compile the body as a function. The value's leaves are the function's results."""
    model = run_body(frame)
    if model and is_for_c:
        for position, (value, gap, node) in enumerate(frame.returns):
            with frame.builder.into(gap), frame.at(node):
                frame.returns[position] = mixed.in_one_type(frame.builder, value, model), gap, node
        model = join([value for value, _, _ in frame.returns], "result", promotes=False)
    for value, gap, node in frame.returns:
        with frame.builder.into(gap), frame.at(node):
            frame.builder.emit(ir.Return(tuple(conform(frame.builder, value, model or NONE))))
    result = model and with_own_variables(model, "result")
    results = tuple(leaf for leaf in leaves_of(result or NONE) if isinstance(leaf, ir.Var))
    return ir.Function(
        frame.definition.name, tuple(parameters), results, frame.builder.body
    ), result


def expand(frame: Frame, callee: Callee, arguments: dict[str, Value]) -> Value:
    builder, end = frame.builder, ir.Label()
    inner = type(frame)(frame.unit, builder, callee.definition, callee.declared, callee.outer)
    with builder.into([]) as body:
        enter(inner, arguments, are_own=False)
        result = run_body(inner)
    builder.emit(ir.Block(body, end))
    if result is None:
        raise Unreachable
    for value, gap, node in inner.returns:
        with builder.into(gap), inner.at(node):
            move(builder, value, result)
            builder.emit(ir.Exit(end))
    return result


def _is_numeric(value: Value) -> bool:
    return all(
        isinstance(v, Number | UnionNumber | CompileTimeObject) and not is_oversized(v)
        for v in within(value)
    )


def _call_outlined(frame: Frame, callee: Callee, arguments: dict[str, Value]) -> Value | None:
    """None if the function has to be expanded in place."""
    if callee.outer or frame.unit.recursions or not all(map(_is_numeric, arguments.values())):
        return None
    given = Group(tuple(arguments.values()))
    types = map_leaves(given, lambda name, leaf: ir.Const(None, leaf.type))
    key = callee.definition, callee.declared, types
    made = next((each for known, each in frame.unit.outlined if known == key), False)
    if made is False:
        made = _outline(frame, callee, arguments)
        frame.unit.outlined.append((key, made))
    if not isinstance(made, tuple):
        return None
    function, model = made
    result = with_own_variables(model, function.name)
    targets = tuple(leaf for leaf in leaves_of(result) if isinstance(leaf, ir.Var))
    frame.builder.emit(ir.Call(targets, function, tuple(leaves_of(given))))
    return result


def _outline(
    frame: Frame, callee: Callee, arguments: dict[str, Value]
) -> tuple[ir.Function, Value] | None:
    inner = type(frame)(
        frame.unit,
        Builder(frame.builder.has_addresses, frame.builder.has_numpy),
        callee.definition,
        callee.declared,
    )
    taken = {name: with_own_variables(value, name) for name, value in arguments.items()}
    parameters = [v for value in taken.values() for v in leaves_of(value) if isinstance(v, ir.Var)]
    enter(inner, taken, are_own=True)
    function, result = as_function(inner, parameters)
    for statement in ir.walk(function.body):
        parts = ir.parts_of(*ir.expressions_of(statement), *ir.targets_of(statement))
        if isinstance(statement, ir.Barrier | ir.Recurse) or getattr(
            statement, "is_parallel", False
        ):
            return None
        if any(isinstance(p.type, ir.Pointer) or getattr(p, "is_fixed", False) for p in parts):
            return None
    return (function, result) if result and _is_numeric(result) else None
