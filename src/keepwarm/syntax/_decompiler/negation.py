"""Placing the `not`s of a condition, which leave no trace in its bytecode."""

import ast
from typing import NamedTuple

from keepwarm.syntax._nodes import at

# What a `not` costs the reader: `not a and not b` beats `not (a or b)`, unless a and b compare.
_ON_NAME, _ON_COMPARISON, _ON_GROUP = 10, 15, 21
# The compiler would turn `not a in b` into `a not in b`, which is other bytecode.
_ON_MEMBERSHIP = 1000


class _Form(NamedTuple):
    cost: int
    expr: ast.expr


def negated(expr: ast.expr) -> ast.expr:
    if type(expr) is ast.UnaryOp and type(expr.op) is ast.Not:
        return expr.operand
    return ast.UnaryOp(ast.Not(), expr, **at(expr.lineno))


def simplified(expr: ast.expr) -> ast.expr:
    """The plainest condition that branches as `expr` does."""
    return _forms(expr)[0].expr if isinstance(expr, ast.UnaryOp | ast.BoolOp | ast.IfExp) else expr


def _forms(expr: ast.expr) -> tuple[_Form, _Form]:
    """The best way to write `expr`, and the best way to write its negation."""
    where = at(expr.lineno)
    match expr:
        case ast.UnaryOp(ast.Not(), operand):
            positive, negative = _forms(operand)
            return negative, positive
        case ast.BoolOp(operator, operands):
            positives, negatives = zip(*map(_forms, operands), strict=True)
            dual = ast.And() if isinstance(operator, ast.Or) else ast.Or()
            return _or_negated_whole(_joined(operator, positives), _joined(dual, negatives))
        case ast.IfExp(test, body, orelse):
            positive, negative = (
                _Form(a.cost + b.cost, ast.IfExp(test, a.expr, b.expr, **where))
                for a, b in zip(_forms_of_arm(body), _forms_of_arm(orelse), strict=True)
            )
            return _or_negated_whole(positive, negative)
        case ast.Compare(left, [ast.Is() | ast.IsNot() as identity], [ast.Constant(None) as none]):
            opposite = ast.IsNot() if isinstance(identity, ast.Is) else ast.Is()
            return _Form(0, expr), _Form(0, ast.Compare(left, [opposite], [none], **where))
        case ast.Compare(_, [ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]):
            cost = _ON_MEMBERSHIP
        case ast.Compare():
            cost = _ON_COMPARISON
        case _:
            cost = _ON_NAME
    return _Form(0, expr), _Form(cost, negated(expr))


def _forms_of_arm(arm: ast.expr) -> tuple[_Form, _Form]:
    if isinstance(arm, ast.Constant) and type(arm.value) is bool:
        return _Form(0, arm), _Form(0, ast.Constant(not arm.value, **at(arm.lineno)))
    return _forms(arm)


def _joined(operator: ast.boolop, forms: tuple[_Form, ...]) -> _Form:
    operands: list[ast.expr] = []
    for _, expr in forms:
        is_same = type(expr) is ast.BoolOp and type(expr.op) is type(operator)
        operands += expr.values if is_same else [expr]  # type: ignore[attr-defined]
    cost = sum(form.cost for form in forms)
    return _Form(cost, ast.BoolOp(operator, operands, **at(operands[0].lineno)))


def _or_negated_whole(positive: _Form, negative: _Form) -> tuple[_Form, _Form]:
    def best(form: _Form, opposite: _Form) -> _Form:
        cost = opposite.cost + _ON_GROUP
        return form if form.cost <= cost else _Form(cost, negated(opposite.expr))

    return best(positive, negative), best(negative, positive)
