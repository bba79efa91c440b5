"""Constants that would compile differently if they were written plainly.

One that is left unfolded had a branch between it and its use. Either the condition was a constant
too, and the branch is gone; or the use was copied into one arm, and folded only there. And since
3.14, the arithmetic that a constant was folded from has shaped the code around it.
"""

import ast
import operator
from collections.abc import Callable
from typing import Any

from keepwarm.syntax._decompiler import marks
from keepwarm.syntax._decompiler.instructions import BRANCHES, CLOSERS, EXITS, Instr
from keepwarm.syntax._decompiler.reader import Reader
from keepwarm.syntax._decompiler.versions import FOLDS_LATE
from keepwarm.syntax._literals import literal
from keepwarm.syntax._nodes import LOAD, at

_MAX_FOLDED_BITS = 128  # the compiler folds no product that is larger
_FOLDING = frozenset({*BRANCHES, "UNARY", "BINARY", "RETURN"})
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}


def is_literal(node: Any) -> bool:
    match node:
        case ast.Tuple(items):
            return all(map(is_literal, items))
        case ast.UnaryOp(_, operand):
            return is_literal(operand)
        case ast.BinOp(left, _, right):
            return is_literal(left) and is_literal(right)
    return isinstance(node, ast.Constant)


def shielded(r: Reader, node: Instr, constant: ast.expr, below: Any) -> ast.expr:
    """`constant`, behind a constant condition if that is what kept it from being folded."""
    use = node.next
    if FOLDS_LATE and _was_folded(node):
        for terms in (2, 3):
            if r.choose(node, f"folded from {terms}", False):
                return _product(constant, terms)
    if use.op not in _FOLDING or (use.op == "BINARY" and not is_literal(below)):
        return constant
    is_certain = use.op not in ("BINARY", "RETURN") and not use.is_join
    if use.op == "KEEP" and any(each.op in BRANCHES for each in r.graph.predecessors[node]):
        is_certain = False  # the end of `a and 1` is branch enough in `a and 1 or 0`
    if not r.choose(node, "unfolded", is_certain):
        return constant
    where = at(node.line)
    return ast.IfExp(ast.Constant(False, **where), ast.Constant(None, **where), constant, **where)


def _was_folded(node: Instr) -> bool:
    """Whether this was `60 * 60`, say, in a return that was then too long to copy, or protected."""
    if type(node.arg) is int and node.arg.bit_length() > _MAX_FOLDED_BITS:
        return False  # and it may be too long for repr
    if type(node.arg) not in (int, float, str) or (marks.width(node) or 0) <= len(repr(node.arg)):
        return False
    start = node
    for _ in range(3):
        node = node.next
        if node.op in EXITS or node.op in CLOSERS or node.region is not start.region:
            return True
    return False


def _product(constant: ast.expr, terms: int) -> ast.expr:
    where = at(constant.lineno)
    for _ in range(terms - 1):
        constant = ast.BinOp(constant, ast.Mult(), ast.Constant(1, **where), **where)
    return constant


def is_half_folded(choice: ast.IfExp, second_arm: Instr, end: Instr) -> bool:
    is_computed = second_arm.op == "CONST" and second_arm.next is not end
    if not is_computed or not is_literal(choice.body):
        return False
    match choice.orelse:
        case ast.UnaryOp(_, operand):
            return is_literal(_unshielded(operand))
    return is_literal(choice.orelse)


def hoisted(choice: ast.IfExp) -> ast.expr:
    """`-4 if a else -(9)`, which is what the bytecode says, as `-(4 if a else 9)`."""
    where = at(choice.lineno)

    def arms(first: ast.expr, second: ast.expr) -> ast.expr:
        return ast.IfExp(choice.test, first, second, **where)

    match choice.body, choice.orelse:
        case ast.Tuple([first, *_]), ast.Tuple([second, *rest]):
            return ast.Tuple([arms(first, second), *rest], LOAD, **where)
        case result, ast.UnaryOp(op, second) if first := _operand_giving(result, op):
            return ast.UnaryOp(op, arms(first, _unshielded(second)), **where)
        case result, ast.BinOp(second, op, right) if first := _operand_giving(result, op, right):
            return ast.BinOp(arms(first, second), op, right, **where)
    return choice


def _unshielded(node: ast.expr) -> ast.expr:
    return node.orelse if isinstance(node, ast.IfExp) and is_literal(node.test) else node


def _operand_giving(result: ast.expr, op: ast.AST, *others: ast.expr) -> Any:
    """A number that folds to `result`. The original is lost; any gives the same bytecode."""
    try:
        wanted, *rest = (ast.literal_eval(node) for node in (result, *others))
        guesses = [wanted, -wanted]
        for other in filter(None, rest):
            guesses += [wanted - other, wanted + other, wanted * other]
            guesses += [wanted // other, wanted / other]
        for guess in [*guesses, *sorted(range(-256, 257), key=abs)]:
            if repr(_ARITHMETIC[type(op)](guess, *rest)) == repr(wanted):
                return literal(guess, result.lineno)
    except (ValueError, TypeError, KeyError, ArithmeticError):
        return None
    return None
