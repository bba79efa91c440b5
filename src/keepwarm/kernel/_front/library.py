"""The functions that the compiler knows by themselves: built-ins, casts and array makers."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel import opencl
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arithmetic, arrays, elementwise, iteration, maths, members, mixed
from keepwarm.kernel._front.conversions import (
    as_index,
    cast,
    coerce,
    constant,
    convert,
    named_type,
    promote,
    truth,
)
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.values import (
    NONE,
    Each,
    Group,
    Known,
    Range,
    Value,
    View,
    describe,
    is_stable,
    number,
)
from keepwarm.kernel._logic import all_of, any_of, integer, select, times
from keepwarm.kernel._prange import prange
from keepwarm.kernel._reach import is_kernel
from keepwarm.kernel._types import COMPLEX, FLOAT, INT, INT64, scalar_of

Handler = Callable[..., Value]
"""Takes the frame, and then the call's own arguments."""

_AT_COMPILE_TIME = (np.iinfo, np.finfo, np.dtype)
_WHOLE_ARRAYS = "Write it as a loop over the elements."
_ON_ARRAYS = {id(each) for each in (abs, pow, np.where, np.real, np.imag, np.round, np.angle)}
_ON_ELEMENTS = {id(each) for each in (int, bool, float, complex, round, divmod, min, max)}


def has(live: object) -> bool:
    return _handler(live) is not None


def takes_expressions(live: object) -> bool:
    """Whether it can be given an array expression that has no loop yet."""
    return _is_elementwise(live) or id(live) in elementwise.HANDLERS


def _is_elementwise(live: object) -> bool:
    is_cast = isinstance(live, type) and issubclass(live, np.generic)
    return is_cast or isinstance(live, np.ufunc) or id(live) in _ON_ARRAYS


def refuse_if_unknown(live: object, is_fused: bool) -> None:
    module = str(getattr(live, "__module__", "")).partition(".")[0]
    is_users = isinstance(live, FunctionType | MethodType) and module not in ("numpy", "random")
    if has(live) or is_users or is_kernel(live):
        return
    advice = "Call it outside the kernel and pass the result in, or write it as a plain function."
    if is_fused:
        advice = "Call it before, and pass the result in. Or write it with operators and ufuncs."
    elif module == "numpy" or isinstance(live, np.ufunc):
        advice = f"{_WHOLE_ARRAYS} Or call it outside the kernel, and pass the result in."
    raise Refusal(f"a kernel cannot call {describe(Known(live))}", advice)


def call(frame: Frame, live: Any, args: list[Value], keywords: dict[str, Value]) -> Value:
    handler = _handler(live)
    assert handler
    is_numeric = id(live) in _NUMERIC
    first = frame.builder if is_numeric else frame
    try:
        inspect.signature(handler).bind(first, *args, **keywords)
    except TypeError as cause:
        name = describe(Known(live))
        raise Refusal(f"{name}() in a kernel: {cause}", "Use its plain form.") from None

    def apply(*given: Value) -> Value:
        return handler(first, *(map(number, given) if is_numeric else given), **keywords)

    if live in (pow, np.power) and elementwise.has_array(*args) and len(args) == 2:
        return elementwise.operate(frame, "pow", args[0], args[1], is_operator=live is pow)
    is_on_elements = frame.unit.is_fused and (is_numeric or id(live) in _ON_ELEMENTS)
    for_each_type = functools.partial(mixed.for_each_type, frame.builder, apply)
    if is_on_elements or _is_elementwise(live):
        return elementwise.apply(frame, for_each_type, *args)
    takes_numbers = is_numeric or (id(live) in _ON_ELEMENTS and live not in (min, max))
    return for_each_type(*args) if takes_numbers else apply(*args)


def _handler(live: Any) -> Handler | None:
    if isinstance(live, type) and issubclass(live, np.number | np.bool_):
        return None if live not in np.sctypeDict.values() else functools.partial(_numpy_cast, live)
    if isinstance(live, type) and issubclass(live, tuple) and hasattr(live, "_fields"):
        return functools.partial(_named_tuple, live)
    if any(live is each for each in _AT_COMPILE_TIME):
        return functools.partial(_at_compile_time, live)
    return _NUMERIC.get(id(live)) or _GENERAL.get(id(live)) or elementwise.HANDLERS.get(id(live))


def _at_compile_time(function: Any, frame: Frame, dtype: Value, /) -> Value:
    try:
        return Known(function(named_type(dtype).dtype))
    except ValueError as cause:
        raise Refusal(str(cause), "Use iinfo for integers and finfo for floats.") from None


