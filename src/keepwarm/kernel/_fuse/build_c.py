"""Compiles a fused function to an extension module. Only a miss imports this."""

from __future__ import annotations

from pathlib import Path

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._c.build import extension
from keepwarm.kernel._c.facts import KernelMetadata
from keepwarm.kernel._c.wrapper import object_at, unbox_number
from keepwarm.kernel._emit.c99 import Hosted
from keepwarm.kernel._emit.expressions import ExpressionWriter
from keepwarm.kernel._emit.functions import define
from keepwarm.kernel._emit.text import braced
from keepwarm.kernel._front.program import shallow
from keepwarm.kernel._fuse.lowering import Lowering, combination, finished
from keepwarm.kernel._fuse.recipe import Pass, Reduction
from keepwarm.kernel._fuse.strips import Strip, strip_of
from keepwarm.kernel._logic import item, load, pointer_for
from keepwarm.kernel._reach import Request
from keepwarm.kernel._types import FLOAT16, INT, Scalar

# In copies of one element. Below about this much work, waking a thread saves nothing.
_WORTH_THREADS = 400_000
# With vector maths, the processor fetches the next block in the time that this one takes.
_SHORT_BLOCK = "64"
_SERIES_LIMITS = {"sin": 2.0**23, "cos": 2.0**23, "exp": 707.0}


def build(request: Request) -> tuple[bytes, KernelMetadata]:
    lowering, dialect = Lowering(request, "c"), Hosted()
    recipe = lowering.recipe
    passes = list(recipe.passes)
    has_reductions = any(each.reduction for each in passes)
    can_join = not has_reductions and all(each.arrays for each in passes)
    if len(passes) > 1 and can_join:  # For the usual call, in which all shapes are one.
        passes.append(
            Pass(tuple(range(len(recipe.arrays))), tuple(range(len(recipe.results))), None)
        )
    dialect.definitions += _read("strip.h"), _read("series.h")
    with shallow(request):
        writer = _PassWriter(dialect, lowering, request.options.is_exact)
        rows = braced(f"{writer.add(*each)}," for each in enumerate(passes))
    dialect.definitions.append(f"const kw_pass kw_passes[] = {rows};")
    reduction = passes[0].reduction
    is_plain = not reduction or (reduction.axis is None and reduction.keepdims is False)
    is_whole = can_join or (len(passes) == 1 and is_plain)
    held = len(request.reach.arrays)
    settings = {
        "KW_ARGUMENTS": len(request.signature),
        "KW_HELD": held,
        "KW_ARRAYS": len(recipe.arrays),
        "KW_RESULTS": len(recipe.results),
        "KW_IS_TUPLE": int(recipe.is_tuple),
        "KW_HAS_REDUCTIONS": int(has_reductions),
        "KW_TAKES_ANY_SHAPES": int(len(passes) == 1 and not recipe.updates),
        "KW_WHOLE_PASS": len(passes) - 1 if is_whole else -1,
    }
    members = "".join(
        f"{dialect.declaration(each.type, f'number{k}')}; "
        for k, each in enumerate(lowering.numbers)
    )
    shared = "".join(f"#define {name} {value}\n" for name, value in settings.items())
    shared += f"typedef struct {{ {members}char end; }} kw_numbers;\n{_read('passes.h')}"
    call = "\n".join([_gather(dialect, lowering, held), _read("sweep.h"), _read("call.h")])
    binary = extension(dialect, shared, call, is_parallel=True)
    return binary, KernelMetadata(list(dialect.messages), [recipe], [])


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _c_function(header: str, lines: list[str]) -> str:
    return f"static {header}\n{braced(lines)}\n"


def _gather(dialect: Hosted, lowering: Lowering, held: int) -> str:
    lines = [
        f"arrays[{k}] = (PyArrayObject *){object_at(each.path, held)};"
        for k, each in enumerate(lowering.recipe.arrays)
    ]
    for k, (path, kind) in enumerate(lowering.recipe.numbers):
        number = unbox_number(dialect, kind, f"number{k}", object_at(path, held), lines)
        lines.append(f"numbers->number{k} = {number};")
    parameters = "PyObject *context, PyObject *const *args, PyArrayObject **arrays"
    return _c_function(f"void kw_gather({parameters}, kw_numbers *numbers)", lines)


