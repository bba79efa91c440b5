"""Takes out of a function what is not done element by element.

Slices, attributes, inner reductions and tests of single numbers go to a *reader*, which is plain
Python and runs at each call. What is left, the *core*, gets their values as arguments. For `blitz`,
every name goes too.
"""

from __future__ import annotations

import ast
import copy
import sys
from collections import Counter
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from keepwarm._introspection import cell_value, cells_of
from keepwarm.kernel._arguments import is_array, parameters_of
from keepwarm.kernel._errors import KernelError
from keepwarm.kernel._fuse.call_path import FusedCore
from keepwarm.kernel._fuse.columns import is_column, is_table
from keepwarm.kernel._fuse.reader import Stage, on_host, verdict_of
from keepwarm.kernel._reach import Options
from keepwarm.kernel._tree import Function, body_of, parameters_in, tree_of
from keepwarm.syntax._nodes import make_def, mangle
from keepwarm.syntax._recompile import owner_of

_REDUCTIONS = {"count_nonzero", "sum", "prod", "mean", "min", "max", "amin", "amax", "any", "all"}
_COMPILED_METHODS = _REDUCTIONS | {"astype", "clip", "round", "conj", "conjugate", "copy", "dot"}
_VIEWS = {"reshape", "ravel", "transpose", "squeeze", "view", "item"}  # pyopencl has these too.
_LEFT_TO_NUMPY = {"std", "var", "norm", "array", "asarray", "arange", "linspace", "dot", "swapaxes"}
_LEFT_TO_NUMPY |= {"flatten", "expand_dims", "broadcast_to", "moveaxis", "roll", "matmul", "outer"}
_LEFT_TO_NUMPY |= {"median", "percentile", "quantile", "argmin", "argmax", "to_numpy", "shift"}
_LEFT_TO_NUMPY |= {f"nan{name}" for name in ("sum", "mean", "min", "max", "std", "var", "median")}
_OF_ARRAYS = {"T", "mT", "shape", "size", "ndim"}
_SCOPES = (ast.FunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)
_MOST_NODES = 1000  # Of a local that is written out in full. Each one can double the last.


class Given(NamedTuple):
    """The parameters that are arrays in a call, and those that are numbers but not flags."""

    arrays: frozenset[str]
    numbers: frozenset[str]

    @classmethod
    def of(cls, values: dict[str, Any]) -> Given:
        arrays = (n for n, v in values.items() if is_array(v) or is_column(v))
        numbers = (n for n, v in values.items() if np.isscalar(v) and type(v) not in (bool, str))
        return cls(frozenset(arrays), frozenset(numbers))


def stage_of(function: FunctionType, options: Options, given: Given | None) -> Stage | None:
    """None if there is nothing to take out. Without `given`, every name is taken out."""
    try:
        return _stage_of(function, options, given)
    except RecursionError:
        raise KernelError(
            f"{function.__qualname__} is nested too deeply\nSplit it into several statements."
        ) from None


def _stage_of(function: FunctionType, options: Options, given: Given | None) -> Stage | None:
    node = tree_of(function)
    lifter = _Lifter(function, options, given, set(parameters_of(function)), {})
    body = lifter.body(node)
    if given and set(lifter.inputs) <= lifter.parameters:
        return None
    header = copy.copy(node.args)
    header.defaults, header.kw_defaults = [], [None] * len(header.kwonlyargs)
    # Naming every free variable gives the reader the same closure as the function.
    cells: list[ast.stmt] = [ast.Nonlocal([name]) for name in function.__code__.co_freevars]
    values = ast.Return(ast.Tuple(list(lifter.inputs.values()), ast.Load()))
    reader = _compiled(function, _def(node, header, [*cells, values]))
    constants = (lifter.inner.get(c, c) if type(c) is str else c for c in reader.co_consts)
    return Stage(
        reader.replace(co_consts=tuple(constants)), lifter.core(node, body), lifter.is_eager
    )


