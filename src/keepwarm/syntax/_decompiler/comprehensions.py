"""Comprehensions and generator expressions, whether inlined or functions of their own."""

import ast
from types import CodeType

from keepwarm.syntax._decompiler.conditions import evaluate
from keepwarm.syntax._decompiler.instructions import Instr, Unstructured
from keepwarm.syntax._decompiler.machine import operation, pop, read_target
from keepwarm.syntax._decompiler.reader import Reader
from keepwarm.syntax._decompiler.values import Stack
from keepwarm.syntax._nodes import LOAD, at

NAMES = frozenset({"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"})


def read_function(outer: Reader, code: CodeType, iterable: ast.expr, line: int) -> ast.expr:
    r = Reader(code, outer.attempt)
    r.hidden[".0"] = iterable
    stack: Stack = []
    node, _ = evaluate(r, r.graph.entry, stack)
    # What := binds in a comprehension is a variable of the scope around it.
    outer.graph.translation.global_stores |= r.graph.translation.global_stores
    outer.graph.translation.cell_stores |= r.graph.translation.cell_stores & {*code.co_freevars}
    if code.co_name == "<genexpr>":
        return _read(r, node, stack.pop(), line)
    result: ast.expr = stack.pop()
    return result


@operation("FOR")
def _inlined(r: Reader, stack: Stack, node: Instr) -> Instr:
    if len(stack) == 1:  # no result is being built: a statement, or a further clause
        return node
    result, iterable = pop(stack, 2)
    stack.append(_read(r, node, iterable, result.lineno))
    return node.target


def _read(r: Reader, loop: Instr, iterable: ast.expr, line: int) -> ast.expr:
    target, node = read_target(r, loop.next)
    clauses = [ast.comprehension(target, iterable, [], int(loop.arg))]
    while True:
        r.spend()
        stack: Stack = []
        statements: list[ast.stmt] = []
        node, condition = evaluate(r, node.past_mark(), stack, statements)
        if condition:
            condition = condition.inverted() if condition.then is loop else condition
            clauses[-1].ifs.append(condition.expr)
            node = condition.then
        elif node.op == "FOR" and stack:
            loop = node
            target, node = read_target(r, loop.next)
            clauses.append(ast.comprehension(target, stack.pop(), [], int(loop.arg)))
        elif statements and isinstance(assignment := statements[0], ast.Assign):
            only = ast.List([assignment.value], LOAD, **at(assignment.lineno))  # for x in [value]
            clauses.append(ast.comprehension(assignment.targets[0], only, [], 0))
        else:
            return _finish(node, stack or statements, clauses, line)


def _finish(node: Instr, result: Stack, clauses: list[ast.comprehension], line: int) -> ast.expr:
    where = at(line)
    match node.op, result:
        case _, [ast.Expr(ast.Yield(element))]:
            return ast.GeneratorExp(element or ast.Constant(None, **where), clauses, **where)
        case "LIST_APPEND", [element]:
            return ast.ListComp(element, clauses, **where)
        case "SET_ADD", [element]:
            return ast.SetComp(element, clauses, **where)
        case "MAP_ADD", [key, value]:
            return ast.DictComp(key, value, clauses, **where)
        case "LIST_EXTEND", [items]:
            return ast.ListComp(ast.Starred(items, LOAD, **where), clauses, **where)
        case "SET_UPDATE", [items]:
            return ast.SetComp(ast.Starred(items, LOAD, **where), clauses, **where)
        case "DICT_UPDATE", [mapping]:
            return ast.DictComp(mapping, None, clauses, **where)  # type: ignore[arg-type]
    raise Unstructured(node)
