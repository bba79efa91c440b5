import ast
import re
import sys
from pathlib import Path

import pytest

from keepwarm.syntax import decompile, get_source
from tests.syntax.compiling import define, operations, tidy

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


def constructs():
    text = Path(__file__).with_name("constructs.txt").read_text()
    for section in text.split("\n## ")[1:]:
        heading, _, source = section.partition("\n")
        needs = re.search(r"\(3\.(\d+)\)", heading)
        if not needs or sys.version_info >= (3, int(needs[1])):
            yield pytest.param(source, id=heading)


@pytest.mark.parametrize("source", list(constructs()))
def test_output_is_the_source(source):
    assert get_source(define(source)) == tidy(source)


@pytest.mark.parametrize("source", list(constructs()))
def test_whole_module_is_the_source(source):
    assert ast.unparse(decompile(compile(source, "<test>", "exec"))) == tidy(source)


def test_module_keeps_its_docstring_imports_and_annotations():
    source = '''"""Doc."""
from __future__ import annotations
from os import *
limit: list[int] = [1]
if limit:
    other: Later
def bump(by: Later = 1) -> None:
    global limit
    limit += by
'''
    assert ast.unparse(decompile(compile(source, "<test>", "exec"))) == tidy(source)


def test_statements_keep_their_lines():
    source = (
        "\n\ndef f(a):\n    x = 1\n\n    for i in a:\n        # note\n        x += i\n    return x"
    )
    node = decompile(define(source))
    assert [each.lineno for each in ast.walk(node) if isinstance(each, ast.stmt)] == [3, 4, 6, 9, 8]
    assert node.end_lineno == 9


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n    return\n    yield",
        "def f(a):\n    return a\n    return lambda: a",
        "def f():\n    x: int\n    return x",
        "def f(a):\n    def g():\n        nonlocal a\n    return g",
        "def f(a):\n    def g():\n        global a\n        return a\n    return g",
    ],
)
def test_what_vanished_code_did_to_the_function_is_kept(source):
    original = define(source).__code__
    rebuilt = define(decompile(original)).__code__
    assert (operations(rebuilt), rebuilt.co_flags) == (operations(original), original.co_flags)


@pytest.mark.parametrize(
    "body",
    [
        "return (a or 4) or b",
        "return -(1 or a), (7 and 9) % 5",
        "return (2 if a else 4) * 3",
        "return -(2 if a else 4)",
        "if a or True:\n        b()",
        "try:\n        return 60 * 60\n    finally:\n        a()",
        "assert a is b is not None",
        "return not not a",
        "return f'%s, %s' % (a, b)",
    ],
)
def test_half_folded_constants_and_conditions(body):
    original = define(f"def f(a, b):\n    {body}").__code__
    assert operations(define(decompile(original)).__code__) == operations(original)


def test_private_names_of_a_lone_method_stay_as_they_run():
    holder = define("class f:\n    def get(self):\n        return self.__x")
    assert get_source(holder.get) == "def get(self):\n    return self._f__x"


def test_generated_tree_without_positions():
    source = "def f(a, b):\n    for i in a:\n        if i > b:\n            return i\n    return b"
    tree = ast.parse(source)
    for node in ast.walk(tree):
        for attribute in node._attributes:
            setattr(node, attribute, int("lineno" in attribute))
    assert get_source(define(tree)) == source


@pytest.mark.parametrize(
    "pattern", ["_ as n", "[_ as n, m]", "int(real=_ as n)", "{'k': _ as n}", "_ as n if x"]
)
@pytest.mark.parametrize("before", ["", "        case 1:\n            return 1\n"])
def test_wildcard_with_a_name(pattern, before):
    function = define(
        f"def f(x):\n    match x:\n{before}        case {pattern}:\n            return n"
    )
    assert operations(define(decompile(function)).__code__) == operations(function.__code__)
