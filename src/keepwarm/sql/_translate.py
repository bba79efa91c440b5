"""Walk a predicate's tree, with the values that its variables have now."""

import ast
import inspect
from collections.abc import Iterator
from functools import cache, partial
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType
from typing import Any

from keepwarm._introspection import closure_values
from keepwarm.sql import _operations
from keepwarm.sql._body import body_of
from keepwarm.sql._errors import Progress, TranslationError, Unsupported, located, progress
from keepwarm.sql._forms import Condition, all_of, any_of, negate
from keepwarm.sql._membership import members_of
from keepwarm.sql._operations import FUNCTIONS
from keepwarm.sql._rows import Getter, Row
from keepwarm.sql._values import Items, Symbolic, boolean, by_kind, choose, not_none, plain, truth
from keepwarm.syntax import DecompileError

_MAX_CALL_DEPTH = 32
_MAX_STEPS = 30_000
_IRREGULAR = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_DISPLAYS: dict[type, type] = {ast.Tuple: tuple, ast.List: list, ast.Set: set}
_signature = cache(inspect.signature)


def translate(predicate: Any, rows: list[Row]) -> Condition:
    token = progress.set(Progress())
    try:
        return truth(call(predicate, rows, {}, depth=0, as_test=True))
    finally:
        progress.reset(token)


def call(
    function: Any, arguments: list[Any], keywords: dict[str, Any], depth: int, as_test: bool
) -> Any:
    """The value of a call in which the row takes part. With `as_test`, only its truth matters."""
    if depth > _MAX_CALL_DEPTH:
        raise Unsupported(f"calls are nested more than {_MAX_CALL_DEPTH} deep")
    if isinstance(function, FunctionType | BuiltinFunctionType | type) and function in FUNCTIONS:
        return _call_builtin(FUNCTIONS[function], arguments, keywords)
    if isinstance(function, FunctionType):
        frame = _Frame(function, _bind(function, arguments, keywords), depth)
        expression = frame.body.expression
        return boolean(frame.test(expression)) if as_test else frame.value(expression)
    if isinstance(function, MethodType):
        function, arguments = function.__func__, [function.__self__, *arguments]
    elif isinstance(function, partial):
        arguments, keywords = [*function.args, *arguments], function.keywords | keywords
        function = function.func
    elif isinstance(inspect.getattr_static(type(function), "__call__", None), FunctionType):
        function, arguments = type(function).__call__, [function, *arguments]
    elif isinstance(function, MethodDescriptorType) and arguments and not keywords:
        return _operations.call_method(arguments[0], function.__name__, *arguments[1:])
    elif isinstance(getattr(function, "__self__", None), str | dict) and not keywords:
        return _operations.call_method(function.__self__, function.__name__, *arguments)
    else:
        name = getattr(function, "__name__", type(function).__name__)
        if hasattr(function, "__wrapped__"):
            raise Unsupported(f"the decorator of {name} cannot be translated. Use its __wrapped__")
        raise Unsupported(f"{name} is not a function that can be translated to SQL")
    return call(function, arguments, keywords, depth + 1, as_test)


