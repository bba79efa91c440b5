"""C99, as a file that stands alone or as part of a Python extension."""

from __future__ import annotations

from collections.abc import Sequence

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._emit.functions import FunctionWriter, StatementDialect, define
from keepwarm.kernel._emit.text import braced, comment, quoted, signature
from keepwarm.kernel._messages import Message
from keepwarm.kernel._types import INT, Scalar

_ERROR = """\
#ifndef KW_ERROR_DEFINED
#define KW_ERROR_DEFINED
/* Why a function did not return 0. Each {} in the message stands for one of the values: an
 * integer, or the bits of a double. */
typedef struct { const char *message; int64_t values[2]; } kw_error;
#endif"""

_FAIL = """\
static int kw_fail(kw_error *report, int number, int64_t first, int64_t second)
{
    static const char *const messages[] = {
MESSAGES
    };
    if (report)
        *report = (kw_error){messages[number - 1], {first, second}};
    return number;
}"""

_PARALLEL = """\
typedef int kw_task(void *shared, int piece, int64_t first, int64_t last, kw_error *report);

/* With OpenMP this uses threads, and then arrays that are written must not overlap others. */
static int kw_parallel(kw_task *task, void *shared, int64_t start, int64_t stop, kw_error *report)
{
    int pieces = kw_pieces(start, stop), statuses[KW_MOST_PIECES];
    kw_error errors[KW_MOST_PIECES];
#ifdef _OPENMP
#pragma omp parallel for schedule(dynamic)
#endif
    for (int k = 0; k < pieces; k++)
        statuses[k] = task(shared, k, kw_piece_start(start, stop, k, pieces),
                           kw_piece_start(start, stop, k + 1, pieces), &errors[k]);
    for (int k = 0; k < pieces; k++)
        if (statuses[k]) {
            if (report)
                *report = errors[k];
            return statuses[k];
        }
    return 0;
}"""

_IN_ANY_ORDER = """\
#if defined(_OPENMP) || defined(KW_OPENMP_SIMD)
#define KW_PRAGMA(words) _Pragma(#words)
#define KW_IN_ANY_ORDER(...) KW_PRAGMA(omp simd reduction(+ : __VA_ARGS__))
#else
#define KW_IN_ANY_ORDER(...)
#endif"""

_INDEPENDENT = """\
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define KW_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#elif defined(__GNUC__)
#define KW_INDEPENDENT _Pragma("GCC ivdep")
#else
#define KW_INDEPENDENT
#endif"""

_BEFORE_WRAPPER = """\
#define _GNU_SOURCE 1
#define NDEBUG"""


