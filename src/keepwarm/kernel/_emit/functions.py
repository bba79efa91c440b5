"""Functions and their statements as C.

A function returns a status, and gives its results through pointers. But a helper with one result
that cannot fail just returns it.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._emit.dialect import Dialect
from keepwarm.kernel._emit.expressions import SUM, ExpressionWriter
from keepwarm.kernel._emit.names import Names, legal
from keepwarm.kernel._emit.text import comment, signature
from keepwarm.kernel._logic import negation
from keepwarm.kernel._messages import FAILURE_WORDS, Message
from keepwarm.kernel._types import FLOAT16

Labels = frozenset[ir.Label]
_NO_LABELS: Labels = frozenset()


def returns_directly(function: ir.Function) -> bool:
    return len(function.results) == 1 and not ir.reports_of(function)


def define(dialect: StatementDialect, function: ir.Function, is_called: bool = False) -> str:
    """Add a static function and those that it needs to the file, once. Gives its name."""
    if function not in dialect.defined:
        dialect.defined.add(function)
        writer = FunctionWriter(
            dialect, function, is_direct=is_called and returns_directly(function)
        )
        name = dialect.function_name(function)
        text = f"{writer.header(name)}\n{writer.body()}"
        if function.is_kept_apart:  # The same loops often come twice, as from two calls.
            twin = dialect.names_by_text.setdefault(text.replace(name, "", 1), name)
            dialect.names.fix(function, twin)
            dialect.definitions += [f"static kw_apart {text}"] * (twin == name)
        else:
            dialect.definitions.append(f"static {text}")
    return dialect.function_name(function)


class StatementDialect(Dialect):
    """With the statements that each dialect writes in its own way."""

    @abstractmethod
    def print_statement(self, writer: FunctionWriter, report: ir.Report) -> None: ...

    def launch(self, writer: FunctionWriter, launch: ir.Launch) -> None:
        raise NotImplementedError("the host launches this dialect's loops")

    def external(self, writer: FunctionWriter, call: ir.External) -> None:
        raise NotImplementedError("only a kernel within Python calls NumPy")


class FunctionWriter:
    def __init__(
        self,
        dialect: StatementDialect,
        function: ir.Function,
        is_direct: bool = False,
        is_public: bool = False,
    ) -> None:
        self.dialect = dialect
        self.function = function
        self.is_direct = is_direct
        self.takes_report = is_public or dialect.needs_report(function)
        self.names = Names()
        self.expressions = ExpressionWriter(dialect, self.name_of)
        self.written = ir.written_pointers(function)
        owners = {each for each in ir.assigned_in(function.body) if each.type == ir.Owner()}
        self.owners = ir.in_order_of_use(owners, function.body)
        self._lines: list[str] = []
        self._scopes: list[dict[ir.Var, None]] = [dict.fromkeys(function.parameters)]
        self._labels: dict[ir.Label, str] = {}
        self._label_count = 0
        self._breaks = self._continues = _NO_LABELS

    def name_of(self, variable: ir.Var) -> str:
        return self.names.of(variable, legal(variable.name))

    def declaration(self, variable: ir.Var) -> str:
        is_const = variable not in self.written
        return self.dialect.declaration(variable.type, self.name_of(variable), is_const)

    def header(self, name: str) -> str:
        results, dialect = self.function.results, self.dialect
        parameters = [self.declaration(each) for each in self.function.parameters]
        if not self.is_direct:
            parameters += (dialect.declaration(r.type, f"*{self.name_of(r)}") for r in results)
        parameters += [dialect.error_parameter] * self.takes_report
        returned = dialect.declaration(results[0].type) if self.is_direct else "int"
        return signature(f"{returned} {name}", parameters)

    def body(self) -> str:
        body = self.function.body
        exposed = _exposed(body, {*self.function.parameters, *self.owners})
        with self.braces(""):
            for variable in (*self.owners, *ir.in_order_of_use(exposed, body)):
                self.line(f"{self._declared(variable)} = 0;")
            if self.owners:
                self.line("int kw_status = 0;")
            self.statements(body)
            if self.owners:
                self._lines.append("kw_done:")
                for owner in self.owners:
                    self.line(f"kw_hold(&{self.name_of(owner)}, NULL);")
                self.line("return kw_status;")
            elif not (body and isinstance(body[-1], ir.Return)):
                self.line("return 0;")
        return "\n".join(self._lines)

    def line(self, text: str) -> None:
        self._lines.append("    " * (len(self._scopes) - 1) + text)

    @contextmanager
    def braces(self, opening: str, *declared: ir.Var) -> Iterator[None]:
        if opening.startswith("else"):
            opening = f"{self._lines.pop().strip()} {opening}"
        self.line(f"{opening} {{".lstrip())
        self._scopes.append(dict.fromkeys(declared))
        yield
        for variable in self._scopes.pop():
            self.names.release(variable)
        self.line("}")

    def _is_in_scope(self, variable: ir.Var) -> bool:
        return any(variable in scope for scope in self._scopes)

    def _declared(self, variable: ir.Var) -> str:
        """The variable as the target of an assignment, which may have to declare it."""
        if self._is_in_scope(variable):
            return self.name_of(variable)
        self._scopes[-1][variable] = None
        return self.declaration(variable)

    def assign(self, target: ir.Var, text: str) -> None:
        self.line(f"{self._declared(target)} = {text};")

    def leave(self, status: str) -> str:
        if self.owners:
            return (
                f"{{ kw_status = {status}; goto kw_done; }}" if status != "0" else "goto kw_done;"
            )
        return f"return {status};"

    def pass_on_failure(self, call: str) -> None:
        with self.braces(""):
            self.line(f"int kw_failure = {call};")
            self.line(f"if (kw_failure) {self.leave('kw_failure')}")

    def _failure(self, message: Message, values: tuple[ir.Expr, ...]) -> str:
        words = [*self.expressions.words(values), *["0"] * FAILURE_WORDS][:FAILURE_WORDS]
        return f"kw_fail(kw_report, {self.dialect.number_of(message)}, {', '.join(words)})"

    def statements(self, body: list[ir.Stmt], ending: Labels = _NO_LABELS) -> None:
        """`ending` has the labels that come right after the last statement."""
        for position, statement in enumerate(body, 1):
            self._statement(statement, ending if position == len(body) else _NO_LABELS)

    def _statement(self, statement: ir.Stmt, ending: Labels) -> None:
        text = self.expressions.text
        match statement:
            case ir.Assign(target, value) if target.type == ir.Owner():
                self.line(f"kw_hold(&{self.name_of(target)}, {text(value)});")
            case ir.Assign(target, value):
                self.assign(target, text(value))
            case ir.Store(pointer, _, value) if value.type == ir.Owner():
                self.line(f"kw_hold((kw_block **)({text(pointer)}), {text(value)});")
            case ir.Allocate(pointer, owner, count, is_holder=True):
                self.assign(pointer, f"kw_allocate_holder(&{text(owner)}, {text(count)})")
            case ir.Store(pointer, member, value):
                stored = f"kw_to_half({text(value)})" if value.type == FLOAT16 else text(value)
                self.line(f"{self.expressions.place(pointer, member)} = {stored};")
            case ir.Allocate(pointer, owner, count, zeroed):
                size = f"sizeof({self.dialect.pointee(ir.pointer_type(pointer))}) * ({text(count)})"
                self.assign(pointer, f"kw_allocate(&{text(owner)}, {size}, {str(zeroed).lower()})")
            case ir.Check(condition, message, values):
                test = "" if condition == ir.FALSE else f"if ({text(negation(condition))}) "
                failure = self.leave(self._failure(message, values))
                self.line(f"{test}{failure} {comment(message.exception)}")
            case ir.Report(message, values) if message.exception:
                self.line(f"{self._failure(message, values)}; {comment(message.exception)}")
            case ir.Report():
                self.dialect.print_statement(self, statement)
            case ir.Call():
                self._call(statement)
            case ir.Recurse(targets, arguments):
                self._call(ir.Call(targets, self.function, arguments))
            case ir.External():
                self.dialect.external(self, statement)
            case ir.Launch():
                self.dialect.launch(self, statement)
            case ir.Barrier():
                self.line("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);")
            case ir.If():
                self._branch(statement, ending, "if")
            case ir.Block(body, label):
                self.statements(body, ending | {label} if label else ending)
                self._place_label(label)
            case ir.For() | ir.Loop():
                self._loop(statement, ending)
            case ir.Exit(label) if label not in ending:
                self.line(self._jump(label))
            case ir.Return(values):
                self._return(values)

    def _return(self, values: tuple[ir.Expr, ...]) -> None:
        if self.is_direct:
            self.line(f"return {self.expressions.text(values[0])};")
            return
        for result, value in zip(self.function.results, values, strict=True):
            name, text = self.name_of(result), self.expressions.text(value)
            if result.type == ir.Owner():
                self.line(f"*{name} = NULL;")
                self.line(f"kw_hold({name}, {text});")
            else:
                self.line(f"*{name} = {text};")
        self.line(self.leave("0"))

    def _call(self, call: ir.Call) -> None:
        name = define(self.dialect, call.function, is_called=True)
        arguments = [self.expressions.text(each) for each in call.arguments]
        if returns_directly(call.function):
            self.assign(call.targets[0], f"{name}({', '.join(arguments)})")
            return
        for target in (
            each
            for each in call.targets
            if each not in call.arguments or not self._is_in_scope(each)
        ):
            self._statement(ir.Assign(target, ir.Const(0, target.type)), _NO_LABELS)
        arguments += (f"&{self.name_of(target)}" for target in call.targets)
        arguments += ["kw_report"] * self.dialect.needs_report(call.function)
        text = f"{name}({', '.join(arguments)})"
        if ir.can_fail(call.function) and call.stops_on_failure:
            self.pass_on_failure(text)
        else:
            self.line(f"{text};")

    def _branch(self, branch: ir.If, ending: Labels, keyword: str) -> None:
        with self.braces(f"{keyword} ({self.expressions.text(branch.condition)})"):
            self.statements(branch.body, ending)
        match branch.orelse:
            case [ir.If() as other]:
                self._branch(other, ending, "else if")
            case [_, *_]:
                with self.braces("else"):
                    self.statements(branch.orelse, ending)

    def _loop(self, loop: ir.For | ir.Loop, ending: Labels) -> None:
        body, declared = loop.body, []
        if isinstance(loop, ir.For):
            declared, opening = [loop.counter], self._for_header(loop)
        else:
            opening = "for (;;)"
            match body:
                case [ir.If(stops, [ir.Exit(label)], []), *rest] if label in ending:
                    opening, body = f"while ({self.expressions.text(negation(stops))})", rest
        outer = self._breaks, self._continues
        self._breaks, self._continues = ending, frozenset([loop.label])
        with self.braces(opening, *declared):
            if isinstance(loop, ir.For) and loop.is_fallback:
                self.line("kw_not_vectorised();")
            self.statements(body, self._continues)
            self._place_label(loop.label)
        self._breaks, self._continues = outer

    def _for_header(self, loop: ir.For) -> str:
        if loop.may_reorder and not loop.reductions:
            self.line("KW_INDEPENDENT")
        elif loop.may_reorder and self.dialect.has_openmp:
            totals = ", ".join(self.name_of(each.total) for each in loop.reductions)
            self.line(f"KW_IN_ANY_ORDER({totals})")
        counter, start = self.name_of(loop.counter), self.expressions.text(loop.start)
        stop = self.expressions.code(loop.stop).at(SUM)
        sign, relation = ("+", "<") if loop.step > 0 else ("-", ">")
        step = sign * 2 if abs(loop.step) == 1 else f" {sign}= {abs(loop.step)}"
        declaration = self.declaration(loop.counter)
        return f"for ({declaration} = {start}; {counter} {relation} {stop}; {counter}{step})"

    def _jump(self, label: ir.Label) -> str:
        if label in self._breaks or label in self._continues:
            return "break;" if label in self._breaks else "continue;"
        if label not in self._labels:
            self._label_count += 1
            self._labels[label] = f"kw_end{self._label_count}"
        return f"goto {self._labels[label]};"

    def _place_label(self, label: ir.Label | None) -> None:
        if label and label in self._labels:
            self.line(f"{self._labels.pop(label)}:;")


def _exposed(body: list[ir.Stmt], assigned: set[ir.Var]) -> set[ir.Var]:
    """The variables that cannot be declared where they are first assigned."""
    found: set[ir.Var] = set()
    added: set[ir.Var] = set()

    def add(variables: Iterable[ir.Var]) -> set[ir.Var]:
        new = set(variables) - assigned
        assigned.update(new)
        return new

    for statement in body:
        found |= ir.variables_in(*ir.expressions_of(statement)) - assigned
        targets = add(ir.targets_of(statement))
        for inner in ir.bodies_of(statement):
            found |= _exposed(inner, assigned)
        if isinstance(statement, ir.For):
            assigned -= targets
        else:
            added |= targets
    assigned -= added
    return found