class _PassWriter:
    def __init__(self, dialect: Hosted, lowering: Lowering, is_exact: bool) -> None:
        self.dialect = dialect
        self.lowering = lowering
        self.is_exact = is_exact

    def add(self, number: int, sweep: Pass) -> str:
        """Define its functions, and give its row of `kw_passes`."""
        element, recipe = self.lowering.element(sweep), self.lowering.recipe
        strip = strip_of(element, self.lowering.numbers, self.is_exact)
        kinds = [ir.scalar_type(each) for each in (*element.inputs, *element.outputs)]
        self._define_strip(f"kw_strip{number}", strip, len(kinds))
        row = [f"kw_strip{number}", str(len(element.inputs)), str(len(element.outputs))]
        row += [f"{{{', '.join(str(kind.dtype.num) for kind in kinds)}}}"]
        row += [f"{{{', '.join(str(kind.size) for kind in kinds)}}}"]
        row += [str(_WORTH_THREADS // strip.cost), _SHORT_BLOCK if strip.vectors else "KW_BLOCK"]
        if sweep.reduction:
            result = recipe.results[sweep.results[0]]
            row += [*self._define_reduction(number, sweep.reduction, result), str(result.dtype.num)]
        return f"{{{', '.join(row)}}}"

    def _define_vector(self, call: ir.Op) -> str:
        kind = ir.scalar_type(call)
        function = call.name + "f" * (kind.size == 4)
        name, real = f"kw_vector_{function}", self.dialect.scalar(kind)
        macro = "KW_SINE" if call.name in ("sin", "cos") else f"KW_VECTOR{len(call.operands)}"
        definition = f"{macro}({name}, {function}, {real})"
        if function in _SERIES_LIMITS:
            definition = f"KW_SERIES({name}, {function}, {_SERIES_LIMITS[function]}, {macro})"
        if definition not in self.dialect.definitions:
            self.dialect.definitions.append(definition)
        return name

    def _define_strip(self, name: str, strip: Strip, operands: int) -> None:
        dialect = self.dialect
        for function, call in strip.vectors.items():
            dialect.names.fix(function, self._define_vector(call))
            dialect.defined.add(function)
        lines, arguments = [], ["count", *(f"(void *)data[{k}]" for k in range(operands))]
        for k, buffer in enumerate(strip.buffers):
            lines.append(f"KW_BUFFER({dialect.pointee(ir.pointer_type(buffer))}, buffer{k});")
            arguments.append(f"buffer{k}")
        arguments += (f"numbers->number{k}" for k in range(len(self.lowering.numbers)))
        arguments += ["report"] * dialect.needs_report(strip.function)
        lines.append(f"return {define(dialect, strip.function)}({', '.join(arguments)});")
        parameters = "int64_t count, char *const *data, const kw_numbers *numbers, kw_error *report"
        dialect.definitions.append(_c_function(f"int {name}({parameters})", lines))

    def _define_reduction(self, number: int, reduction: Reduction, result: Scalar) -> list[str]:
        dialect, (identity, function) = self.dialect, combination(reduction)
        assert reduction.total != FLOAT16
        start = ExpressionWriter(dialect, str).text(identity)
        combine, stored = define(dialect, function, is_called=True), dialect.stored(reduction.total)
        dialect.definitions.append(f"KW_FOLD(kw_fold{number}, {stored}, {start}, {combine})")
        count, terms, index = (ir.Var(name, INT) for name in ("count", "terms", "k"))
        totals, results = pointer_for("totals", reduction.total), pointer_for("results", result)
        value = finished(reduction, load(item(totals, index)), terms, result)
        loop = ir.For(
            index, ir.ZERO, count, 1, [ir.Store(item(results, index), None, value)], ir.Label()
        )
        finish = define(dialect, ir.Function("finish", (count, terms, totals, results), (), [loop]))
        header = (
            f"void kw_finish{number}(int64_t count, int64_t terms, void *totals, void *results)"
        )
        dialect.definitions.append(
            _c_function(header, [f"{finish}(count, terms, totals, results);"])
        )
        return [f"kw_fold{number}", f"kw_finish{number}"]
