"""What a function's body binds, and where a name is surely bound."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence

from keepwarm.syntax._nodes import Def, FunctionNode, mangle, parameters

_LATE = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.GeneratorExp)


def mangle_names(tree: Def, owner: str | None) -> None:
    for node in ast.walk(tree) if owner else ():
        for field in ("id", "attr", "rest", "name", *["arg"] * isinstance(node, ast.arg)):
            if isinstance(name := getattr(node, field, None), str) and type(node) is not ast.alias:
                setattr(node, field, mangle(name, owner))
        if isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [mangle(name, owner) for name in node.names]


def imported_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Leaves out inner functions' bodies, comprehensions' targets, and annotations."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, FunctionNode):
            defaults = filter(None, node.args.kw_defaults)
            pending += (*node.args.defaults, *defaults, *getattr(node, "decorator_list", ()))
        elif isinstance(node, ast.comprehension):
            pending += (node.iter, *node.ifs)
        elif isinstance(node, ast.AnnAssign):
            pending += filter(None, (node.target, node.value))
        else:
            pending += ast.iter_child_nodes(node)


def assigned_by(node: ast.AST | None) -> set[str]:
    nodes = own_nodes([node] if node else [])
    return {n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}


def may_be_no_number(result: ast.expr | None) -> bool:
    """Whether a `return` spells out None or NotImplemented, which no annotation converts."""
    match result:
        case None | ast.Constant(None) | ast.Name("NotImplemented"):
            return True
        case ast.IfExp(_, body, orelse):
            return may_be_no_number(body) or may_be_no_number(orelse)
    return False


class Scope:
    def __init__(self, function: FunctionNode) -> None:
        body: Sequence[ast.AST] = function.body if isinstance(function, Def) else [function.body]
        self.parameters = [each.arg for each in parameters(function.args)]
        self.globals: set[str] = set()
        self.nonlocals: set[str] = set()
        self.assigned: set[str] = set()
        self.irregular: set[str] = set()
        """Bound or unbound by something other than an assignment, so never a C variable."""
        self.captured: set[str] = set()
        self.indexed: set[str] = set()
        """Used in a way that a memoryview would speed up."""
        self.stored_into: set[str] = set()
        self.reshaped: set[str] = set()
        """Perhaps changed in place, in a way that a memoryview would not follow."""
        self.changes_arrays = False
        """Whether it sets the shape or the dtype of something, which any array may be."""
        self.identified: set[str] = set()
        """Compared by `is` with something other than a constant. A C number has no identity."""
        self.is_generator = False
        self.returns_object = False
        for node in own_nodes(body):
            self._note(node)
        self.is_resumable = self.is_generator or isinstance(function, ast.AsyncFunctionDef)
        self.locals = {*self.parameters, *self.assigned, *self.irregular}
        self.locals -= self.globals | self.nonlocals
        for node in (each for statement in body for each in ast.walk(statement)):
            self.irregular.update(node.names if isinstance(node, ast.Nonlocal) else ())
        self.irregular |= self.identified & self.locals
        self.unsure: set[ast.Name] = set()
        """The reads that may come before any assignment."""
        self._breaks: list[list[Bound]] = []
        if isinstance(function, Def):
            at_the_end = self._block(function.body, frozenset(self.parameters))
            self.returns_object |= at_the_end is not None
        self.maybe_unbound = {node.id for node in self.unsure}

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Name(name, ast.Store()):
                self.assigned.add(name)
            case ast.Name(name, ast.Del()) | ast.NamedExpr(ast.Name(name)):
                self.irregular.add(name)
            case ast.MatchMapping(rest=str(name)):
                self.irregular.add(name)
            case ast.Attribute(ast.Name(name), "resize" | "setflags" | "flags" | "__setstate__"):
                self.reshaped.add(name)
            case ast.Attribute(_, "shape" | "dtype" | "strides", ast.Store()):
                self.changes_arrays = True
            case ast.Compare(left, [ast.Is() | ast.IsNot()], [right]):
                if not isinstance(left, ast.Constant) and not isinstance(right, ast.Constant):
                    self.identified |= {n.id for n in (left, right) if isinstance(n, ast.Name)}
            case ast.alias():
                self.irregular.add(imported_name(node))
            case ast.Global(names):
                self.globals.update(names)
            case ast.Nonlocal(names):
                self.nonlocals.update(names)
            case ast.Yield() | ast.YieldFrom():
                self.is_generator = True
            case ast.Return(result):
                self.returns_object |= may_be_no_number(result)
            case ast.Subscript(ast.Name(name) | ast.Subscript(ast.Name(name)), ctx=context):
                self.indexed.add(name)
                self.stored_into.update([name] * isinstance(context, ast.Store))
            case ast.For(iter=ast.Name(name) | ast.Call(args=[ast.Name(name)])):
                self.indexed.add(name)
            case _ if isinstance(bound := getattr(node, "name", None), str):
                self.irregular.add(bound)
        if isinstance(node, _LATE):
            self.captured |= names_in(node)

    def _reads(self, bound: frozenset[str], *nodes: ast.AST | None) -> None:
        for node in (each for root in nodes if root for each in ast.walk(root)):
            if isinstance(node, ast.Name) and type(node.ctx) is ast.Load and node.id not in bound:
                self.unsure.add(node)

    def _block(self, body: Sequence[ast.stmt], bound: Bound) -> Bound:
        for statement in body:
            if bound is None:
                break
            bound = self._statement(statement, bound)
        return bound

    def _statement(self, node: ast.stmt, bound: frozenset[str]) -> Bound:
        match node:
            case ast.If(test, body, orelse):
                self._reads(bound, test)
                return _meet(self._block(body, bound), self._block(orelse, bound))
            case ast.While(test, body, orelse):
                self._reads(bound, test)
                is_endless = isinstance(test, ast.Constant) and bool(test.value)
                return self._loop(body, bound, orelse, None if is_endless else bound)
            case ast.For(target, items, body, orelse) | ast.AsyncFor(target, items, body, orelse):
                self._reads(bound, items, target)
                return self._loop(body, bound | assigned_by(target), orelse, bound)
            case ast.Try() | ast.TryStar():
                self._reads(bound, *(handler.type for handler in node.handlers))
                ends = [self._block(handler.body, bound) for handler in node.handlers]
                after = _meet(self._block(node.orelse, self._block(node.body, bound)), *ends)
                final = self._block(node.finalbody, bound)
                return None if after is None or final is None else after | final
            case ast.With(items, body) | ast.AsyncWith(items, body):
                self._reads(bound, *items)
                self._block(body, bound.union(*(assigned_by(i.optional_vars) for i in items)))
                return bound  # The manager may swallow an exception from anywhere in the body.
            case ast.Match(subject, cases):
                self._reads(bound, subject, *(e for c in cases for e in (c.pattern, c.guard)))
                last = cases[-1]
                is_total = isinstance(last.pattern, ast.MatchAs) and not (
                    last.pattern.pattern or last.guard
                )
                return _meet(
                    None if is_total else bound, *(self._block(c.body, bound) for c in cases)
                )
            case ast.Break():
                self._breaks[-1].append(bound)
        self._reads(bound, node)
        match node:
            case ast.Return() | ast.Raise() | ast.Break() | ast.Continue():
                return None
            case ast.AugAssign(ast.Name(name) as target) if name not in bound:
                self.unsure.add(target)
            case ast.AnnAssign(ast.Name(name), value=value) if value:
                return bound | {name}
            case ast.Assign(targets):
                return bound.union(*map(assigned_by, targets))
        return bound

    def _loop(
        self, body: list[ast.stmt], inside: Bound, orelse: list[ast.stmt], done: Bound
    ) -> Bound:
        self._breaks.append([])
        self._block(body, inside)
        breaks = self._breaks.pop()
        return _meet(self._block(orelse, done), *breaks)


Bound = frozenset[str] | None
"""The names that surely have a value at some point. None where no path leads."""


def _meet(*states: Bound) -> Bound:
    reached = [state for state in states if state is not None]
    return frozenset.intersection(*reached) if reached else None
