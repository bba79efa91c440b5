"""What a Python expression stands for while it is compiled.

A number is an IR expression. Everything else is taken apart into numbers, its leaves, or is known
whole at compile time.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._types import Array, Element, Scalar, Struct


@dataclass(frozen=True)
class View:
    """An array, or with no axes and a struct for its element, a record in an array."""

    data: ir.Expr
    shape: tuple[ir.Expr, ...]
    strides: tuple[ir.Expr, ...]
    has_byte_strides: bool
    writable: ir.Expr
    origin: ir.Expr
    """Which of the call's arrays it looks into, or -1."""
    owner: ir.Expr = ir.NO_OWNER

    @property
    def element(self) -> Element:
        return ir.pointer_type(self.data).element


@dataclass(frozen=True)
class UnionNumber:
    """A number whose type depends on the path taken, as after `s = 0` and a loop of `s += x[i]`."""

    tag: ir.Expr
    """Which of the kinds it has."""
    kinds: tuple[Scalar, ...]
    promoted: ir.Expr
    """The number, cast to the promotion of the kinds. Most arithmetic needs no more."""
    apart: tuple[ir.Expr | None, ...]
    """For each kind that the cast may change, the number itself."""
    cause: str = field(default="", compare=False)
    """For errors: the lines that gave it different types."""


@dataclass(frozen=True)
class Group:
    """A tuple, or a list that is only read."""

    members: tuple[Value, ...]
    names: tuple[str, ...] = ()
    is_list: bool = False

    @property
    def labels(self) -> Sequence[object]:
        """For the names of its members' variables."""
        return self.names or range(len(self.members))


@dataclass(frozen=True)
class DynamicList:
    """A list of numbers, or of arrays, whose length is known only at run time."""

    items: View | None
    """None while no element has shown its type."""
    capacity: ir.Expr = ir.ZERO
    kind: Scalar | Array | None = None


@dataclass(frozen=True)
class Generator:
    """A `numpy.random.Generator`: its `bitgen_t`, and the address of the object."""

    state: ir.Expr
    handle: ir.Expr


class Length(str):
    """The name of a leaf that is the length of an axis."""


def variable_for(label: str, kind: ir.Type) -> ir.Var:
    return ir.Var(str(label), kind, is_length=isinstance(label, Length))


@dataclass(frozen=True, eq=False)
class CompileTimeObject:
    """A Python object that exists at compile time: a module, a function, a string, None."""

    value: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, CompileTimeObject):
            return False
        is_text = type(self.value) is str and type(other.value) is str
        return bool(self.value == other.value) if is_text else self.value is other.value


@dataclass(frozen=True)
class Closure:
    """A lambda or a def within a kernel."""

    node: ast.FunctionDef | ast.Lambda
    frame: Any
    """The `Frame` in which it was defined."""
    defaults: tuple[tuple[str, Value], ...]


@dataclass(frozen=True)
class Range:
    start: ir.Expr
    stop: ir.Expr
    step: ir.Expr
    is_parallel: bool = False


class Iteration(NamedTuple):
    """What enumerate, zip and reversed give."""

    length: ir.Expr
    item: Callable[[ir.Expr], Value]


class Fold(NamedTuple):
    """A reduction, such as "sum", of an array's elements."""

    name: str
    result: Scalar
    axis: Value
    keepdims: Value


@dataclass(frozen=True)
class FusedArray:
    """An array in a fused function, all of which runs once for each element."""

    element: ir.Expr
    arrays: frozenset[ir.Var]
    """The elements of the arguments whose shapes broadcast to this array's."""
    fold: Fold | None = None


@dataclass(frozen=True, eq=False)
class ArrayExpression:
    """An array expression in a kernel. It gets its loop where it is stored or reduced."""

    element: ir.Expr
    steps: list[ir.Stmt]
    """They work out the element, given one from each source."""
    sources: dict[ir.Var, View]
    """A variable gets an element of its view, or if it is a pointer, the element's address."""
    shape: tuple[ir.Expr, ...]
    gathered: tuple[View, ...] = ()
    """The arrays that it reads at places which are worked out."""


Number = ir.Const | ir.Var | ir.Op | ir.Load
Value = (
    Number
    | UnionNumber
    | View
    | FusedArray
    | ArrayExpression
    | Group
    | DynamicList
    | Generator
    | CompileTimeObject
    | Closure
    | Range
    | Iteration
)
NONE = CompileTimeObject(None)