class C99(StatementDialect):
    def __init__(self, prefix: str = "") -> None:
        super().__init__(prefix)
        self.prototypes: list[str] = []
        self.functions: list[ir.Function] = []

    def scalar(self, kind: Scalar) -> str:
        if kind.kind in "fc":
            real = "double" if kind.part.size == 8 else "float"
            return real if kind.kind == "f" else f"{real} _Complex"
        return "bool" if kind.kind == "b" else f"{'u' * (kind.kind == 'u')}int{kind.size * 8}_t"

    def add(self, function: ir.Function, name: str) -> None:
        """Add a function that others can call."""
        writer = FunctionWriter(self, function, is_public=True)
        header = writer.header(name)
        self.definitions.append(f"{header}\n{writer.body()}")
        self.prototypes.append(f"{header};")
        self.functions += [*ir.callees_of(function), function]

    def print_statement(self, writer: FunctionWriter, report: ir.Report) -> None:
        if report.message.is_warning:
            writer.line(comment(report.message.outline()))
            return
        layout, arguments, values = "", [], iter(report.values)
        for piece in report.message.pieces:
            if isinstance(piece, str):
                layout += piece.replace("%", "%%").replace("\0", "\\0")
                continue
            text = writer.expressions.text(next(values))
            blank, *shown = {
                "b": ("%s", f'({text}) ? "True" : "False"'),
                "i": ("%lld", f"(long long)({text})"),
                "u": ("%llu", f"(unsigned long long)({text})"),
                "f": ("%.17g" if piece.type.size == 8 else "%.9g", text),
                "c": ("(%.17g%+.17gj)", f"creal({text})", f"cimag({text})"),
            }[piece.type.kind]
            layout += blank
            arguments += shown
        literal = [quoted(layout)] if layout else ['"%s"', '""']
        writer.line(f"printf({', '.join([*literal, *arguments])});")

    def launch(self, writer: FunctionWriter, launch: ir.Launch) -> None:
        name, text = self._define_task(launch), writer.expressions.text
        values = ", ".join(map(text, launch.arguments)) or "0"
        with writer.braces(""):
            writer.line(f"struct {name} kw_shared = {{{values}}};")
            first, last = ir.Var("start", INT), ir.Var("stop", INT)
            writer.assign(first, text(launch.start))
            writer.assign(last, text(launch.stop))
            span = f"{text(first)}, {text(last)}"
            writer.pass_on_failure(f"kw_parallel({name}, &kw_shared, {span}, kw_report)")
            if launch.reductions:
                with writer.braces(f"for (int kw_k = 0; kw_k < kw_pieces({span}); kw_k++)"):
                    for position, reduction in enumerate(launch.reductions):
                        writer.assign(reduction.part, f"kw_shared.kw_parts{position}[kw_k]")
                        writer.statements(reduction.combine)

    def _define_task(self, launch: ir.Launch) -> str:
        """The loop's function in the one form that threads can call."""
        function = launch.function
        callee = define(self, function)
        name = self.names.of((function, "task"), f"{callee}_task")
        inner = FunctionWriter(self, function)
        captured = function.parameters[2:]
        members = [inner.declaration(each) for each in captured] or ["int kw_unused"]
        arguments = ["first", "last", *(f"shared->{inner.name_of(each)}" for each in captured)]
        for position, part in enumerate(function.results):
            members.append(self.declaration(part.type, f"kw_parts{position}[KW_MOST_PIECES]"))
            arguments.append(f"&shared->kw_parts{position}[piece]")
        arguments += ["report"] * self.needs_report(function)
        parameters = "void *data, int piece, int64_t first, int64_t last, kw_error *report"
        lines = [f"struct {name} *shared = data;"] * bool(captured or function.results)
        lines.append(f"{signature(f'return {callee}', arguments)};")
        self.definitions += [
            f"struct {name} {braced(f'{member};' for member in members)};",
            f"{signature(f'static int {name}', parameters.split(', '))}\n{braced(lines)}",
        ]
        return name

    def uses(self, word: str, *more: str) -> bool:
        return any(word in text for text in (*self.definitions, *self.structs.values(), *more))

    def _has(self, kind: type) -> bool:
        return any(ir.contains(function.body, kind) for function in self.functions)

    def _assemble(self, opening: Sequence[str], body: Sequence[str]) -> str:
        helpers = self.helpers_for(body)
        order = [_IN_ANY_ORDER] * self.uses("KW_IN_ANY_ORDER")
        order += [_INDEPENDENT] * self.uses("KW_INDEPENDENT")
        includes = ["math.h", "stdbool.h", "stdint.h", "stdlib.h"]
        includes += ["stdio.h"] * self._has(ir.Report)
        includes += ["complex.h"] * self.uses("_Complex", *helpers, *body)
        lines = "\n".join(f"#include <{name}>" for name in sorted(includes))
        return "\n\n".join([lines, *opening, *helpers, *order, *body]) + "\n"

    def source(self, header: str | None = None) -> str:
        """The whole file. With the name of a header, that has the types."""
        support = [_PARALLEL] * self._has(ir.Launch)
        if self.messages:
            texts = (f"{each.exception}: {each.outline()}" for each in self.messages)
            table = "\n".join(f"        {quoted(text)}," for text in texts)
            support.insert(0, _FAIL.replace("MESSAGES", table))
        opening = [f'#include "{header}"'] if header else [_ERROR, *self.structs.values()]
        note = "Written by keepwarm. For Python's exact results, compile with -ffp-contract=off."
        return f"{comment(note)}\n\n{self._assemble(opening, [*support, *self.definitions])}"

    def header(self, guard: str) -> str:
        sections = [
            f"#ifndef {guard}\n#define {guard}",
            "#include <stdbool.h>\n#include <stdint.h>",
        ]
        sections += ['#ifdef __cplusplus\nextern "C" {\n#endif', _ERROR, *self.structs.values()]
        if any("kw_block" in prototype for prototype in self.prototypes):
            sections.append(
                "/* Holds an array that is returned. free() each one once. */\nstruct kw_block;"
            )
        sections.append(
            comment("Each gives 0, or else says why not in *kw_report, which may be NULL.")
        )
        sections += [each.replace("kw_block *", "struct kw_block *") for each in self.prototypes]
        return "\n\n".join([*sections, "#ifdef __cplusplus\n}\n#endif", "#endif"]) + "\n"


