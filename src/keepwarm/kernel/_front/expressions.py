"""Works out expressions."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import UnionType

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import (
    arithmetic,
    arrays,
    calls,
    comprehensions,
    elementwise,
    flat,
    lists,
    members,
    mixed,
)
from keepwarm.kernel._front.arrays import Selection
from keepwarm.kernel._front.builder import Unreachable
from keepwarm.kernel._front.conversions import as_index, cast, truth
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.operands import computed, in_order
from keepwarm.kernel._front.unsupported import refusal_of
from keepwarm.kernel._front.values import (
    NONE,
    ArrayExpression,
    CompileTimeObject,
    DynamicList,
    Group,
    Number,
    Range,
    UnionNumber,
    Value,
    View,
    describe,
    leaves_of,
    lists_arrays,
    map_leaves,
)
from keepwarm.kernel._logic import all_of, any_of, negation
from keepwarm.kernel._types import BOOL, INT, Scalar

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "div",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}
# The low bits of their results come from the low bits of their operands.
_MODULAR = ("add", "sub", "mul", "and", "or", "xor")
_GRIDS = tuple(map(CompileTimeObject, (np.mgrid, np.ogrid, np.r_, np.c_)))
_LONGEST_CHAIN = 32
_MOST_REPEATS = 64
Lazy = Callable[[], Value]


def evaluate(frame: Frame, node: ast.expr, modular: bool = False, defer: bool = False) -> Value:
    """`modular` says that only the low 64 bits of an int will be used.

    `defer` says that the caller can take an array expression that has no loop yet.
    """
    unit = frame.unit
    outer, unit.tested = unit.tested, frozenset()
    with frame.at(node):
        try:
            value = _value_of(frame, node, modular)
            value = elementwise.shaped_by(unit.tested, value)
        finally:
            unit.tested = outer
        unit.count_step()
        for leaf in leaves_of(value) if unit.target != "c" else ():
            unit.admit(leaf.type)
        return value if defer else computed(frame.builder, value)


def _value_of(frame: Frame, node: ast.expr, modular: bool) -> Value:
    match node:
        case ast.Constant(value):
            return frame.unit.value_of(value)
        case ast.Name(name):
            return frame.read(name)
        case ast.Tuple(items) | ast.List(items):
            return Group(tuple(evaluate_all(frame, items)), is_list=isinstance(node, ast.List))
        case ast.Attribute(owner, name):
            whole = evaluate(frame, owner, defer=True)
            return arrays.read(members.attribute(frame, whole, name))
        case ast.Subscript():
            return read(frame, subscript(frame, node))
        case ast.ListComp():
            return comprehensions.evaluate(frame, node)
        case ast.BinOp():
            return _binary(frame, node, modular)
        case ast.UnaryOp(ast.Not(), operand):
            return negation(condition(frame, operand))
        case ast.UnaryOp(op, operand):
            sign = functools.partial(
                arithmetic.apply, frame.builder, OPERATORS[type(op)], modular=modular
            )
            return elementwise.on_numbers(frame, sign, evaluate(frame, operand, defer=True))
        case ast.BoolOp(op, operands):
            steps = [functools.partial(evaluate, frame, each) for each in operands]
            return _short_circuit(frame, isinstance(op, ast.And), steps)
        case ast.Compare(left, ops, rights):
            return _chain(frame, lambda: evaluate(frame, left, defer=True), ops, rights)
        case ast.IfExp(test, body, orelse):
            arms = [functools.partial(evaluate, frame, each) for each in (body, orelse)]
            return choose(frame, condition(frame, test), *arms)
        case ast.NamedExpr(ast.Name(name), value):
            frame.bind(name, evaluate(frame, value), node.lineno)
            return frame.read(name)
        case ast.Call():
            return calls.call(frame, node)
        case ast.Lambda():
            return calls.closure(frame, node)
    raise refusal_of(node)


def evaluate_all(
    frame: Frame, nodes: Sequence[ast.expr], defer: bool = False, receiver: Value | None = None
) -> list[Value]:
    """In order, with what is starred spread out. A method's receiver comes first."""
    plain = [node.value if isinstance(node, ast.Starred) else node for node in nodes]
    steps: list[Lazy] = [lambda: receiver] if receiver else []
    for node in plain:
        if isinstance(node, ast.GeneratorExp):
            steps.append(functools.partial(comprehensions.evaluate, frame, node))
        else:
            steps.append(functools.partial(evaluate, frame, node, defer=defer))
    values = in_order(frame.builder, steps)
    spread = [values.pop(0)] if receiver else []
    for node, value in zip(nodes, values, strict=True):
        if not isinstance(node, ast.Starred):
            spread.append(value)
        elif isinstance(value, Group):
            spread += value.members
        else:
            raise Refusal("only a tuple can be spread with *", "Write the members out.")
    return spread


