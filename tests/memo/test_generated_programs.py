"""Random programs of helpers, classes, tables and closures, under random edits."""

import ast
import random
import types

import pytest

from keepwarm import explain, memoize

DEFINITIONS = [
    "def {name}(x):\n    return {body}",
    "def {name}(x, k={number}):\n    y = {body}\n    return y + k if y % 2 else y - {number}",
    "K{name} = {number}\ndef {name}(x):\n    return K{name} * ({body})",
    "T{name} = {{'a': [lambda x: {body}, {number}]}}\n"
    "def {name}(x):\n    return T{name}['a'][0](x) + T{name}['a'][1]",
    "class C{name}:\n    k = {number}\n    def m(self, x):\n        return self.k + ({body})\n"
    "class D{name}(C{name}):\n    pass\n{name} = D{name}().m",
    "def make{name}(k):\n    def inner(x):\n        return k - ({body})\n    return inner\n"
    "{name} = make{name}({number})",
    "def {name}(x):\n    total = 0\n    for i in range({number}):\n        try:\n"
    "            total += 100 // (i - 2)\n        except ZeroDivisionError:\n"
    "            total += {body}\n    return total",
    "import functools\n@functools.cache\ndef {name}(x):\n"
    "    return sum(i * {number} for i in (x, {body}) if i > 1 and x < 9)",
]


def expression(rng, names, depth=2):
    if not depth:
        return rng.choice(["x", str(rng.randint(1, 9)), *(f"{name}(x)" for name in names[-2:])])
    left, right = (expression(rng, names, depth - 1) for _ in range(2))
    return f"({left} {rng.choice('+-*')} {right})"


def program(rng):
    names, lines = [], []
    for name in ("a", "b", "c", "main"):
        body = expression(rng, names)
        lines.append(rng.choice(DEFINITIONS).format(name=name, body=body, number=rng.randint(3, 9)))
        names.append(name)
    return "\n".join(lines) + "\ndef f(x):\n    return main(x), c(x + 1)"


def edited(rng, source):
    tree = ast.parse(source)
    kinds = (ast.Constant, ast.BinOp, ast.Compare, ast.IfExp, ast.BoolOp)
    node = rng.choice([node for node in ast.walk(tree) if isinstance(node, kinds)])
    if isinstance(node, ast.Constant):
        node.value = rng.choice([node.value * 2, float(node.value)]) if node.value != "a" else "b"
    elif isinstance(node, ast.Compare):
        node.ops = [rng.choice([ast.Lt, ast.GtE, ast.NotEq])()]
    elif isinstance(node, ast.IfExp):
        node.body, node.orelse = node.orelse, node.body
    elif isinstance(node, ast.BoolOp):
        node.op = ast.Or()
    elif rng.random() < 0.5:
        node.left, node.right = node.right, node.left
    else:
        node.op = rng.choice([ast.Add, ast.Sub, ast.Mult])()
    return ast.unparse(tree)


def reformatted(rng, source):
    lines = []
    for line in ast.unparse(ast.parse(source)).splitlines():
        indent = line[: len(line) - len(line.lstrip())]
        for bracket in "([":
            line = line.replace(bracket, bracket + rng.choice(["", "\n", "  # A remark.\n"]))
        lines += [*["", "# A remark."][: rng.randint(0, 2)], line]
        if line.lstrip().startswith(("def ", "class ")) and rng.random() < 0.5:
            lines.append(f'{indent}    """Words."""')
    return "\n".join(lines)


def function_in(source):
    module = types.ModuleType("generated")
    exec(source, vars(module))
    return module.f


def result_of(source):
    try:
        return repr(function_in(source)(3))
    except (KeyError, TypeError, ZeroDivisionError, IndexError) as error:
        return repr(error)


@pytest.mark.parametrize("seed", range(25))
def test_an_edit_that_changes_the_result_changes_the_key_and_reformatting_never_does(seed):
    rng = random.Random(seed)
    source = program(rng)
    result = repr(memoize(function_in(source))(3))
    edits = [edited(rng, source) for _ in range(30)]
    changing = [edit for edit in edits if result_of(edit) != result]
    assert changing
    for edit in changing:
        assert not explain(memoize(function_in(edit)), 3), edit
    for _ in range(4):
        layout = reformatted(rng, source)
        assert explain(memoize(function_in(layout)), 3), layout