def _def(model: ast.AST, header: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    node = make_def("fused", header, body, 1)
    assert isinstance(node, ast.FunctionDef)
    return ast.fix_missing_locations(ast.copy_location(node, model))


def _compiled(function: FunctionType, node: ast.FunctionDef) -> CodeType:
    """The code of a def that stands where the function does."""
    home = function.__code__
    outer = _def(node, _header(list(home.co_freevars), node), [node])
    code = compile(ast.Module([outer], []), home.co_filename, "exec", dont_inherit=True)
    for _ in range(2):
        code = [each for each in code.co_consts if isinstance(each, CodeType)][-1]
    return code.replace(co_name=home.co_name, co_qualname=home.co_qualname)


def _header(names: list[str], model: ast.AST) -> ast.arguments:
    parameters = [ast.copy_location(ast.arg(name), model) for name in names]
    return ast.arguments(parameters, [], None, [], [], None, [])


def _stores_in(function: ast.AST) -> Counter[str]:
    """How often each of its own locals is bound."""
    found, pending = Counter[str](), list(ast.iter_child_nodes(function))
    for each in pending:
        if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Load):
            found[each.id] += 1
        elif isinstance(each, ast.FunctionDef | ast.alias):
            found[getattr(each, "asname", None) or each.name] += 1
        elif isinstance(each, ast.Global | ast.Nonlocal):
            found.update(each.names * 2)
        if not isinstance(each, _SCOPES + _COMPREHENSIONS):
            pending += ast.iter_child_nodes(each)
    return found


def _is_elementwise(node: ast.expr) -> bool:
    """Whether it is an operator or the like of `np.sin(x)`, and so gives no tuple."""
    match node:
        case ast.Call(ast.Attribute(_, name)):
            found = vars(np).get(name)
            if isinstance(found, np.ufunc):
                return found.nout == 1 and not found.signature
            return name in ("clip", "astype") or (name == "where" and len(node.args) == 3)
    return isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare)


def _substituted(node: Any, values: dict[str, ast.expr]) -> Any:
    """A copy in which each of these names has given way to its value."""
    if isinstance(node, list):
        return [_substituted(each, values) for each in node]
    if isinstance(node, ast.Name) and node.id in values:
        return _substituted(values[node.id], {})
    if not isinstance(node, ast.AST):
        return node
    clone = copy.copy(node)
    for field, child in ast.iter_fields(node):
        setattr(clone, field, _substituted(child, values))
    return clone