def _named_tuple(kind: Any, frame: Frame, /, *args: Value, **keywords: Value) -> Value:
    defaults = {name: frame.unit.value_of(each) for name, each in kind._field_defaults.items()}
    given = defaults | dict(zip(kind._fields, args, strict=False)) | keywords
    if set(given) != set(kind._fields) or len(args) + len(keywords) > len(given):
        raise Refusal(f"{kind.__name__} takes {', '.join(kind._fields)}", "Give each once.")
    return Group(tuple(given[name] for name in kind._fields), kind._fields)


def _numpy_cast(kind: type, frame: Frame, value: Value = ir.ZERO, /) -> Value:
    return coerce(frame.builder, number(value), scalar_of(np.dtype(kind)))


def _float(frame: Frame, value: Value = ir.ZERO, /) -> Value:
    if isinstance(value, Known) and isinstance(value.value, str):
        try:
            return constant(float(value.value))
        except ValueError as cause:
            raise Refusal(str(cause), "Write the number itself.") from None
    return cast(number(value), FLOAT)


def _complex(frame: Frame, real: Value = ir.ZERO, imag: Value | None = None) -> Value:
    if imag is None:
        return cast(number(real), COMPLEX)
    return ir.Op("complex", (cast(number(real), FLOAT), cast(number(imag), FLOAT)), COMPLEX)


def _length(frame: Frame, value: Value, /) -> Value:
    match value:
        case View(shape=(length, *_)):
            return length
        case Group():
            return integer(len(value.members))
        case Range():
            return iteration.series_of(frame, value).length
    raise Refusal(f"{describe(value)} has no len()", "Only arrays and tuples have one.")


def _members(value: Value) -> tuple[Value, ...]:
    if not isinstance(value, Group) or not value.members:
        raise Refusal(f"this needs a tuple of numbers, and has {describe(value)}", _WHOLE_ARRAYS)
    return value.members


def _extreme(name: str) -> Handler:
    def choose(frame: Frame, first: Value, /, *rest: Value) -> Value:
        given = (first, *rest) if rest else _members(first)
        if len({k for each in given for k in mixed.kinds_of(each)}) > 1 and not frame.unit.is_fused:
            return functools.reduce(functools.partial(mixed.extreme, frame.builder, name), given)
        values = [number(value) for value in given]
        if frame.would_narrow(values):  # They give one of their operands, and convert none.
            values = [convert(frame.builder, value, INT64) for value in values]
        return maths.extreme(frame.builder, name, values)

    return choose


def _sum(frame: Frame, values: Value, /, start: Value = ir.ZERO) -> Value:
    add = functools.partial(elementwise.operate, frame, "add")
    return functools.reduce(add, _members(values), start)


def _divmod(frame: Frame, a: Value, b: Value, /) -> Value:
    operands = [frame.builder.share(number(each)) for each in (a, b)]
    return Group(tuple(arithmetic.apply(frame.builder, n, *operands) for n in ("floordiv", "mod")))


def _where(frame: Frame, condition: Value, a: Value, b: Value, /) -> Value:
    kind = promote(ir.scalar_type(number(each)) for each in (a, b)).numpy
    try:
        np.where(True, np.uint8(0), -1)
    except OverflowError:  # Some releases of NumPy refuse an int that others let wrap.
        return select(truth(condition), *(coerce(frame.builder, number(v), kind) for v in (a, b)))
    return select(truth(condition), *(cast(number(v), kind) for v in (a, b)))


def _shape(frame: Frame, shape: Value) -> list[ir.Expr]:
    lengths = shape.members if isinstance(shape, Group) else (shape,)
    return [as_index(frame.builder, length, "a length") for length in lengths]


def _make(frame: Frame, shape: Value, dtype: Value, order: Value, fill: Value | None) -> Value:
    if frame.unit.is_fused:
        raise Refusal("a fused function cannot make an array", "Make it outside, and pass it in.")
    if frame.unit.target != "c":
        raise Refusal("an OpenCL kernel cannot make an array", "Make it outside, and pass it in.")
    if order not in (Known("C"), Known("F")):
        raise Refusal("the order must be 'C' or 'F'", "Leave it out.")
    assert isinstance(order, Known)
    lengths, is_zero = _shape(frame, shape), fill == ir.ZERO
    fresh = arrays.allocate(frame.builder, lengths, named_type(dtype), order.value, zeroed=is_zero)
    if fill and not is_zero:
        arrays.fill(frame.builder, fresh, fill)
    return fresh


_C_ORDER = Known("C")


def _filled(fill: Value | None) -> Handler:
    return lambda frame, shape, dtype=NONE, order=_C_ORDER: _make(frame, shape, dtype, order, fill)


