"""Writes `kw_call`, which takes Python's arguments apart and puts the result together.

It trusts the types of the arguments: a call gets here only once they have been matched.
"""

from __future__ import annotations

from typing import Any

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._emit.c99 import Hosted
from keepwarm.kernel._emit.text import braced
from keepwarm.kernel._front.program import Input, Program
from keepwarm.kernel._front.values import (
    CompileTimeObject,
    DynamicList,
    Group,
    UnionNumber,
    Value,
    View,
)
from keepwarm.kernel._messages import AXIS_TOO_LONG
from keepwarm.kernel._results import FieldNames
from keepwarm.kernel._types import FLOAT16, LONGEST_AXIS, Array, Random, Scalar

_FIRST_CONSTANT = 2  # In the context, after the reporter and the pool.
# With fewer elements, handing over the GIL could cost far more than the loop.
_FEWEST_WITHOUT_GIL = 512

_UNBOX = {
    "b": "{} == Py_True",
    "i": "PyLong_AsLongLong({})",
    "f": "PyFloat_AS_DOUBLE({})",
    "c": "kw_complex_c128(PyComplex_RealAsDouble({0}), PyComplex_ImagAsDouble({0}))",
}
_BOX = {
    "b": "PyBool_FromLong({})",
    "i": "PyLong_FromLongLong({})",
    "f": "PyFloat_FromDouble({})",
    "c": "PyComplex_FromDoubles(creal({0}), cimag({0}))",
}


def object_at(path: tuple[int, ...], held: int) -> str:
    """An input of the call. The first `held` come from the context."""
    first, *inner = path
    source = f"args[{first - held}]"
    if first < held:
        source = f"PyTuple_GET_ITEM(context, {_FIRST_CONSTANT + first})"
    for index in inner:
        source = f"PyTuple_GET_ITEM({source}, {index})"
    return source


def unbox_number(dialect: Hosted, kind: Scalar, name: str, source: str, lines: list[str]) -> str:
    """Adds to `lines`, and gives the number."""
    if kind.python:
        lines.append(f"{dialect.scalar(kind)} {name} = {_UNBOX[kind.kind].format(source)};")
        return name
    lines += f"{dialect.stored(kind)} {name};", f"PyArray_ScalarAsCtype({source}, &{name});"
    return f"kw_from_half({name})" if kind == FLOAT16 else name