def map_leaves(value: Value, change: Callable[[str, ir.Expr], ir.Expr], name: str = "") -> Value:
    """Replace each leaf. `change` is also told a name for it, made from the value's."""
    match value:
        case Group(members):
            pairs = zip(value.labels, members, strict=True)
            mapped = (map_leaves(member, change, f"{name}_{label}") for label, member in pairs)
            return replace(value, members=tuple(mapped))
        case View():
            return View(
                change(name, value.data),
                tuple(
                    change(Length(f"{name}_shape{k}"), each) for k, each in enumerate(value.shape)
                ),
                tuple(change(f"{name}_stride{k}", each) for k, each in enumerate(value.strides)),
                value.has_byte_strides,
                change(f"{name}_writable", value.writable),
                change(f"{name}_origin", value.origin),
                change(f"{name}_owner", value.owner),
            )
        case Range(start, stop, step):
            start, stop = change(f"{name}_start", start), change(f"{name}_stop", stop)
            return Range(start, stop, change(f"{name}_step", step), value.is_parallel)
        case DynamicList(View() as items):
            mapped_items = map_leaves(items, change, name)
            assert isinstance(mapped_items, View)
            return DynamicList(mapped_items, change(f"{name}_room", value.capacity), value.kind)
        case Generator(state, handle):
            return Generator(change(name, state), change(f"{name}_object", handle))
        case UnionNumber():
            tag, promoted = change(f"{name}_type", value.tag), change(name, value.promoted)
            apart = tuple(each and change(name, each) for each in value.apart)
            return replace(value, tag=tag, promoted=promoted, apart=apart)
        case FusedArray(element):
            return replace(value, element=change(name, element))
        case ArrayExpression(sources=sources):
            changed: dict[ir.Expr, ir.Expr] = {}

            def once(label: str, leaf: ir.Expr) -> ir.Expr:
                if leaf not in changed:
                    changed[leaf] = change(type(label)(f"{name}_{len(changed)}"), leaf)
                return changed[leaf]

            def moved(view: View) -> Any:
                return map_leaves(view, once)

            return replace(
                value,
                sources={each: moved(view) for each, view in sources.items()},
                shape=tuple(once(Length(), each) for each in value.shape),
                gathered=tuple(map(moved, value.gathered)),
            )
        case CompileTimeObject() | Closure() | Iteration() | DynamicList():
            return value
    return change(name, value)


def leaves_of(value: Value) -> list[ir.Expr]:
    found: list[ir.Expr] = []

    def collect(_: str, leaf: ir.Expr) -> ir.Expr:
        found.append(leaf)
        return leaf

    map_leaves(value, collect)
    return found


def within(value: Value) -> Iterator[Value]:
    """The value, or the members of its tuples at any depth."""
    if isinstance(value, Group):
        for member in value.members:
            yield from within(member)
    else:
        yield value


def lists_arrays(value: Value) -> bool:
    return isinstance(value, DynamicList) and isinstance(value.kind, Array)


def is_stable(leaf: ir.Expr) -> bool:
    """Whether it means the same anywhere in the kernel, and so needs no variable of its own."""
    return not ir.reads_memory(leaf) and all(each.is_fixed for each in ir.variables_in(leaf))


def describe(value: Value) -> str:
    match value:
        case View(shape=()) if isinstance(value.element, Struct):
            return "a record"
        case View():
            return f"a {len(value.shape)}-d array of {value.element}"
        case FusedArray(fold=Fold() as fold):
            return f"the {fold.name} of an array"
        case ArrayExpression(element, shape=shape):
            return f"a {len(shape)}-d array of {ir.scalar_type(element).numpy}"
        case FusedArray(element):
            return f"an array of {ir.scalar_type(element).numpy}"
        case Group(members):
            return f"a {'list' if value.is_list else 'tuple'} of {len(members)}"
        case CompileTimeObject(None):
            return "None"
        case CompileTimeObject(known):
            name = getattr(known, "__name__", None)
            return name if isinstance(name, str) else f"a {type(known).__name__}"
        case UnionNumber(kinds=kinds):
            return " or ".join(describe(ir.Const(0, kind)) for kind in kinds)
        case DynamicList(kind=Array(element, rank)):
            return f"a list of {rank}-d arrays of {element}"
        case DynamicList(kind=kind):
            return f"a list of {kind}" if kind else "an empty list"
        case Generator():
            return "a random generator"
        case Closure():
            return "a function"
        case Range() | Iteration():
            return "an iterator"
    return f"{'an' if str(value.type).startswith('i') else 'a'} {value.type}"


def number(value: Value) -> ir.Expr:
    if isinstance(value, Number):
        return value
    if isinstance(value, UnionNumber):
        raise needs_one_type(value)
    advice = "Use an int, a float or a bool here."
    if isinstance(value, View | ArrayExpression):
        advice = "This works on one element at a time: use NumPy's function, or index the array."
    raise Refusal(f"this needs a number, and has {describe(value)}", advice)


def needs_one_type(value: UnionNumber) -> Refusal:
    cause = value.cause or f"this is {describe(value)}"
    return Refusal(
        f"the type of the result depends on the path: {cause}",
        "Give the number one type, for example with float() or np.float32().",
    )