def _full(frame: Frame, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    dtype = Known(ir.scalar_type(mixed.as_element(fill_value)).dtype) if dtype == NONE else dtype
    return _make(frame, shape, dtype, _C_ORDER, fill_value)


def _like(frame: Frame, a: Value, fill_value: Value | None, dtype: Value = NONE) -> Value:
    if isinstance(a, Each):
        return elementwise.filled_like(frame, a, fill_value or ir.ZERO, dtype)
    if not isinstance(a, View):
        raise Refusal(f"this needs an array, and has {describe(a)}", "Use np.zeros(shape).")
    is_fortran = len(a.shape) > 1 and a.strides == arrays.dense_strides(a.shape, "F")
    dtype = Known(a.element.dtype) if dtype == NONE else dtype
    return _make(frame, Group(a.shape), dtype, Known("F" if is_fortran else "C"), fill_value)


def _filled_like(fill: Value | None) -> Handler:
    return lambda frame, a, dtype=NONE: _like(frame, a, fill, dtype)


def _require_launch(frame: Frame, name: str) -> None:
    if not frame.unit.is_launched:
        raise Refusal(
            f"{name} is only for a kernel that is launched",
            'Use target="opencl", and call kernel.launch(..., global_size=...).',
        )


def _work_item(name: str) -> Handler:
    def ask(frame: Frame, axis: Value = ir.ZERO) -> Value:
        _require_launch(frame, name)
        if frame.settled(number(axis)) not in [integer(k) for k in range(3)]:
            raise Refusal(f"the axis of {name} must be 0, 1 or 2", "Write it as a constant.")
        return ir.Op(name, (frame.settled(number(axis)),), INT)

    return ask


def _barrier(frame: Frame) -> Value:
    _require_launch(frame, "barrier")
    frame.builder.emit(ir.Barrier())
    return NONE


def _local_array(frame: Frame, shape: Value, dtype: Value = NONE) -> Value:
    _require_launch(frame, "local_array")
    lengths = [ir.rewrite(length, frame.settled) for length in _shape(frame, shape)]
    allowed = ("add", "sub", "mul", "floordiv", "cast", "local_size")
    parts = [part for part in ir.parts_of(*lengths) if isinstance(part, ir.Op)]
    if not all(map(is_stable, lengths)) or any(part.name not in allowed for part in parts):
        raise Refusal(
            "the shape of a local array must be known at the launch",
            "Build it from constants, local_size() and arguments.",
        )
    kind = ir.Pointer(named_type(dtype), space="local")
    frame.unit.admit(kind.element)
    data = frame.builder.variable(ir.Op("local_memory", (times(*lengths), *lengths), kind), "local")
    strides = arrays.dense_strides(lengths)
    return View(data, tuple(lengths), strides, False, ir.TRUE, arrays.NO_ORIGIN)


_HANDLERS: dict[Any, Handler] = {
    int: lambda frame, x=ir.ZERO, /: convert(frame.builder, number(x), INT),
    bool: lambda frame, x=ir.FALSE, /: truth(x),
    float: _float,
    complex: _complex,
    abs: lambda frame, x, /: arithmetic.apply(frame.builder, "abs", number(x)),
    round: lambda frame, x, /: maths.to_whole("rint")(frame.builder, number(x)),
    pow: lambda frame, a, b, /: arithmetic.apply(frame.builder, "pow", number(a), number(b)),
    divmod: _divmod,
    min: _extreme("min"),
    max: _extreme("max"),
    sum: _sum,
    any: lambda frame, values, /: any_of(*map(truth, _members(values))),
    all: lambda frame, values, /: all_of(*map(truth, _members(values))),
    len: _length,
    range: lambda frame, first, /, *rest: iteration.make_range(frame, first, *rest),
    prange: lambda frame, first, /, *rest: iteration.make_range(
        frame, first, *rest, is_parallel=True
    ),
    enumerate: iteration.enumerated,
    zip: iteration.zipped,
    reversed: iteration.backwards,
    np.real: lambda frame, val, /: members.part_of(number(val), "real"),
    np.imag: lambda frame, val, /: members.part_of(number(val), "imag"),
    np.where: _where,
    np.empty: _filled(None),
    np.zeros: _filled(ir.ZERO),
    np.ones: _filled(ir.ONE),
    np.full: _full,
    np.empty_like: _filled_like(None),
    np.zeros_like: _filled_like(ir.ZERO),
    np.ones_like: _filled_like(ir.ONE),
    np.full_like: _like,
    opencl.barrier: _barrier,
    opencl.local_array: _local_array,
}
_HANDLERS |= {getattr(opencl, name): _work_item(name) for name in ir.WORK_ITEM}
# By identity, as what a kernel calls need not be hashable.
_GENERAL = {id(function): handler for function, handler in _HANDLERS.items()}
_NUMERIC = {id(function): handler for function, handler in maths.FUNCTIONS.items()}