def condition(frame: Frame, node: ast.expr) -> ir.Expr:
    with frame.at(node):
        if isinstance(node, ast.BoolOp):
            steps = [functools.partial(condition, frame, each) for each in node.values]
            return truth(_short_circuit(frame, isinstance(node.op, ast.And), steps))
        return truth(elementwise.tested(frame, evaluate(frame, node)))


def read(frame: Frame, target: Value | arrays.Place | Selection) -> Value:
    if not isinstance(target, Selection):
        return arrays.read(target)
    from keepwarm.kernel._front import indexing

    return indexing.read(frame, target)


def subscript(
    frame: Frame, node: ast.Subscript, replaces: bool = False
) -> Value | arrays.Place | Selection:
    """`replaces` says that it is the target of a plain assignment."""
    keys = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    parts = [
        part or ast.Constant(None)
        for key in keys
        for part in ((key.lower, key.upper, key.step) if isinstance(key, ast.Slice) else (key,))
    ]
    if any(isinstance(part, ast.Starred) for part in parts):
        raise Refusal("an index cannot be spread with *", "Index with the tuple itself.")
    whole = node.value
    if isinstance(whole, ast.Attribute) and whole.attr == "flat" and len(keys) == 1:
        whole = whole.value
    owner, *values = evaluate_all(frame, [whole, *parts], defer=True)
    owner = computed(frame.builder, owner)
    is_flat = whole is not node.value and isinstance(owner, View) and bool(owner.shape)
    if whole is not node.value and not is_flat:
        owner = arrays.read(members.attribute(frame, owner, "flat"))
    is_grid = owner in _GRIDS
    given: list[Value | arrays.Slice] = []
    for key in keys:
        if not isinstance(key, ast.Slice):
            given.append(values.pop(0))
        elif is_grid:
            defaults: list[Value] = [ir.ZERO, NONE, ir.ONE]
            ends = [(values.pop(0), usual) for usual in defaults]
            given.append(Group(tuple(usual if end == NONE else end for end, usual in ends)))
        else:
            given.append(arrays.Slice(*(_slice_part(frame, values.pop(0)) for _ in range(3))))
    if is_flat and isinstance(owner, View):
        return flat.subscript(frame, owner, given[0])
    if replaces and isinstance(owner, Group):
        raise Refusal(
            f"a member of {describe(owner)} cannot be replaced here",
            "To fill an array in it, write [...] after the index.",
        )
    if isinstance(owner, DynamicList) and len(given) == 1:
        if isinstance(node.ctx, ast.Store):
            return lists.place(frame, node, owner, given[0])
        return lists.subscript(frame, owner, given[0])
    if not isinstance(owner, View) and not is_grid:
        return members.item(frame, owner, given)
    is_one_tuple = len(given) == 1 and not isinstance(node.slice, ast.Tuple) and not is_grid
    if is_one_tuple and isinstance(given[0], Group) and not given[0].is_list:
        given = list(given[0].members)
    if isinstance(owner, View) and not any(
        isinstance(key, View | ArrayExpression | Group | DynamicList) for key in given
    ):
        return arrays.subscript(frame.builder, owner, given)
    from keepwarm.kernel._front import indexing

    if isinstance(owner, View):
        return indexing.select_from(frame, owner, given)
    if isinstance(owner, CompileTimeObject) and (owner.value is np.r_ or owner.value is np.c_):
        are_slices = [isinstance(key, ast.Slice) for key in keys]
        return indexing.concatenation(frame, owner.value, given, are_slices)
    if not all(isinstance(key, ast.Slice) for key in keys):
        raise Refusal("a grid takes a slice for each axis", "Write it as in np.mgrid[0:n, 0:m].")
    return indexing.grid(frame, given, is_open=owner == CompileTimeObject(np.ogrid))


def _slice_part(frame: Frame, value: Value) -> ir.Expr | None:
    return None if value == NONE else as_index(frame.builder, value)