class _Lifter:
    def __init__(
        self,
        function: FunctionType,
        options: Options,
        given: Given | None,
        parameters: set[str],
        inner: dict[str, object],
    ) -> None:
        self.function = function
        self.options = options
        self.given = given
        self.lifts_all = given is None
        self.parameters = parameters
        self.inner = inner
        """What the reader calls, by the texts that stand for it there."""
        self.inputs: dict[str, ast.expr] = {}
        """The core's parameters, and what the reader gives for each."""
        self.is_eager = False
        self._locals: set[str] = set()
        self._shadowed: set[str] = set()
        self._settled: dict[str, ast.expr] = {}
        """What locals hold at the statement in hand, in terms of what the reader can see."""
        self._returned: set[ast.AST] = set()

    def body(self, node: Function) -> list[ast.stmt]:
        stores, changed, is_certain = _stores_in(node), [], True
        self._locals = set(stores)
        # An update shows through views, and an inner function reads a name only when it is called.
        updated = (each.target for each in ast.walk(node) if isinstance(each, ast.AugAssign))
        unsteady = {each.id for each in updated if isinstance(each, ast.Name)}
        cells = self.function.__code__.co_cellvars
        unsteady |= {name for name in cells if stores[name] + (name in self.parameters) > 1}
        self._settled = {
            name: ast.Name(name, ast.Load()) for name in self.parameters & self._locals - unsteady
        }
        for statement in body_of(node):
            bound, settles = set(_stores_in(ast.Module([statement], []))), {}
            match statement:
                case ast.Assign([ast.Name(name)], value) if bound == {name} - unsteady:
                    if self._is_readable(value) and _stores_in(statement)[name] == 1:
                        settles[name] = _substituted(value, self._settled)
            self._forget(bound.difference(settles))
            changed.append(self._rewritten(statement, is_certain))
            self._forget(bound)
            if sum(1 for each in settles.values() for _ in ast.walk(each)) <= _MOST_NODES:
                self._settled |= settles
            is_certain &= not any(isinstance(each, ast.Return) for each in ast.walk(statement))
        return changed

    def _forget(self, names: set[str]) -> None:
        self._settled = {name: each for name, each in self._settled.items() if name not in names}

    def core(self, model: ast.AST, body: list[ast.stmt]) -> FusedCore:
        tree = _def(model, _header(list(self.inputs), model), body)
        code, home = _compiled(self.function, tree), self.function
        tree.name = home.__name__.strip("<>")
        namespace = {"__name__": home.__module__} if self.lifts_all else home.__globals__
        closure = tuple(cells_of(home)[name] for name in code.co_freevars)
        return FusedCore(FunctionType(code, namespace, None, None, closure), self.options, tree)

    def _rewritten(self, node: Any, is_certain: bool) -> Any:
        """Changes the node in place. `is_certain` says that Python would surely evaluate it."""
        if isinstance(node, list):
            return [self._rewritten(each, is_certain) for each in node]
        if not isinstance(node, ast.AST) or isinstance(node, _COMPREHENSIONS):
            return node
        if isinstance(node, ast.expr) and self._goes_out(node):
            return self._lifted(node, is_certain)
        if isinstance(node, ast.Name) and node.id in self.parameters - self._shadowed:
            self.inputs[node.id] = ast.Name(node.id, ast.Load())
        if isinstance(node, ast.Return):
            self._note_returned(node.value)
        shadowed = self._shadowed
        for field, child in ast.iter_fields(node):
            if field in ("annotation", "returns"):
                setattr(node, field, child and ast.copy_location(ast.Constant(None), child))
            elif field == "test" and isinstance(node, ast.If | ast.IfExp):
                node.test = self._test(child, is_certain)
            elif field == "func" and getattr(child, "attr", "") in _COMPILED_METHODS:
                child.value = self._rewritten(child.value, is_certain)
            else:
                if isinstance(node, _SCOPES) and field == "body":
                    self._shadowed = shadowed | parameters_in(node) | set(_stores_in(node))
                is_optional = field in ("body", "orelse", "values", "msg")
                setattr(node, field, self._rewritten(child, is_certain and not is_optional))
                self._shadowed = shadowed
        return node

    def _test(self, node: ast.expr, is_certain: bool) -> ast.expr:
        """A test of single numbers becomes a flag, as its branches may differ in type or shape."""
        verdict = self._verdict_on(node) if self._is_readable(node) else None
        rewritten: ast.expr = self._rewritten(node, is_certain)
        if verdict is None:
            return rewritten
        flag = ast.Name(f"test {len(self.inputs)}", ast.Load())
        self.inputs[flag.id] = verdict
        self.is_eager |= not is_certain or isinstance(node, ast.BoolOp)
        is_open = ast.Compare(flag, [ast.Is()], [ast.Constant(None)])
        return ast.copy_location(ast.IfExp(is_open, rewritten, flag), node)

    def _lifter_of_all(self) -> _Lifter:
        return _Lifter(self.function, self.options, None, set(), self.inner)

    def _verdict_on(self, node: ast.expr) -> ast.expr | None:
        lifter = self._lifter_of_all()
        test = lifter._rewritten(_substituted(node, self._settled), True)
        if given := self.given:
            paths = [each for each in lifter.inputs.values() if not isinstance(each, ast.Name)]
            varies = given.numbers & lifter.inputs.keys() or not all(map(self._is_constant, paths))
            if not varies or given.arrays & lifter.inputs.keys():
                return None
        function = ast.Lambda(_header(list(lifter.inputs), node), test)
        return self._call(verdict_of, [function, *lifter.inputs.values()], node)

    def _call(self, function: object, arguments: list[ast.expr], model: ast.AST) -> ast.expr:
        self.inner[mark := f"\0{len(self.inner)}"] = function
        callee = ast.Attribute(ast.Constant(mark), "__call__", ast.Load())
        return ast.copy_location(ast.Call(callee, arguments, []), model)

    def _note_returned(self, node: ast.expr | None) -> None:
        if node and not self._shadowed:
            self._returned.update(node.elts if isinstance(node, ast.Tuple) else [node])

    def _goes_out(self, node: ast.expr) -> bool:
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return False
        if isinstance(node, ast.Name):
            is_free = node.id not in self.parameters | self._locals | self._shadowed
            return is_free and (self.lifts_all or self._names_array(node.id))
        is_member = isinstance(node, ast.Attribute | ast.Subscript)
        is_path = self._is_path(_substituted(node, self._settled) if is_member else node)
        return is_path and self._is_readable(node) and not self._is_constant(node)

    def _is_path(self, node: ast.expr) -> bool:
        """Whether it is for the reader to work out, if it can."""
        match node:
            case ast.Name():
                return True
            case ast.Attribute(_, name) if name in _OF_ARRAYS:
                return True
            case ast.Subscript(owner) if _is_elementwise(owner):
                return True
            case ast.Attribute(owner) | ast.Subscript(owner):
                return self._is_path(owner)
            case ast.Call(ast.Name("len")) | ast.BinOp(op=ast.MatMult()):
                return True
            case ast.Call(ast.Attribute(_, name)):
                is_inner = name in _REDUCTIONS and node not in self._returned
                return is_inner or name in _LEFT_TO_NUMPY or name in _VIEWS
        return False

    def _is_constant(self, node: ast.expr) -> bool:
        """Whether it is like `np.sin` or `settings.RATE`, which `fuse` compiles in."""
        while isinstance(node, ast.Attribute) and node.attr not in _OF_ARRAYS:
            node = node.value
        if not isinstance(node, ast.Name) or self.lifts_all:
            return False
        return node.id not in self.parameters | self._locals and not self._names_array(node.id)

    def _names_array(self, name: str) -> bool:
        function, cells = self.function, cells_of(self.function)
        value = cell_value(cells[name]) if name in cells else function.__globals__.get(name)
        return is_array(value) or is_column(value) or is_table(value)

    def _is_readable(self, node: ast.expr) -> bool:
        unknown = self._shadowed | self._locals.difference(self._settled)
        return not any(
            isinstance(each, _SCOPES + _COMPREHENSIONS)
            or (isinstance(each, ast.Name) and each.id in unknown)
            for each in ast.walk(node)
        )

    def _lifted(self, node: ast.expr, is_certain: bool) -> ast.Name:
        value = _substituted(node, self._settled)
        name = sys.intern(ast.unparse(value))
        indices = (each.slice for each in ast.walk(value) if isinstance(each, ast.Subscript))
        # Two of `x[next(turns)]` are not the same.
        if any(isinstance(part, ast.Call) for index in indices for part in ast.walk(index)):
            name += " " * len(self.inputs)
        if name not in self.inputs:
            self.inputs[name] = self._for_reader(value)
            self.is_eager |= not is_certain and not isinstance(node, ast.Name)
        return ast.copy_location(ast.Name(name, ast.Load()), node)

    def _for_reader(self, node: ast.expr) -> ast.expr:
        """With each reduction, and each expression that it takes a view of, fused by itself."""
        match node:
            case ast.Call(ast.Attribute(_, name)) if name in _REDUCTIONS:
                return self._fused(node)
            case ast.BinOp(left, ast.MatMult(), right):
                node.left, node.right = (
                    self._for_numpy(self._for_reader(each), "@") for each in (left, right)
                )
            case _ if _is_elementwise(node):
                return self._fused(node)
            case ast.Call(ast.Attribute(owner, name) as method) if name in _LEFT_TO_NUMPY:
                method.value = self._for_numpy(self._for_reader(owner), name)
                node.args = [self._for_numpy(each, name) for each in node.args]
            case ast.Call(function):
                node.func = self._for_reader(function)
            case ast.Attribute(owner) | ast.Subscript(owner):
                node.value = self._for_reader(owner)
        for each in ast.walk(node):
            if isinstance(each, ast.Attribute):
                each.attr = mangle(each.attr, owner_of(self.function.__code__))
        return node

    def _for_numpy(self, node: ast.expr, operation: str) -> ast.expr:
        if isinstance(node, ast.Starred):
            return node
        return self._call(on_host, [node, ast.Constant(operation)], node)

    def _fused(self, node: ast.expr) -> ast.expr:
        lifter = self._lifter_of_all()
        wrapped = ast.copy_location(ast.Lambda(_header([], node), node), node)
        core = lifter.core(node, lifter.body(wrapped))
        return self._call(core, list(lifter.inputs.values()), node)
