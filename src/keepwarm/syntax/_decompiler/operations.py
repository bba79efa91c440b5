"""The operations that build expressions: names, operators, displays, strings and calls."""

import ast
from types import CodeType
from typing import Any

from keepwarm.syntax._decompiler import definitions
from keepwarm.syntax._decompiler.instructions import Instr, Unstructured
from keepwarm.syntax._decompiler.machine import operation, pop
from keepwarm.syntax._decompiler.reader import Reader
from keepwarm.syntax._decompiler.values import Assertion, Augmented, Chain, Converted, Stack, Token
from keepwarm.syntax._literals import literal
from keepwarm.syntax._nodes import LOAD, at

# Past this many items, the compiler builds a display or a call's arguments piece by piece.
_STACK_GUIDELINE = 30
_CONVERSIONS = -1, ord("s"), ord("r"), ord("a")


def _is_none(node: Any) -> bool:
    return type(node) is ast.Constant and node.value is None


def _or_nothing(node: ast.expr) -> ast.expr | None:
    return None if _is_none(node) else node


@operation("CONST")
def _constant(r: Reader, stack: Stack, node: Instr) -> None:
    value = node.arg
    stack.append(value if type(value) is CodeType else constant(value, node))


def constant(value: Any, node: Instr) -> ast.expr:
    if result := literal(value, node.line):
        return result
    if type(value) is slice:
        parts = (
            _or_nothing(constant(part, node)) for part in (value.start, value.stop, value.step)
        )
        return ast.Slice(*parts, **at(node.line))
    if type(value) is tuple:
        return ast.Tuple([constant(item, node) for item in value], LOAD, **at(node.line))
    raise Unstructured(node, f"a constant of type {type(value).__name__} cannot be written")


@operation("LOAD")
def _load(r: Reader, stack: Stack, node: Instr) -> None:
    name = node.arg
    stack.append(r.hidden[name] if name in r.hidden else ast.Name(name, LOAD, **at(node.line)))


@operation("ATTR", "METHOD")
def _attribute(r: Reader, stack: Stack, node: Instr) -> None:
    owner = stack[-1]
    is_super = type(owner) is ast.Call and getattr(owner.func, "id", None) == "super"
    if is_super and r.choose(node, "module binds super", r.code.co_argcount > 0, offset=-1):
        r.attempt.imported.add("super")  # or this would have been a SUPER
    stack[-1] = ast.Attribute(owner, node.arg, LOAD, **at(node.line))
    if node.op == "METHOD":
        r.methods.add(stack[-1])


@operation("SUPER")
def _super(r: Reader, stack: Stack, node: Instr) -> None:
    function, *arguments = pop(stack, 3)
    name, has_arguments = node.arg
    parent = ast.Call(function, arguments if has_arguments else [], [], **at(function.lineno))
    stack.append(ast.Attribute(parent, name, LOAD, **at(node.line)))


@operation("SUBSCR")
def _subscript(r: Reader, stack: Stack, node: Instr) -> None:
    index = stack.pop()
    stack[-1] = ast.Subscript(stack[-1], index, LOAD, **at(node.line))


@operation("BUILD_SLICE")
def _slice(r: Reader, stack: Stack, node: Instr) -> None:
    lower, upper, *step = pop(stack, node.arg)
    stack.append(ast.Slice(_or_nothing(lower), _or_nothing(upper), *step, **at(node.line)))


@operation("ITER", "TRY")
def _implied(r: Reader, stack: Stack, node: Instr) -> None:
    """The statement or comprehension that this belongs to stands for it."""


@operation("MARK")
def _mark(r: Reader, stack: Stack, node: Instr) -> Instr | None:
    """Within an expression, a mark is the trace of something that was folded away."""
    return None if stack else node


# Operators


@operation("UNARY")
def _unary(r: Reader, stack: Stack, node: Instr) -> None:
    stack[-1] = ast.UnaryOp(node.arg, stack[-1], **at(node.line))


@operation("BINARY")
def _binary(r: Reader, stack: Stack, node: Instr) -> None:
    right = stack.pop()
    left = stack[-1]
    # The compiler turns `"%s" % (x,)` into an f-string, unless the left side is one already.
    is_format = (
        type(node.arg) is ast.Mod and type(right) is ast.Tuple and type(left) is ast.Constant
    )
    if is_format and r.choose(node, "f-string", False):
        left = _joined([left], node)
    stack[-1] = ast.BinOp(left, node.arg, right, **at(node.line))


@operation("INPLACE")
def _inplace(r: Reader, stack: Stack, node: Instr) -> None:
    right = stack.pop()
    stack[-1] = Augmented(node.arg, right)