def _binary(frame: Frame, last: ast.BinOp, modular: bool) -> Value:
    """Goes along a + b + c in a loop, since a generated formula may have hundreds of terms."""
    node: ast.expr = last
    chain: list[tuple[ast.BinOp, str, bool]] = []
    while isinstance(node, ast.BinOp):
        name = OPERATORS[type(node.op)]
        chain.append((node, name, modular))
        is_masked = name in ("and", "mod") and _keeps_low_bits(frame, node, name)
        node, modular = node.left, is_masked or (modular and name in (*_MODULAR, "lshift"))
    value = evaluate(frame, node, modular, defer=True)
    for count, (link, name, is_modular) in enumerate(reversed(chain), 1):
        with frame.at(link):
            value = _extend(frame, value, name, link.right, is_modular)
            if count % _LONGEST_CHAIN == 0:
                value = elementwise.shared(frame, value)
    return value


def _extend(frame: Frame, left: Value, name: str, right: ast.expr, modular: bool) -> Value:
    operand = functools.partial(evaluate, frame, right, modular and name in _MODULAR, defer=True)
    steps: list[Lazy] = [lambda: left, operand]
    first, second = in_order(frame.builder, steps)
    return combine(frame, name, first, second, modular)


def _keeps_low_bits(frame: Frame, node: ast.BinOp, name: str) -> bool:
    """Whether it is `ints & mask` or `ints % 2**k`. Then overflow on the left does no harm."""
    if frame.unit.is_probing:
        return False
    operands = [each for each in ast.walk(node.right) if isinstance(each, ast.expr)]
    if not isinstance(node.left, ast.BinOp) or ast.NamedExpr in map(type, ast.walk(node)):
        return False
    if not all(isinstance(each, ast.Constant | ast.Name | ast.BinOp) for each in operands):
        return False
    with frame.builder.into([]), suppress(Unreachable), frame.unit.probing():
        right = evaluate(frame, node.right)
        mask = frame.settled(right) if isinstance(right, Number) else None
        if not isinstance(mask, ir.Const) or mask.type != INT or not 0 < mask.value < 2**63:
            return False
        if name == "and":
            return True
        is_power_of_two = mask.value & (mask.value - 1) == 0
        return is_power_of_two and getattr(evaluate(frame, node.left), "type", None) == INT
    return False


def combine(frame: Frame, name: str, left: Value, right: Value, modular: bool = False) -> Value:
    if name == "matmul" or elementwise.has_array(left, right):
        return elementwise.operate(frame, name, left, right)
    if isinstance(left, Group | DynamicList) or isinstance(right, Group | DynamicList):
        return _on_sequences(frame, name, left, right)
    match name, left, right:
        case "or", CompileTimeObject(type() | UnionType() as first), CompileTimeObject(
            type() | UnionType() | None as other
        ):
            return CompileTimeObject(first | other)
    second = frame.settled(right) if name == "pow" and isinstance(right, Number) else right
    operation = functools.partial(arithmetic.apply, frame.builder, name, modular=modular)
    return mixed.binary(frame.builder, operation, left, second)


def _on_sequences(frame: Frame, name: str, left: Value, right: Value) -> Value:
    if name == "add" and isinstance(left, Group) and isinstance(right, Group):
        return Group(left.members + right.members, is_list=left.is_list)
    are_lists = [isinstance(v, DynamicList) or getattr(v, "is_list", False) for v in (left, right)]
    if name == "add" and all(are_lists):
        return lists.joined(frame, left, right)
    items, count = (left, right) if isinstance(left, Group | DynamicList) else (right, left)
    if name == "mul" and any(are_lists):
        return lists.repeated(frame, items, count)
    count = frame.settled(count) if isinstance(count, Number) else count
    if (
        name == "mul"
        and isinstance(items, Group)
        and isinstance(count, ir.Const)
        and count.type in (INT, BOOL)
        and count.value <= _MOST_REPEATS
    ):
        return Group(items.members * count.value)
    raise Refusal("tuples and lists have no arithmetic but + and *", "Make an array with np.array.")


def choose(frame: Frame, test: ir.Expr, then: Lazy, otherwise: Lazy) -> Value:
    """One of two values, of which only the chosen one is worked out."""
    if isinstance(test, ir.Const):
        return then() if test.value else otherwise()
    builder, names = frame.builder, dict(frame.names)
    arms = []
    for arm in then, otherwise:
        value = None
        with builder.into([]) as steps, suppress(Unreachable):
            value = arm()
        arms.append(mixed.Arm(test, steps, value))
    if frame.names != names:
        raise Refusal("this := may or may not run", "Assign the name in a statement of its own.")
    return mixed.merged(builder, arms, promotes=frame.unit.is_fused)