class Hosted(C99):
    """Within a Python extension, which has the threads and does the printing and raising."""

    def __init__(self) -> None:
        super().__init__()
        self.loops: dict[tuple[str, int], int] = {}
        """The place in `kw_loops` of a ufunc's loop, by its name and NumPy's number for a type."""

    def print_statement(self, writer: FunctionWriter, report: ir.Report) -> None:
        words = [str(self.number_of(report.message)), *writer.expressions.words(report.values)]
        writer.line(f"kw_print(kw_report, {len(words)}, (int64_t[]){{{', '.join(words)}}});")

    def external(self, writer: FunctionWriter, call: ir.External) -> None:
        given = [writer.expressions.text(each) for each in call.arguments]
        if isinstance(call.routine, ir.UfuncLoop):
            name, kind, pointers, lengths = call.routine
            loop = f"kw_loops[{self.loops.setdefault((name, kind.dtype.num), len(self.loops))}]"
            places = ", ".join(f"(char *)({each})" for each in given[:pointers])
            sizes = given[pointers : pointers + lengths], given[pointers + lengths :]
            arrays = ", ".join(f"(intptr_t[]){{{', '.join(each)}}}" for each in sizes)
            writer.line(f"{loop}.run((char *[]){{{places}}}, {arrays}, {loop}.data);")
        elif isinstance(call.routine, str):
            types = ", ".join(self.declaration(each.type) for each in call.arguments)
            (result,) = call.targets
            prototype = f"{self.declaration(result.type, call.routine)}({types});"
            self.structs[call.routine] = prototype
            writer.assign(result, f"{call.routine}({', '.join(given)})")
        else:
            self._ask(writer, call, call.routine, given)

    def _ask(
        self, writer: FunctionWriter, call: ir.External, what: Message, given: list[str]
    ) -> None:
        """The first argument is a count, and the rest are words. See numpy_calls.h."""
        is_done, owner, *found = call.targets
        for target in is_done, *found:
            writer.assign(target, "0")
        words = ", ".join([*(f"(int64_t)({each})" for each in given[1:]), "0"])
        with writer.braces(""):
            writer.line(f"int64_t kw_found[{len(found) + 1}] = {{0}};")
            opening = (
                f"kw_ask(kw_report, {self.number_of(what)}, {given[0]}, (int64_t[]){{{words}}}"
            )
            writer.assign(is_done, f"{opening}, &{writer.name_of(owner)}, kw_found)")
            for position, target in enumerate(found):
                writer.assign(target, f"({self.declaration(target.type)})kw_found[{position}]")

    def module(self, declarations: str, wrapper: Sequence[str]) -> list[str]:
        """Two files: they compile at the same time, and Python's macros never meet user's names."""
        opening = [declarations, *self.structs.values()]
        around = self._assemble(opening, [*self.prototypes, *wrapper])
        return [self._assemble(opening, self.definitions), f"{_BEFORE_WRAPPER}\n{around}"]
