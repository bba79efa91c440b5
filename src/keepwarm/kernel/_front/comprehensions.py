"""List comprehensions and generator expressions, as inner functions with loops in them."""

from __future__ import annotations

import ast
import functools

from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import iteration
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.names import Comprehension
from keepwarm.kernel._front.operands import in_order
from keepwarm.kernel._front.values import Closure, Group, Value

_OURS = "_comprehension_"  # Keeps the names below apart from the user's.
# What comes before the loops, within them and after them. ITEM stands for the expression.
_LIST = "made = []", "made.append(ITEM)", "return made"
CONSUMERS: dict[int, tuple[str, str, str]] = {
    id(sum): ("made = 0", "made = made + ITEM", "return made"),
    id(any): ("", "if ITEM: return True", "return False"),
    id(all): ("", "if not ITEM: return False", "return True"),
}


def evaluate(
    frame: Frame,
    node: Comprehension,
    template: tuple[str, str, str] = _LIST,
    item: ast.expr | None = None,
) -> Value:
    """`item` takes the place of the node's own expression, if the length is not fixed."""
    if any(isinstance(each, ast.NamedExpr) for each in ast.walk(node)):
        raise Refusal("a comprehension cannot hold a := in a kernel", "Write a for loop.")
    first, *others = node.generators
    source = frame.builder.snapshot(frame.evaluate(first.iter), "source")
    members = iteration.known_members(source)
    if template is _LIST and members is not None and not others and not first.ifs:
        # Then the results need not be numbers, nor alike.
        body: list[ast.stmt] = [ast.Assign([first.target], _name("source")), ast.Return(node.elt)]
        each = _closure(frame, node, body)
        steps = (functools.partial(frame.invoke, each, [member], {}) for member in members)
        return Group(tuple(in_order(frame.builder, steps)), is_list=True)
    before, loops, after = (_parsed(text, node, item) for text in template)
    for level in reversed(node.generators):
        for test in reversed(level.ifs):
            loops = [ast.If(test, loops, [])]
        loops = [
            ast.For(level.target, _name("source") if level is first else level.iter, loops, [])
        ]
    return frame.invoke(_closure(frame, node, [*before, *loops, *after]), [source], {})


def rows(frame: Frame, call: ast.Call, node: ast.ListComp) -> Value:
    """The argument of `np.array([[...] for ...])`, with each row made an array by the same call."""
    dtype = [each for each in call.keywords if each.arg == "dtype"]
    row = ast.copy_location(ast.Call(call.func, [node.elt, *call.args[1:]], dtype), node.elt)
    with frame.at(node):
        return evaluate(frame, node, item=row)


def _name(name: str) -> ast.Name:
    return ast.Name(_OURS + name, ast.Load())


def _parsed(text: str, node: Comprehension, item: ast.expr | None = None) -> list[ast.stmt]:
    class Filling(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.expr:
            if name.id == "ITEM":
                return item or node.elt
            name.id = _OURS + name.id
            return name

    tree = ast.parse(text)
    for each in ast.walk(tree):
        ast.copy_location(each, node)
    body: list[ast.stmt] = Filling().visit(tree).body
    return body


def _closure(frame: Frame, node: Comprehension, body: list[ast.stmt]) -> Closure:
    (function,) = _parsed("def comprehension(source): pass", node)
    assert isinstance(function, ast.FunctionDef)
    function.args.args[0].arg, function.body = _name("source").id, body
    return Closure(ast.fix_missing_locations(function), frame, ())
