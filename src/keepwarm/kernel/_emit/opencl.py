"""OpenCL C. Each function that the host starts gets a thin `__kernel` around it."""

from __future__ import annotations

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._emit.functions import FunctionWriter, StatementDialect, define
from keepwarm.kernel._emit.names import legal
from keepwarm.kernel._emit.text import braced, comment, signature
from keepwarm.kernel._types import Scalar

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}
_LEAST_PARAMETER_BYTES = 1024  # That the specification allows a device.

_PRAGMAS = """\
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif"""

_REPORT = """\
/* The first failure, and a log of prints: each is its number and then its values. */
typedef struct { int code; uint logged; long values[2]; long capacity; long log[1]; } kw_error;

static inline int kw_fail(__global kw_error *report, int code, long first, long second)
{
    if (atomic_cmpxchg(&report->code, 0, code) == 0) {
        report->values[0] = first;
        report->values[1] = second;
    }
    return code;
}"""

_PRINT = """\
static void kw_print(__global kw_error *report, int count, const long *words)
{
    __global long *log = report->log;
    if (report->logged <= report->capacity)
        for (long at = atomic_add(&report->logged, count), k = 0; k < count; k++)
            if (at + k < report->capacity)
                log[at + k] = words[k];
}"""


class OpenCL(StatementDialect):
    has_maths_suffixes = False
    has_openmp = False
    unsigned_long = "UL"
    error_parameter = "__global kw_error *kw_report"

    def scalar(self, kind: Scalar) -> str:
        if kind.kind == "f":
            return "double" if kind.size == 8 else "float"
        return "bool" if kind.kind == "b" else "u" * (kind.kind == "u") + _INTEGERS[kind.size]

    def space(self, pointer: ir.Pointer) -> str:
        return f"__{pointer.space} "

    def print_statement(self, writer: FunctionWriter, report: ir.Report) -> None:
        words = [str(self.number_of(report.message)), *writer.expressions.words(report.values)]
        with writer.braces(""):
            writer.line(comment(f"print {report.message.outline()}"))
            writer.line(f"long kw_words[] = {{{', '.join(words)}}};")
            writer.line(f"kw_print(kw_report, {len(words)}, kw_words);")

    def add(self, function: ir.Function, share: str = "") -> str:
        """Add a kernel, and give its name. A work-item's `share` of a loop is "turn" or "piece".

        It takes the function's parameters, with an offset in bytes after each global pointer. Then
        come a buffer with a word for each result of each work-item, and the report, where needed.
        If that is too much, the numbers and offsets come in a buffer before those two.
        """
        callee = define(self, function)
        name = self.names.of(
            (function, share), f"{legal(function.name).rstrip('_')}_{share or 'kernel'}"
        )
        writer = FunctionWriter(self, function)
        parameters, arguments, numbers = [], [], list[tuple[str, str]]()
        is_packed = packs_numbers(function)

        def take_number(kind: str, name: str) -> None:
            if is_packed:
                numbers.append((kind, name))
            else:
                parameters.append(f"{kind} {name}")

        for each in function.parameters:
            own = writer.name_of(each)
            if isinstance(each.type, Scalar):
                take_number("uchar" if each.type.kind == "b" else self.scalar(each.type), own)
            else:
                parameters.append(writer.declaration(each))
            if _is_global(each):
                take_number("long", f"kw_offset_{own}")
                own = f"({self.declaration(each.type)})((__global char *){own} + kw_offset_{own})"
            arguments.append(own)
        parameters += ["__global const long *kw_numbers"] * is_packed
        lines = [
            f"{kind} {own} = *(__global const {kind} *)(kw_numbers + {position});"
            for position, (kind, own) in enumerate(numbers)
        ]
        lines += _narrowed(arguments, share) if share else []
        if share != "turn" and not ir.contains(function.body, ir.Barrier):
            # Unless it is behind a test of the id, PoCL 7 runs a loop with two exits twice.
            lines.append("if (get_global_id(0) >= get_global_size(0)) return;")
        results = [(f"kw_result{k}", ir.scalar_type(r)) for k, r in enumerate(function.results)]
        lines += [f"{self.scalar(kind)} {own} = 0;" for own, kind in results]
        arguments += [f"&{own}" for own, _ in results]
        parameters += ["__global long *kw_results"] * bool(results)
        if self.needs_report(function):
            parameters.append(self.error_parameter)
            arguments.append("kw_report")
        lines.append(
            signature(callee, arguments).replace("(void)", "()").replace("\n", "\n    ") + ";"
        )
        for position, (own, kind) in enumerate(results):
            word = f"kw_bits({own})" if kind.kind == "f" else own
            lines.append(f"kw_results[get_global_id(0) * {len(results)} + {position}] = {word};")
        header = signature(f"__kernel void {name}", parameters)
        self.definitions.append(f"{header}\n{braced(lines)}")
        return name

    def source(self) -> str:
        support = [_REPORT] * bool(self.messages)
        support += [_PRINT] * (not all(message.exception for message in self.messages))
        failures = [
            comment(f"Code {number} is {message.exception}: {message.outline()}")
            for message, number in self.messages.items()
            if message.exception
        ]
        sections = [comment("Written by keepwarm."), _PRAGMAS, "\n".join(failures), *support]
        sections += [*self.structs.values(), *self.helpers_for(self.definitions)]
        return "\n\n".join(filter(None, [*sections, *self.definitions])) + "\n"


def packs_numbers(function: ir.Function) -> bool:
    """Whether its parameters could take more room than every device has."""
    words = len(function.parameters) + sum(map(_is_global, function.parameters)) + 2
    return 8 * words > _LEAST_PARAMETER_BYTES


def _is_global(parameter: ir.Var) -> bool:
    return isinstance(parameter.type, ir.Pointer) and parameter.type.space == "global"


def _narrowed(arguments: list[str], share: str) -> list[str]:
    """Lines that narrow the first two arguments from the loop's range to this work-item's."""
    span = ", ".join(arguments[:2])
    if share == "piece":
        ends = (f"get_global_id(0){more}" for more in ("", " + 1"))
        arguments[:2] = (f"kw_piece_start({span}, {end}, get_global_size(0))" for end in ends)
        return []
    lines = [f"long kw_turn = {arguments[0]} + get_global_id(0);"]
    lines.append(f"if (kw_turn >= {arguments[1]}) return;")
    arguments[:2] = "kw_turn", "kw_turn + 1"
    return lines
