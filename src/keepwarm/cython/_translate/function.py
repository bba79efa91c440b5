"""One jitted function, for one list of array types, as a Cython function."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, NamedTuple

from keepwarm._introspection import parameter_names
from keepwarm.cython._errors import CompileError
from keepwarm.cython._translate.frame import InferredTypes, Line
from keepwarm.cython._translate.scopes import own_nodes
from keepwarm.cython._translate.statements import Statements
from keepwarm.cython._translate.values import Value, boxed
from keepwarm.cython._types import Array, DeclaredArray, Scalar

if TYPE_CHECKING:
    from keepwarm.cython._translate.module import Module, Variant

_CONTAINERS: dict[type, str] = {ast.List: "list", ast.ListComp: "list"}
_CONTAINERS |= {ast.Dict: "dict", ast.DictComp: "dict"}


class Translated(NamedTuple):
    lines: list[Line]
    is_noisy: bool
    """Whether it may run Python code."""
    idle_line: int | None
    """The user's line that keeps it from gaining anything, if one does."""


def translate_function(module: Module, variant: Variant) -> Translated:
    lessons = InferredTypes()
    while True:
        lessons.has_changed = False
        function = _Function(module, variant, module.scope(variant.number), lessons)
        try:
            lines = function.translate()
        except CompileError:
            if not lessons.has_changed:
                raise
        if not lessons.has_changed:
            return Translated(lines, function.noise > 0, function.idle_line())


class _Function(Statements):
    def translate(self) -> list[Line]:
        tree, scope = self.module.tree(self.variant.number), self.scope
        self.statement_now = tree
        self._assume_kinds()
        parameters = self._parameters()
        with self.quiet_region(tree):
            self.block(tree.body)
        self._declare_variables()

        name, listed = self.module.name_of(self.variant), ", ".join(parameters)
        if scope.is_resumable:
            header = f"{'async ' * isinstance(tree, ast.AsyncFunctionDef)}def {name}({listed})"
        elif result := self.module.result_of(self.variant.number):
            failure = {"b": "except -1", "c": "except *"}.get(result.family, "except? -113")
            failure = "except? 113" if result.family == "u" else failure
            header = f"cdef {result.c} {name}({listed}) {failure}"
        else:
            header = f"cdef object {name}({listed})"
        options = ", ".join(f"{key}={on}" for key, on in self.unit.options._asdict().items())
        remark = Line(0, f"# {self.unit.function.__qualname__!a}, with {options}", None)
        return [remark, Line(0, f"{header}:", tree), *self.all_lines(), Line(1, "pass", None)]

    def idle_line(self) -> int | None:
        """The first with work on objects, if its loops, or else all its lines, have none in C."""
        nodes = list(own_nodes(self.module.tree(self.variant.number).body))
        loops = [each for each in nodes if isinstance(each, ast.For | ast.While)]
        if not loops and not any(map(self._is_bulk_work, nodes)):
            return None
        repeated = [part for each in loops for part in (*each.body, getattr(each, "test", None))]
        hot = own_nodes(filter(None, repeated)) if loops else nodes
        lines = {getattr(each, "lineno", 0) for each in hot}
        if lines & self.lines_in_c:
            return None
        return min(lines & self.lines_in_python, default=None)

    def _is_bulk_work(self, node: ast.AST) -> bool:
        """A function with neither this nor a loop may be there for others to call in C."""
        if isinstance(node, ast.Call):
            return (self.path_of(node.func) or [""])[0] in ("np", "numpy")
        is_array = isinstance(node, ast.Name) and isinstance(self.kinds.get(node.id), Array)
        return is_array or isinstance(node, ast.comprehension)

    def _assume_kinds(self) -> None:
        scope, kinds = self.scope, self.kinds
        names = parameter_names(self.unit.function.__code__)
        given = dict(zip(names, (kind for kind, _ in self.variant.views), strict=True))
        for name in scope.locals:
            declared = self.declared.get(name)
            is_array = name in self.module.viewed(self.variant.number)
            if name in scope.irregular or (
                (name in scope.reshaped or (self.module.changes_arrays() and is_array))
                and not isinstance(declared, Scalar)
            ):
                kinds[name] = None
            elif isinstance(declared, Scalar):
                kinds[name] = declared
            elif name in given:
                kinds.setdefault(name, given[name])
            elif isinstance(declared, DeclaredArray) and declared.element and declared.rank:
                is_written = name in scope.stored_into or name in self.module.passed(
                    self.variant.number
                )
                kind = Array(
                    declared.element,
                    declared.rank,
                    declared.order or "any",
                    is_written and not declared.is_const,
                )
                if kinds.setdefault(name, kind):
                    self.fixed_arrays.add(name)
            elif name in scope.captured and declared is None:
                kinds[name] = None

    def _parameters(self) -> list[str]:
        listed = ["kw_functions", "int kw_depth"]
        names = parameter_names(self.unit.function.__code__)
        for name, (given, has_view) in zip(names, self.variant.views, strict=True):
            text, declared, kind = self.spelled(name), self.declared.get(name), self.kinds[name]
            if isinstance(declared, Scalar) and kind is None:
                listed.append(f"{declared.c} kw_given_{name}")
                self.emit(f"{text} = {boxed(Value(f'kw_given_{name}', declared))}")
            else:
                listed.append(f"{kind.c if isinstance(kind, Scalar) else 'object'} {text}")
            view = self.view_of(name) if isinstance(kind, Array) else None
            is_kept = has_view and view and name not in self.scope.assigned
            if has_view:
                listed.append(f"{given!r} {view if is_kept else f'kw_given_{name}'}")
            if view and not is_kept:
                self.declarations[view] = repr(kind)
                self.emit(f"{view} = {text}")
        return listed

    def _declare_variables(self) -> None:
        """In the order of their names, so that the same code gives the same text."""
        containers = self._containers()
        for name in sorted(self.scope.locals.difference(self.scope.parameters)):
            kind, text = self.kinds.get(name), self.spelled(name)
            if isinstance(kind, Scalar):
                self.declarations[f"{text} = 0"] = kind.c
                if name in self.scope.maybe_unbound:
                    self.declarations[f"kw_has_{name} = False"] = "bint"
            elif kind and (view := self.view_of(name)):
                self.declarations[view] = repr(kind)
            elif name in containers:
                self.declarations[text] = containers[name]

    def _containers(self) -> dict[str, str]:
        """The locals that only ever hold a list, or a dict, that a display has just made."""
        nodes = list(own_nodes(self.module.tree(self.variant.number).body))
        displays: dict[ast.AST, str | None] = {}
        for node in nodes:
            if isinstance(node, ast.Assign | ast.AnnAssign):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                displays |= dict.fromkeys(targets, _CONTAINERS.get(type(node.value)))
        found: dict[str, set[str | None]] = {}
        for node in nodes:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                found.setdefault(node.id, set()).add(displays.get(node))
        unfit = self.scope.irregular | self.scope.maybe_unbound | set(self.declared)
        kinds = {name: each.pop() for name, each in found.items() if len(each) == 1}
        return {name: kind for name, kind in kinds.items() if kind and name not in unfit}