def _short_circuit(frame: Frame, is_and: bool, steps: Sequence[Lazy]) -> Value:
    first = steps[0]()
    if len(steps) == 1:
        return first
    first = elementwise.tested(frame, first)
    is_bool = isinstance(first, Number) and ir.scalar_type(first).kind == "b"
    if isinstance(first, Number | UnionNumber) and not is_bool:
        first = elementwise.shared(frame, first)
    test, decided = truth(first), first
    if isinstance(first, Number) and is_bool:
        decided = ir.Const(not is_and, first.type)
    arms: list[Lazy] = [lambda: _short_circuit(frame, is_and, steps[1:]), lambda: decided]
    result = choose(frame, test, *(arms if is_and else reversed(arms)))

    def as_logic(name: str, leaf: ir.Expr) -> ir.Expr:
        match leaf:
            case ir.Op("select", (tested, then, otherwise), Scalar("b") as kind) if tested == test:
                if (otherwise if is_and else then) == ir.Const(not is_and, kind):
                    return cast(all_of(test, then) if is_and else any_of(test, otherwise), kind)
        return leaf

    return map_leaves(result, as_logic) if is_bool else result


def _chain(frame: Frame, first: Lazy, ops: list[ast.cmpop], rights: list[ast.expr]) -> Value:
    left, right = in_order(frame.builder, [first, lambda: evaluate(frame, rights[0], defer=True)])
    if len(ops) == 1:
        return _compare(frame, ops[0], left, right)
    right = elementwise.shared(frame, right)
    steps: list[Lazy] = [
        lambda: _compare(frame, ops[0], left, right),
        lambda: _chain(frame, lambda: right, ops[1:], rights[1:]),
    ]
    return _short_circuit(frame, True, steps)


def _compare(frame: Frame, op: ast.cmpop, left: Value, right: Value) -> Value:
    match op:
        case ast.Is() | ast.IsNot():
            if not isinstance(left, CompileTimeObject) and not isinstance(right, CompileTimeObject):
                raise Refusal("'is' works only with None or a function", "Compare with ==.")
            return ir.Const((left == right) == isinstance(op, ast.Is), BOOL)
        case ast.In() | ast.NotIn():
            found = _contains(
                frame, computed(frame.builder, right), elementwise.tested(frame, left)
            )
            return found if isinstance(op, ast.In) else negation(found)
        case ast.Eq() | ast.NotEq() if not elementwise.has_array(left, right) and not (
            isinstance(left, Number | UnionNumber) and isinstance(right, Number | UnionNumber)
        ):
            equal = _equal(frame, left, right)
            return equal if isinstance(op, ast.Eq) else negation(equal)
    relation = functools.partial(arithmetic.compare, frame.builder, OPERATORS[type(op)])
    return elementwise.on_pair(frame, relation, left, right)


def _equal(frame: Frame, left: Value, right: Value) -> ir.Expr:
    if isinstance(left, Group) and isinstance(right, Group):
        if len(left.members) != len(right.members) or left.is_list != right.is_list:
            return ir.FALSE
        return all_of(*map(functools.partial(_equal, frame), left.members, right.members))
    if isinstance(left, CompileTimeObject) and isinstance(right, CompileTimeObject):
        return ir.Const(bool(left.value == right.value), BOOL)
    if NONE in (left, right) and not elementwise.has_array(left, right):
        return ir.FALSE
    relation = functools.partial(arithmetic.compare, frame.builder, "eq")
    return truth(mixed.binary(frame.builder, relation, left, right))


def _contains(frame: Frame, container: Value, value: Value) -> ir.Expr:
    if isinstance(value, Number | UnionNumber):
        value = elementwise.shared(frame, value)
    if isinstance(container, CompileTimeObject) and isinstance(container.value, frozenset):
        container = frame.unit.value_of(tuple(sorted(container.value, key=repr)))
    if isinstance(container, DynamicList) and not lists_arrays(container):
        container = container.items or Group(())
    if isinstance(container, View):
        return truth(frame.apply(np.any, frame.apply(np.equal, container, value)))
    if isinstance(container, Group):
        return any_of(*(_equal(frame, value, member) for member in container.members))
    if isinstance(container, Range) and container.step == ir.ONE:
        index = as_index(frame.builder, value, "what is looked for in a range")
        above = arithmetic.compare(frame.builder, "ge", index, container.start)
        return all_of(above, arithmetic.compare(frame.builder, "lt", index, container.stop))
    raise Refusal(
        "'in' works with a tuple, a list of numbers, an array or a range", "Search with a loop."
    )