@operation("COMPARE", "CHAIN")
def _compare(r: Reader, stack: Stack, node: Instr) -> None:
    right = stack.pop()
    if type(left := stack[-1]) is Chain:
        so_far = left.comparison
        operators, operands = [*so_far.ops, node.arg], [*so_far.comparators, right]
        comparison = ast.Compare(so_far.left, operators, operands, **at(so_far.lineno))
    else:
        comparison = ast.Compare(left, [node.arg], [right], **at(node.line))
    stack[-1] = Chain(comparison) if node.op == "CHAIN" else comparison


@operation("YIELD")
def _yield(r: Reader, stack: Stack, node: Instr) -> None:
    r.yields = True
    stack[-1] = ast.Yield(_or_nothing(stack[-1]), **at(node.line))


@operation("YIELD_FROM")
def _yield_from(r: Reader, stack: Stack, node: Instr) -> None:
    r.yields = True
    stack[-1] = ast.YieldFrom(stack[-1], **at(node.line))


@operation("AWAIT")
def _await(r: Reader, stack: Stack, node: Instr) -> None:
    # An asynchronous comprehension that is a function of its own is awaited implicitly.
    if stack[-1] is not r.hidden.get(".awaited"):
        stack[-1] = ast.Await(stack[-1], **at(node.line))
    r.hidden.pop(".awaited", None)


# Displays


@operation("BUILD_TUPLE", "BUILD_LIST")
def _sequence(r: Reader, stack: Stack, node: Instr) -> None:
    kind = ast.Tuple if node.op == "BUILD_TUPLE" else ast.List
    stack.append(kind(pop(stack, node.arg), LOAD, **at(node.line)))


@operation("BUILD_SET")
def _set(r: Reader, stack: Stack, node: Instr) -> None:
    stack.append(ast.Set(pop(stack, node.arg), **at(node.line)))


@operation("LIST_TO_TUPLE")
def _to_tuple(r: Reader, stack: Stack, node: Instr) -> None:
    stack[-1] = ast.Tuple(stack[-1].elts, LOAD, **at(node.line))


@operation("LIST_APPEND", "SET_ADD")
def _append(r: Reader, stack: Stack, node: Instr) -> Instr | None:
    if node.arg >= len(stack):  # to the result of a comprehension
        return node
    item = stack.pop()
    if type(stack[-1]) is ast.Name:  # 3.14 notes which conditional annotations were reached
        stack[-1] = ast.Subscript(stack[-1], item, LOAD, **at(node.line))
    else:
        stack[-1].elts.append(item)
    return None


@operation("LIST_EXTEND", "SET_UPDATE")
def _extend(r: Reader, stack: Stack, node: Instr) -> Instr | None:
    if node.arg >= len(stack):
        return node
    items, display = stack.pop(), stack[-1]
    folded = ast.Tuple if node.op == "LIST_EXTEND" else ast.Set
    is_whole = type(items) is folded and not display.elts and len(items.elts) > 2
    if is_whole and all(map(_is_literal, items.elts)) and display.lineno == items.lineno:
        display.elts = items.elts
    else:
        display.elts.append(ast.Starred(items, LOAD, **at(node.line)))
    return None


def _is_literal(node: ast.expr) -> bool:
    match node:
        case ast.Tuple(items):
            return all(map(_is_literal, items))
        case ast.UnaryOp(_, operand):
            return _is_literal(operand)
        case ast.BinOp(left, _, right):
            return _is_literal(left) and _is_literal(right)
    return isinstance(node, ast.Constant)


@operation("BUILD_MAP")
def _dict(r: Reader, stack: Stack, node: Instr) -> None:
    items = pop(stack, 2 * node.arg)
    stack.append(ast.Dict(items[::2], items[1::2], **at(node.line)))


@operation("BUILD_CONST_KEY_MAP")
def _dict_with_constant_keys(r: Reader, stack: Stack, node: Instr) -> None:
    keys = stack.pop().elts
    stack.append(ast.Dict(keys, pop(stack, node.arg), **at(node.line)))


@operation("MAP_ADD")
def _add_item(r: Reader, stack: Stack, node: Instr) -> Instr | None:
    if node.arg + 1 >= len(stack):
        return node
    key, value = pop(stack, 2)
    stack[-1].keys.append(key)
    stack[-1].values.append(value)
    return None


