"""Arrays in a list whose length is not fixed. As in Python, the list refers to them.

An item of such a list is a counted reference to a block of words that describe one array. Both
those blocks and the list's own are holders: see `ir.Allocate`.
"""

from __future__ import annotations

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arrays
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.conversions import cast, nonzero
from keepwarm.kernel._front.values import DynamicList, View, describe
from keepwarm.kernel._logic import integer, item, load, plus, test
from keepwarm.kernel._types import INT, INT64, Array, Scalar

# The words of a description, after the holder's count. extension.h reads them too.
_OWNER, _ITSELF, _DATA, _WRITABLE, _ORIGIN, _SHAPE = range(1, 7)


def _require_possible(builder: Builder) -> None:
    """References are counted without a lock, so threads cannot share them."""
    if builder.is_parallel or not builder.has_numpy:
        raise Refusal(
            "a list of arrays must have a fixed length in a prange, in recursion, on OpenCL "
            "and in C that stands alone",
            "Make an array with np.empty, and fill its rows.",
        )


def _vector(data: ir.Expr, length: ir.Expr, owner: ir.Expr) -> View:
    return View(data, (length,), (ir.ONE,), False, ir.TRUE, arrays.NO_ORIGIN, owner)


def _holder(builder: Builder, words: ir.Expr, references: ir.Expr) -> tuple[ir.Var, ir.Var]:
    _require_possible(builder)
    data, owner = ir.Var("words", ir.Pointer(INT64)), ir.Var("words_owner", ir.Owner())
    builder.emit(ir.Allocate(data, owner, words, zeroed=True, is_holder=True))
    builder.check(test("is_held", owner), MemoryError, "cannot allocate memory for a list")
    builder.emit(ir.Store(data, None, cast(references, INT64)))
    return data, owner


def new_items(builder: Builder, count: ir.Expr) -> View:
    length = builder.as_length(count)
    data, owner = _holder(builder, plus(length, ir.ONE), length)
    return _vector(item(data, ir.ONE), length, owner)


def list_of(builder: Builder, array: View) -> DynamicList:
    """A list of just this array, to copy into others."""
    kind, view = Array(array.element, len(array.shape), "any"), arrays.with_byte_strides(array)
    if not isinstance(view.element, Scalar) or not ir.pointer_type(view.data).aligned:
        raise Refusal(
            f"a list whose length is not fixed cannot hold {describe(view)}",
            "Append an aligned array of numbers, such as a copy of one field.",
        )
    layout = (view.writable, view.origin, *view.shape, *view.strides)
    data, owner = _holder(builder, integer(_WRITABLE + len(layout)), ir.ONE)
    words = view.owner, ir.Op("cast", (owner,), INT64), arrays.address(view)
    for place, word in enumerate((*words, *(cast(each, INT64) for each in layout)), _OWNER):
        builder.emit(ir.Store(item(data, integer(place)), None, word))
    return DynamicList(_vector(item(data, integer(_ITSELF)), ir.ONE, owner), ir.ONE, kind)


def _reference_at(pointer: ir.Expr) -> ir.Expr:
    return ir.Op("cast", (load(pointer),), ir.Owner())


def copy_items(builder: Builder, source: View, data: ir.Expr) -> None:
    turn = ir.Var("k", INT)
    step = ir.Store(item(data, turn), None, _reference_at(arrays.view_of_row(source, turn).data))
    builder.emit(ir.For(turn, ir.ZERO, source.shape[0], 1, [step], ir.Label()))


def array_at(builder: Builder, slot: ir.Expr, kind: Array) -> View:
    """The array that an item of a list refers to."""
    _require_possible(builder)
    start = ir.Op("memory_of", (load(slot),), INT64)
    words = builder.variable(ir.Op("cast", (start,), ir.Pointer(INT64)), "words")

    def word(place: int) -> ir.Expr:
        return cast(load(item(words, integer(place))), INT)

    axes = range(_SHAPE, _SHAPE + kind.ndim)
    address = load(item(words, integer(_DATA)))
    return View(
        builder.variable(ir.Op("cast", (address,), ir.Pointer(kind.element)), "listed"),
        tuple(builder.as_length(word(place)) for place in axes),
        tuple(builder.variable(word(place + kind.ndim), "stride") for place in axes),
        True,
        builder.variable(nonzero(word(_WRITABLE)), "writable"),
        builder.variable(word(_ORIGIN), "origin"),
        builder.variable(_reference_at(item(words, integer(_OWNER))), "listed_owner"),
    )