class Wrapper:
    def __init__(self, program: Program, function: ir.Function, dialect: Hosted, held: int) -> None:
        """`held` is the number of arrays that come from the context and not from the call."""
        self.program = program
        self.function = function
        self.dialect = dialect
        self.held = held
        self.constants: list[Any] = []
        """What the context must have after the held arrays."""
        self.returns_arrays = False
        self.is_parallel = ir.contains(function.body, ir.Launch)
        self._lines: list[str] = []
        self._results = {each: f"result{k}" for k, each in enumerate(function.results)}
        self._arrays = {
            k: each for k, each in enumerate(program.inputs) if isinstance(each.kind, Array)
        }

    def text(self, entry: str) -> str:
        lines, inputs = self._lines, self.program.inputs
        arguments = [text for k, each in enumerate(inputs) for text in self._unbox(k, each)]
        lines += ["if (PyErr_Occurred()) return NULL;", "kw_host host = {context};"]
        if self.is_parallel:
            lines.append("host.pool = PyLong_AsVoidPtr(PyTuple_GET_ITEM(context, KW_POOL));")
            lines.append(f"host.is_serial = {self._overlap()};")
        lines += (
            f"{self.dialect.declaration(v.type, name)} = 0;" for v, name in self._results.items()
        )
        arguments += [*(f"&{name}" for name in self._results.values()), "&error"]
        lines += [
            "kw_error error = {&host};",
            f"PyThreadState *saved = {self._releases_gil()} ? PyEval_SaveThread() : NULL;",
            f"int status = {entry}({', '.join(arguments)});",
            "if (saved) PyEval_RestoreThread(saved);",
            "if (host.raised[0]) PyErr_Restore(host.raised[0], host.raised[1], host.raised[2]);",
            "int64_t failure[] = {status, error.values[0], error.values[1]};",
            "PyObject *value = PyErr_Occurred() ? NULL",
            "    : status ? kw_tell(&host, 3, failure)",
            f"    : {self._box(self.program.result)};",
            *(
                f"kw_hold(&{name}, NULL);"
                for v, name in self._results.items()
                if v.type == ir.Owner()
            ),
            "return value;",
        ]
        parameters = "PyObject *context, PyObject *const *args, Py_ssize_t count"
        return f"static PyObject *kw_call({parameters})\n{braced(lines)}\n"

    def _unbox(self, number: int, given: Input) -> list[str]:
        name, source, kind = f"input{number}", object_at(given.path, self.held), given.kind
        if isinstance(kind, Array):
            return self._unbox_array(name, source, kind, len(given.parameters))
        if isinstance(kind, Random):
            self._lines.append(f"void *{name} = kw_bit_generator({source});")
            return [name, f"(int64_t){source}"]
        return [unbox_number(self.dialect, kind, name, source, self._lines)]

    def _unbox_array(self, name: str, source: str, kind: Array, count: int) -> list[str]:
        self._lines.append(f"PyArrayObject *{name} = (PyArrayObject *){source};")
        shape = [f"PyArray_DIM({name}, {axis})" for axis in range(kind.ndim)]
        self._lines += (
            f"if ({length} > {LONGEST_AXIS}) return PyErr_Format(PyExc_ValueError, "
            f'"{AXIS_TOO_LONG}");'
            for length in shape
        )
        unit = 1 if kind.has_byte_strides else kind.element.size
        strides = [f"PyArray_STRIDE({name}, {axis}) / {unit}" for axis in range(kind.ndim)]
        return [f"PyArray_DATA({name})", *shape, *strides][:count]

    def _overlap(self) -> str:
        """Whether an array that is written shares memory with another. Then turns go in order."""
        pointers = ir.written_pointers(self.function)
        written = {k for k, each in self._arrays.items() if each.parameters[0] in pointers}
        pairs = [(a, b) for a in self._arrays for b in self._arrays if a < b and {a, b} & written]
        tests = [f"kw_overlap(input{a}, input{b})" for a, b in pairs]
        tests += (f"kw_repeats(input{k})" for k in sorted(written))
        return " || ".join(tests) or "false"

    def _releases_gil(self) -> str:
        bodies = [each.body for each in (*ir.callees_of(self.function), self.function)]
        if not any(ir.contains(body, ir.For, ir.Loop, ir.Recurse, ir.External) for body in bodies):
            return "false"
        sizes = [
            " * ".join(f"PyArray_DIM(input{k}, {axis})" for axis in range(each.kind.ndim)) or "1"
            for k, each in self._arrays.items()
            if isinstance(each.kind, Array)
        ]
        is_unbounded = self.is_parallel or any(
            ir.contains(each, ir.Loop, ir.Recurse) for each in bodies
        )
        if is_unbounded or not sizes:
            return "true"
        return f"({' || '.join(f'{size} >= {_FEWEST_WITHOUT_GIL}' for size in sizes)})"

    def _constant(self, value: object) -> str:
        self.constants.append(value)
        return f"PyTuple_GET_ITEM(context, {_FIRST_CONSTANT + self.held + len(self.constants) - 1})"

    def _box(self, value: Value) -> str:
        match value:
            case CompileTimeObject(live):
                return f"Py_NewRef({self._constant(live)})"
            case Group(members):
                layout = "N" * len(members)
                layout = f"[{layout}]" if value.is_list else f"({layout})"
                parts = ", ".join([f'"{layout}"', *map(self._box, members)])
                built = f"Py_BuildValue({parts})"
                if not value.names:
                    return built
                maker = self._constant(FieldNames(value.names))
                return f'PyObject_CallMethod({maker}, "_make", "(N)", {built})'
            case View():
                return self._box_array(value)
            case DynamicList(None):
                return "PyList_New(0)"
            case DynamicList(View() as items, _, Scalar() as kind):
                return f"kw_box_list({self._box_array(items)}, {int(kind.python)})"
            case DynamicList(View() as items, _, Array() as kind):
                return self._box_arrays(items, kind)
            case UnionNumber(ir.Var() as tag, kinds, promoted, apart):
                pairs = zip(apart, kinds, strict=True)
                *firsts, last = (self._box_number(own or promoted, kind) for own, kind in pairs)
                tests = (
                    f"{self._results[tag]} == {k} ? {text} : " for k, text in enumerate(firsts)
                )
                return f"({''.join(tests)}{last})"
        assert isinstance(value, ir.Var)
        return self._box_number(value, ir.scalar_type(value))

    def _box_number(self, result: ir.Expr, kind: Scalar) -> str:
        assert isinstance(result, ir.Var)
        name = self._results[result]
        if kind.python:
            return _BOX[kind.kind].format(name)
        stored = f"kw_to_half({name})" if kind == FLOAT16 else name
        return f"kw_box({self._constant(kind.dtype)}, &({self.dialect.stored(kind)}){{{stored}}})"

    def _box_arrays(self, items: View, kind: Array) -> str:
        self.returns_arrays = True
        name: dict[Any, str] = self._results
        origins = range(-1, len(self.program.inputs))
        inputs = ", ".join(f"input{k}" if k in self._arrays else "NULL" for k in origins)
        return (
            f"kw_box_arrays({self._constant(kind.element.dtype)}, {kind.ndim}, {name[items.data]}, "
            f"{name[items.shape[0]]}, (PyArrayObject *[]){{{inputs}}})"
        )

    def _box_array(self, view: View) -> str:
        self.returns_arrays = True
        name: dict[Any, str] = self._results
        unit = 1 if view.has_byte_strides else view.element.size
        shape = ", ".join([*(name[each] for each in view.shape), "0"])
        strides = ", ".join([*(f"{name[each]} * {unit}" for each in view.strides), "0"])
        origin = "".join(f"{name[view.origin]} == {k} ? input{k} : " for k in self._arrays) + "NULL"
        return (
            f"kw_box_array({self._constant(view.element.dtype)}, {name[view.data]}, "
            f"{len(view.shape)}, (npy_intp[]){{{shape}}}, (npy_intp[]){{{strides}}}, "
            f"{name[view.writable]}, {origin}, {name[view.owner]})"
        )
