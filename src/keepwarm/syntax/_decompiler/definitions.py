"""`def`, `lambda`, `class` and `type`, as the scope around them sees them."""

import ast
import copy
import inspect
from types import CodeType
from typing import Any

from keepwarm._introspection import slot_names
from keepwarm.syntax._decompiler import annotations, comprehensions, scopes
from keepwarm.syntax._decompiler.conditions import evaluate
from keepwarm.syntax._decompiler.instructions import Instr, Unstructured
from keepwarm.syntax._decompiler.machine import operation, pop
from keepwarm.syntax._decompiler.reader import Reader
from keepwarm.syntax._decompiler.translation import Translation
from keepwarm.syntax._decompiler.values import Closure, Definition, Stack, Token
from keepwarm.syntax._nodes import STORE, Def, FunctionNode, at, make_class, starts_with_string

_GENERIC = "<generic parameters of "


@operation("BUILD_CLASS")
def _build_class(r: Reader, stack: Stack, node: Instr) -> None:
    stack.append(Token.BUILD_CLASS)


@operation("FUNCTION")
def _function(r: Reader, stack: Stack, node: Instr) -> None:
    code = stack[-1]
    r.captured.update(code.co_freevars)
    if code.co_name == "<lambda>":
        stack[-1] = scopes.read_lambda(code, r.attempt)
    else:
        stack[-1] = Closure(code, node.line)


@operation("SET_FUNCTION")
def _set_attribute(r: Reader, stack: Stack, node: Instr) -> None:
    value = stack.pop(-2)
    if type(stack[-1]) is ast.Lambda:
        _set_header(r, stack[-1], {node.arg: value})
    else:
        stack[-1].attributes[node.arg] = value


def _set_header(r: Reader, function: FunctionNode, attributes: dict[str, Any]) -> None:
    args = function.args
    if defaults := attributes.get("defaults"):
        args.defaults = defaults.elts
    if keywords := attributes.get("keywords"):
        by_name = dict(zip((key.value for key in keywords.keys), keywords.values, strict=True))
        args.kw_defaults = [by_name.get(arg.arg) for arg in args.kwonlyargs]
    if not isinstance(function, ast.Lambda):
        annotations.annotate_function(r, function, attributes)


def _as_definition(r: Reader, value: Closure | Definition) -> Definition:
    if isinstance(value, Definition):
        return value
    checked, imported = r.attempt.read_def(value.code)
    r.attempt.imported |= imported
    function: Def = copy.copy(checked)
    function.args, function.decorator_list = scopes.read_arguments(value.code, value.line), []
    function.lineno = value.line
    function.end_lineno = max(value.line, checked.end_lineno or 0)
    _set_header(r, function, value.attributes)
    _declare_shadowed(r, function, value.code)
    return Definition(function)


def _declare_shadowed(r: Reader, function: Def, code: CodeType) -> None:
    """A function that reads a global needs to say so if the one around it has such a local."""
    around = {*slot_names(r.code)}.intersection(code.co_names)
    names = sorted(around and around & Translation(code).global_loads)
    if names and r.attempt.choose(code, 0, code.co_firstlineno, "global", False):
        start = int(starts_with_string(function.body))
        declaration = ast.Global(names, **at(function.lineno))
        function.body = [*function.body[:start], declaration, *function.body[start:]]


def define(r: Reader, value: Closure | Definition, store: Instr) -> ast.stmt:
    """The statement that ends with a function or a class being stored."""
    is_holder = store.arg in annotations.HOLDERS and not r.code.co_flags & inspect.CO_OPTIMIZED
    if isinstance(value, Closure) and is_holder and r.choose(store, "annotations", True):
        return ast.Assign([ast.Name(store.arg, STORE, **at(0))], value, **at(0))  # type: ignore[arg-type]
    statement: ast.stmt = _as_definition(r, value).statement
    return statement