@operation("DICT_UPDATE", "DICT_MERGE")
def _merge(r: Reader, stack: Stack, node: Instr) -> Instr | None:
    if node.arg >= len(stack):
        return node
    other, display = stack.pop(), stack[-1]
    # Plain items are gathered in a dict of their own after a `**`, and in a long display.
    follows = display.keys and (not display.keys[-1] or 2 * len(display.keys) > _STACK_GUIDELINE)
    plain = type(other) is ast.Dict and other.keys and all(other.keys)
    if follows and plain and (node.op == "DICT_UPDATE" or all(map(_is_identifier, other.keys))):
        display.keys += other.keys
        display.values += other.values
    else:
        display.keys.append(None)
        display.values.append(other)
    return None


def _is_identifier(node: ast.expr) -> bool:
    return type(node) is ast.Constant and type(node.value) is str and node.value.isidentifier()


# Strings


@operation("CONVERT")
def _convert(r: Reader, stack: Stack, node: Instr) -> None:
    stack[-1] = Converted(stack[-1], node.arg)


@operation("FORMAT")
def _format(r: Reader, stack: Stack, node: Instr) -> None:
    conversion, has_spec = node.arg
    spec = _joined([stack.pop()], node) if has_spec else None
    value = stack[-1]
    if type(value) is Converted:
        value, conversion = value.value, value.conversion
    field = ast.FormattedValue(value, _CONVERSIONS[conversion], spec, **at(node.line))
    stack[-1] = ast.JoinedStr([field], **at(node.line))


@operation("BUILD_STRING")
def _string(r: Reader, stack: Stack, node: Instr) -> None:
    stack.append(_joined(pop(stack, node.arg), node))


def _joined(parts: list[ast.expr], node: Instr) -> ast.JoinedStr:
    values = [v for part in parts for v in (part.values if type(part) is ast.JoinedStr else [part])]
    return ast.JoinedStr(values, **at(node.line))


@operation("BUILD_INTERPOLATION")
def _interpolation(r: Reader, stack: Stack, node: Instr) -> None:
    spec = _joined([stack.pop()], node) if node.arg & 1 else None
    value, text = pop(stack, 2)
    conversion = _CONVERSIONS[node.arg >> 2]
    stack.append(vars(ast)["Interpolation"](value, text.value, conversion, spec, **at(node.line)))


@operation("BUILD_TEMPLATE")
def _template(r: Reader, stack: Stack, node: Instr) -> None:
    strings, fields = pop(stack, 2)
    parts = []
    for string, field in zip(strings.elts, [*fields.elts, None], strict=True):
        parts += [part for part in (string.value and string, field) if part]
    stack.append(vars(ast)["TemplateStr"](parts, **at(node.line)))


# Calls


@operation("ASSERTION")
def _assertion(r: Reader, stack: Stack, node: Instr) -> None:
    stack.append(Assertion(node.line))


@operation("CALL", "APPLY")
def _call(r: Reader, stack: Stack, node: Instr) -> None:
    count, names = node.arg
    if len(stack) > count + 1 and not names:
        if not count and type(stack[-2]) is Assertion and node.next.op == "RAISE":
            stack[-2].message = stack[-1]
            stack.pop()
            return
        if definitions.call_implicitly(r, stack, node, count):
            return
    arguments = pop(stack, count)
    values = pop(arguments, len(names))
    keywords = [ast.keyword(k, v, **at(v.lineno)) for k, v in zip(names, values, strict=True)]
    function = stack[-1]
    is_plain = type(function) is ast.Attribute and function not in r.methods
    if is_plain and type(function.value) is ast.Name and count + bool(names) < _STACK_GUIDELINE:
        r.attempt.imported.add(function.value.id)  # or it would have been loaded as a method
    stack[-1] = _called(r, function, arguments, keywords, node)


@operation("CALL_EX")
def _call_unpacking(r: Reader, stack: Stack, node: Instr) -> None:
    keywords = []
    if node.arg:
        mapping = stack.pop()
        keywords = [
            ast.keyword(key and key.value, value, **at(value.lineno))
            for key, value in zip(mapping.keys, mapping.values, strict=True)
        ]
    packed = stack.pop()
    arguments = [ast.Starred(packed, LOAD, **at(packed.lineno))]
    if type(packed) is ast.Tuple:
        items = packed.elts
        needed = any(type(item) is ast.Starred for item in items) and len(items) > 1
        needed |= any(keyword.arg is None for keyword in keywords)
        if needed or len(items) + 2 * len(keywords) > _STACK_GUIDELINE:
            arguments = items
    stack[-1] = _called(r, stack[-1], arguments, keywords, node)


def _called(
    r: Reader, function: Any, arguments: list[Any], keywords: list[ast.keyword], node: Instr
) -> Any:
    if isinstance(function, ast.expr):
        return ast.Call(function, arguments, keywords, **at(node.line))
    if function is Token.BUILD_CLASS:
        return definitions.define_class(r, arguments, keywords, node)
    return definitions.define_generic(r, function, arguments)