def _call_builtin(translation: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    try:
        _signature(translation).bind(*arguments, **keywords)
    except TypeError as error:
        raise Unsupported(f"this call is not supported: {error}") from None
    return translation(*arguments, **keywords)


def _bind(function: FunctionType, arguments: list[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    code = function.__code__
    regular = not (keywords or code.co_kwonlyargcount or code.co_flags & _IRREGULAR)
    if regular and len(arguments) == code.co_argcount:
        variables = dict(zip(code.co_varnames, arguments, strict=False))
    else:
        try:
            bound = inspect.signature(function, follow_wrapped=False).bind(*arguments, **keywords)
        except TypeError as error:
            raise Unsupported(
                f"{code.co_name} cannot take {len(arguments)} row(s) or value(s): {error}"
            ) from None
        bound.apply_defaults()
        variables = dict(bound.arguments)
        for name, parameter in bound.signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                variables[name] = _collect(list(variables[name]), tuple)
            elif parameter.kind is parameter.VAR_KEYWORD and _involved(variables[name].values()):
                raise Unsupported(f"the row cannot be passed through **{name}")
    return variables | closure_values(function)


def _package_of(function: Any) -> str:
    return str(getattr(function, "__module__", None)).partition(".")[0]


def _involved(values: Any) -> bool:
    return any(isinstance(value, Symbolic) for value in values)


def _collect(members: list[Any], kind: type) -> Any:
    return Items(members, kind) if _involved(members) else kind(members)


class _Frame:
    """One call of one function."""

    def __init__(self, function: FunctionType, variables: dict[str, Any], depth: int) -> None:
        self.function = function
        self.body = body_of(function.__code__, function.__code__.co_filename)
        self.variables = variables
        self.depth = depth
        self.symbolic = {name for name, value in variables.items() if isinstance(value, Symbolic)}
        self.known: dict[tuple[ast.expr, bool], Any] = {}
        """What follows an `if` is reached from both of its arms."""

    def test(self, node: ast.expr) -> Condition:
        """The truth of an expression."""
        try:
            if isinstance(node, ast.BoolOp):
                join = all_of if isinstance(node.op, ast.And) else any_of
                return join(map(self.test, node.values))
            return truth(self.value(node, as_test=True))
        except Unsupported as error:
            raise self.body.error(node, str(error)) from None

    def value(self, node: ast.expr, as_test: bool = False) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name) and node.id in self.variables:
            return plain(self.variables[node.id])
        try:
            if type(node) is ast.Attribute and type(node.value) is ast.Name:
                owner = self.variables.get(node.value.id)
                if type(owner) is Row:  # The commonest node of all.
                    return owner.column(node.attr)
            if self.symbolic.isdisjoint(self.body.names[node]):
                return plain(self.body.evaluate(node, self.variables, self.function.__globals__))
            now = progress.get()
            now.steps += 1
            now.body, now.node = self.body, node
            if now.steps > _MAX_STEPS:
                raise TranslationError(located(f"this takes more than {_MAX_STEPS:,} operations"))
            if type(node) is not ast.IfExp:
                return self._translate(node, as_test)
            if (node, as_test) not in self.known:
                self.known[node, as_test] = self._translate(node, as_test)
            return self.known[node, as_test]
        except Unsupported as error:
            raise self.body.error(node, str(error)) from None

    def _translate(self, node: ast.expr, as_test: bool) -> Any:
        match node:
            case ast.Attribute(owner, name):
                return self._attribute(self.value(owner), name, as_test)
            case ast.Compare():
                return boolean(all_of(self._comparisons(node)))
            case ast.Call():
                return self._call(node, as_test)
            case ast.BoolOp(op, operands):
                return self._first_decisive(operands, decisive=isinstance(op, ast.Or))
            case ast.UnaryOp(ast.Not(), operand):
                return boolean(negate(self.test(operand)))
            case ast.UnaryOp(sign, operand):
                return _operations.unary(type(sign), self.value(operand), as_test)
            case ast.BinOp(left, way, right) if type(way) in _operations.BINARY:
                return _operations.binary(type(way), self.value(left), self.value(right))
            case ast.IfExp(test, body, orelse):
                branch = (lambda part: boolean(self.test(part))) if as_test else self.value
                condition = self.test(test)
                if isinstance(condition, bool):
                    return branch(body if condition else orelse)
                return choose(condition, branch(body), branch(orelse))
            case ast.Subscript(owner, index):
                return self._subscript(self.value(owner), index)
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
                return _collect(self._spread(parts), _DISPLAYS[type(node)])
            case ast.GeneratorExp(element, loops) | ast.ListComp(element, loops):
                return _collect(list(self._unroll(element, loops, as_test)), list)
        raise Unsupported("this syntax is not supported")

    def _attribute(self, owner: Any, name: str, as_test: bool = False) -> Any:
        if not isinstance(owner, Row):
            return _operations.attribute(owner, name)
        found = owner.attribute(name)
        if isinstance(found, Getter):
            return self._follow(found.method, [], {}, as_test)
        return found

    def _comparisons(self, node: ast.Compare) -> Iterator[Condition]:
        left = self.value(node.left)
        for way, operand in zip(node.ops, node.comparators, strict=True):
            right = self.value(operand)
            if isinstance(left, Row) or isinstance(right, Row):
                raise Unsupported("a whole row cannot be compared. Name one of its columns")
            yield _operations.compare(type(way), left, right)
            left = right

    def _first_decisive(self, operands: list[ast.expr], decisive: bool) -> Any:
        """The value of `or` (whose decisive truth is True) or of `and`."""
        first = self.value(operands[0])
        if len(operands) == 1:
            return first
        settles = truth(first) if decisive else negate(truth(first))
        if settles is True:
            return first
        rest = self._first_decisive(operands[1:], decisive)
        if settles is False:
            return rest
        # What is true is not None.
        return by_kind(choose(settles, not_none(first) if decisive else first, rest))

    def _subscript(self, owner: Any, index: ast.expr) -> Any:
        if isinstance(index, ast.Slice):
            start, stop, step = (
                part and self.value(part) for part in (index.lower, index.upper, index.step)
            )
            if step not in (None, 1):
                raise Unsupported("a slice with a step is not supported")
            return _operations.cut(owner, start, stop)
        key = self.value(index)
        if not isinstance(owner, Row):
            return _operations.subscript(owner, key)
        if not isinstance(key, str):
            raise Unsupported("a column's name must be a string that does not involve the row")
        return owner.column(key)

    def _call(self, node: ast.Call, as_test: bool) -> Any:
        if isinstance(node.func, ast.Attribute):
            owner, name = self.value(node.func.value), node.func.attr
            if isinstance(owner, Row):
                function = self._attribute(owner, name)
            elif not isinstance(owner, Symbolic):
                function = getattr(owner, name)
            elif node.keywords:
                raise Unsupported(f"{name}() is not supported with keywords")
            else:
                return _operations.call_method(owner, name, *self._spread(node.args))
        else:
            function = self.value(node.func)
        arguments = self._spread(node.args, as_test=function is any or function is all)
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.value(keyword.value)
            if not keyword.arg and isinstance(value, Symbolic):
                raise Unsupported("** cannot unpack a row or a column. Name each argument")
            keywords.update({keyword.arg: value} if keyword.arg else value)
        match arguments:
            case [Row() as row, str(name)] if function is getattr:
                return self._attribute(row, name, as_test)
        if isinstance(function, Symbolic):
            raise Unsupported("a column cannot be called")
        if not _involved([getattr(function, "__self__", None), *arguments, *keywords.values()]):
            return plain(function(*arguments, **keywords))
        return self._follow(function, arguments, keywords, as_test)

    def _follow(
        self, function: Any, arguments: list[Any], keywords: dict[str, Any], as_test: bool
    ) -> Any:
        """A fault in another package is told at the line that calls it."""
        try:
            return call(function, arguments, keywords, self.depth + 1, as_test)
        except (TranslationError, DecompileError) as error:
            if _package_of(function) == _package_of(self.function):
                raise
            name = getattr(function, "__name__", None)
            name = name if isinstance(name, str) else type(function).__name__
            cause = str(error).splitlines()[0]
            raise Unsupported(f"{name} cannot be translated to SQL ({cause})") from None

    def _spread(self, nodes: list[ast.expr], as_test: bool = False) -> list[Any]:
        values = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += members_of(self.value(node.value))
            else:
                values.append(self.value(node, as_test))
        return values

    def _unroll(
        self, element: ast.expr, loops: list[ast.comprehension], as_test: bool
    ) -> Iterator[Any]:
        if not loops:
            yield boolean(self.test(element)) if as_test else self.value(element)
            return
        iterable = self.value(loops[0].iter)
        if isinstance(iterable, Symbolic) and not isinstance(iterable, Items):
            raise Unsupported("a loop over a column's value is not supported")
        members = members_of(iterable)
        if len(members) > _MAX_STEPS:
            raise Unsupported(f"this takes more than {_MAX_STEPS:,} operations. Use `in`")
        for member in members:
            variables = self.variables | dict(_unpack(loops[0].target, member))
            frame = _Frame(self.function, variables, self.depth)
            wanted = all_of(map(frame.test, loops[0].ifs))
            if not isinstance(wanted, bool):
                raise Unsupported("the `if` of a comprehension must not involve the row")
            if wanted:
                yield from frame._unroll(element, loops[1:], as_test)


def _unpack(target: ast.expr, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(target, ast.Name):
        yield target.id, value
    elif isinstance(target, ast.Tuple | ast.List):
        members = members_of(value)
        if len(members) != len(target.elts):
            raise Unsupported(f"cannot unpack {len(members)} value(s) into {len(target.elts)}")
        for part, member in zip(target.elts, members, strict=True):
            yield from _unpack(part, member)
    else:
        raise Unsupported("this loop target is not supported")