def call_implicitly(r: Reader, stack: Stack, node: Instr, count: int) -> bool:
    """Make a call that no parentheses stand for. These pass one argument more than they count."""
    function, top = stack[-count - 2], stack[-1]
    if type(function) is Closure and function.code.co_argcount == count + 1:
        name = function.code.co_name
        if name in comprehensions.NAMES and node.op == "APPLY":
            stack[-2:] = [comprehensions.read_function(r, function.code, top, function.line)]
            if function.code.co_flags & inspect.CO_COROUTINE:
                r.hidden[".awaited"] = stack[-1]
            return True
        if name.startswith(_GENERIC):
            arguments = pop(stack, count + 1)
            stack[-1] = define_generic(r, function, arguments)
            return True
    is_uncalled = type(top) is Closure and not top.code.co_name.startswith(_GENERIC)
    if count or not (is_uncalled or type(top) is Definition):
        return False
    definition = _as_definition(r, top)
    definition.statement.decorator_list.insert(0, function)
    stack[-2:] = [definition]
    return True


def define_class(r: Reader, arguments: list[Any], keywords: list[ast.keyword]) -> Definition:
    closure, name, *bases = arguments
    body = scopes.read_class_body(closure.code, r.attempt)
    statement = make_class(name.value, body, closure.line)
    statement.bases = [base for base in bases if base is not Token.GENERIC_BASE]
    statement.keywords = keywords
    if parameters := r.hidden.get(".type_params"):
        vars(statement)["type_params"] = parameters.elts
    return Definition(statement)


# Type parameters. These, and what they parameterise, are made by a function of their own.


def define_generic(r: Reader, closure: Closure, arguments: list[Any]) -> Definition:
    inner = Reader(closure.code, r.attempt)
    if len(arguments) == 2:  # they were swapped with the function, past each other
        arguments.sort(key=lambda argument: isinstance(argument, ast.Dict))
    names = [name for name in closure.code.co_varnames if name in (".defaults", ".kwdefaults")]
    inner.hidden.update(zip(names, arguments, strict=False))
    stack: Stack = []
    node = inner.graph.entry
    while node.op != "RETURN":
        node, stopped_at = evaluate(inner, node, stack)[0], node
        if node is stopped_at:
            raise Unstructured(node)
    definition: Definition = stack.pop()
    return definition


def is_type_parameter(value: object) -> bool:
    return isinstance(value, getattr(ast, "type_param", ()))


@operation("TYPEVAR", "PARAMSPEC", "TYPEVARTUPLE")
def _type_parameter(r: Reader, stack: Stack, node: Instr) -> None:
    kind = {"TYPEVAR": "TypeVar", "PARAMSPEC": "ParamSpec", "TYPEVARTUPLE": "TypeVarTuple"}[node.op]
    stack[-1] = vars(ast)[kind](stack[-1].value, **at(node.line))


@operation("TYPEVAR_WITH_BOUND", "TYPEVAR_WITH_CONSTRAINTS")
def _bounded_type_parameter(r: Reader, stack: Stack, node: Instr) -> None:
    bound = annotations.read_lazy_value(r, stack.pop())
    stack[-1] = vars(ast)["TypeVar"](stack[-1].value, bound, **at(node.line))


@operation("SET_TYPEPARAM_DEFAULT")
def _type_parameter_default(r: Reader, stack: Stack, node: Instr) -> None:
    default = annotations.read_lazy_value(r, stack.pop())
    stack[-1].default_value = default


@operation("SUBSCRIPT_GENERIC")
def _generic_base(r: Reader, stack: Stack, node: Instr) -> None:
    stack[-1] = Token.GENERIC_BASE


@operation("SET_FUNCTION_TYPE_PARAMS")
def _generic_function(r: Reader, stack: Stack, node: Instr) -> None:
    parameters = stack.pop()
    stack[-1] = _as_definition(r, stack[-1])
    stack[-1].statement.type_params = parameters.elts


@operation("TYPEALIAS")
def _type_alias(r: Reader, stack: Stack, node: Instr) -> None:
    name, parameters, closure = stack[-1].elts
    where = at(node.line)
    value = annotations.read_lazy_value(r, closure)
    target = ast.Name(name.value, STORE, **where)
    alias = vars(ast)["TypeAlias"](target, getattr(parameters, "elts", []), value, **where)
    stack[-1] = Definition(alias)
