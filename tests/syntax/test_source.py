"""The source route: right where `inspect.getsource` is wrong, and never stale.

Annotations of locals leave no bytecode, so where one shows, the source was used.
"""

import ast
import functools
import importlib.util
import pickle
import subprocess
import sys
import textwrap

import pytest

from keepwarm.syntax import get_ast, get_source
from tests.syntax.compiling import define


@pytest.fixture
def path(tmp_path):
    return tmp_path / "module.py"


@pytest.fixture
def load(path):
    def load(source):
        path.write_text(textwrap.dedent(source), encoding="utf-8")
        module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("m", path))
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
        return module

    return load


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new) + "\n")


def test_text_and_lines_are_those_of_the_file(load):
    module = load("""
        import math

        class Shape:
            @staticmethod
            def area(r):  # of a circle
                scale: float = math.sqrt(2)
                return scale * r
    """)
    assert get_source(module.Shape.area) == (
        "@staticmethod\ndef area(r):  # of a circle\n"
        "    scale: float = math.sqrt(2)\n    return scale * r"
    )
    node = get_ast(module.Shape.area)
    assert (node.lineno, node.body[1].lineno, node.body[1].col_offset) == (6, 8, 8)


def test_lambdas_on_one_line_are_told_apart(load):
    sources = ["lambda x: x+1", "lambda x: x+2", "lambda: 1", "lambda: 2", "lambda x: lambda: x*2"]
    module = load(f"é = 'é'; fs = [{', '.join(sources)}]")
    assert [get_source(each) for each in module.fs] == sources
    assert get_source(module.fs[-1](1)) == "lambda: x*2"


def test_lambdas_that_differ_only_in_defaults_are_told_apart(load):
    module = load("a, b = lambda x=1: 0, lambda x=2: 0")
    assert [ast.unparse(get_ast(f)) for f in (module.a, module.b)] == [
        "lambda x=1: 0",
        "lambda x=2: 0",
    ]


def test_lambda_across_lines_parses_alone(load):
    module = load("f = (lambda x: x +\n  1)")
    assert eval(get_source(module.f))(1) == 2


def test_body_saved_after_import_is_not_believed(load, path):
    module = load("def f(x):\n    return x + 1")
    get_ast(module.f)
    edit(path, "x + 1", "x + 2")
    assert get_source(module.f) == "def f(x):\n    return x + 1"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a: int", "a: str"),
        ("a: int", "a"),
        (" -> int", ""),
        ("b=1", "b=2"),
        ("b=1", "b=True"),
        ("b=1", "b=UNDEFINED"),
        ("b=1", "b=OTHER"),
        ("c=(1, 2)", "c=(1, 3)"),
        ("c=(1, 2)", "c"),
        ("Doc.", "New."),
        ("def f", "def ( f"),
        ("def f", "def g"),
    ],
)
def test_header_saved_after_import_is_not_believed(load, path, old, new):
    source = 'def f(a: int, b=1, *, c=(1, 2)) -> int:\n    """Doc."""\n    return a'
    module = load(f"OTHER = 5\n{source}")
    edit(path, old, new)
    assert get_source(module.f) == source


@pytest.mark.parametrize(
    ("header", "old", "new"),
    [
        ("(a=[1])", "[1]", "[2]"),
        ("(a={'k': 1})", ": 1", ": 2"),
        ("(a={1})", "{1}", "{2}"),
        ("(a=1)", "a=1", "a=2 if List else 1"),
        ("(a=lambda x: x + 1)", "+ 1", "+ 2"),
        ("(a=(1, 2))", "(1, 2)", "UNDEFINED"),
        ("(a: int)", "int", "Undefined"),
        ("(a: List['A'])", "'A'", "'B'"),
        *[
            pytest.param(*case, marks=pytest.mark.skipif(sys.version_info < (3, 12), reason="new"))
            for case in [
                ("[T: int](a: T)", "int", "str"),
                ("[T](a: T)", "T", "U"),
                ("[T](a: list[T])", "list", "set"),
            ]
        ],
    ],
)
def test_edit_within_a_default_or_an_annotation_is_not_believed(load, path, header, old, new):
    source = f"def f{header}:\n    return a"
    module = load(f"from typing import List\n{source}")
    edit(path, old, new)
    assert get_source(module.f) == source


def test_locals_of_other_methods_do_not_hide_an_edit(load, path):
    module = load("N, M = 3, 4\nclass A:\n  def f(self, k=N): pass\n  def g(self, M): pass")
    edit(path, "k=N", "k=M")
    assert get_source(module.A.f) == "def f(self, k=3):\n    pass"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("[1], [2]", "[1]"),
        ("lambda: 1, lambda: 2", "lambda: 1"),
        ("object(), object()", "__default_of_v__"),
    ],
)
def test_default_whose_name_was_bound_again_is_the_live_one(load, values, expected):
    first, last = load(f"fs = []\nfor v in ({values}): fs.append(lambda v=v: v)").fs
    assert ast.unparse(get_ast(first).args.defaults[0]) == expected
    assert get_source(last) == "lambda v=v: v"


def test_defaults_and_annotations_stay_as_written(load):
    source = "def f(a: Alias, b=2 * RATE, c=dict(), d=[], e=lambda: 0): pass"
    module = load(f"RATE = 3\nAlias = list[int]\n{source}")
    module.f.__defaults__[2].append(1)
    assert get_source(module.f) == source


def test_union_that_typing_reordered_stays_as_written(load):
    source = "def f(a: Optional[Union[bytes, range]]): pass"
    module = load(f"from typing import *\nOptional[Union[range, bytes]]\n{source}")
    assert get_source(module.f) == source


def test_default_from_an_enclosing_scope_stays_as_written(load):
    module = load("n = 1\ndef outer(n):\n    return lambda x=n: x")
    assert get_source(module.outer(2)) == "lambda x=n: x"


def test_function_moved_by_an_edit_keeps_its_source(load, path):
    module = load("def f():\n    x: int = 1\n    return x")
    edit(path, "def f", "import os\n\ndef f")
    assert "x: int = 1" in get_source(module.f)


def test_deleted_file_is_decompiled(load, path):
    module = load("def f(x):\n    return x*2")
    path.unlink()
    assert get_source(module.f) == "def f(x):\n    return x * 2"


def test_string_at_column_zero_in_a_nested_function(load):
    module = load('def outer():\n    def f():\n        return """a\nb\n    c"""\n    return f')
    assert define(get_source(module.outer()))() == "a\nb\n    c"


def test_methods_and_wrappers():
    def passing(function):
        @functools.wraps(function)
        def wrapper(*args):
            return function(*args)

        return wrapper

    class Holder:
        @classmethod
        @passing
        def make(cls):
            made: Holder = cls()
            return super().__repr__, made.__private

        @property
        def size(self):
            return 1

        @functools.cached_property
        def cached(self):
            return 2

    assert get_ast(functools.singledispatchmethod(Holder.size.fget)).name == "size"
    for target in (Holder.make, vars(Holder)["make"], functools.lru_cache(Holder.make)):
        assert isinstance(get_ast(target).body[0], ast.AnnAssign)
    assert [get_ast(each).name for each in (Holder.size, Holder.cached)] == ["size", "cached"]
    assert get_ast(Holder.make.__func__.__code__).name == "wrapper"


def test_wrapper_of_a_builtin_is_the_innermost_python_function():
    @functools.wraps(len)
    def size(items: list):
        return len(items)

    assert get_source(size, decorators=False) == "def size(items: list):\n    return len(items)"


def test_asserts_that_pytest_rewrote():
    def positive(x):
        assert x > 0, "negative"
        return x

    assert "@pytest_ar" in positive.__code__.co_names
    assert get_source(positive) == 'def positive(x):\n    assert x > 0, "negative"\n    return x'


def test_unpickled_function(load):
    cloudpickle = pytest.importorskip("cloudpickle")
    module = load("def outer(k):\n    return lambda x: x*k")
    assert get_source(pickle.loads(cloudpickle.dumps(module.outer(2)))) == "lambda x: x*k"


def run_python(*args, stdin=None, cwd=None):
    command = [sys.executable, *args]
    return subprocess.run(
        command, input=stdin, cwd=cwd, text=True, capture_output=True, check=True
    ).stdout


def test_notebook_cell(tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cell = "import math\n%precision 3\ndef f(x):\n    y: float = math.sqrt(x)\n    return y"
    script = f"""
from IPython import InteractiveShell
from keepwarm.syntax import get_source
shell = InteractiveShell.instance()
shell.run_cell({cell!r}, store_history=True)
print(get_source(shell.user_ns["f"]))
"""
    assert "y: float = math.sqrt(x)" in run_python("-c", script)


def test_repl(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    typed = "from keepwarm.syntax import *\ndef f(x):\n    return x + 1\n\nprint(get_source(f))\n"
    assert run_python("-i", stdin=typed) == "def f(x):\n    return x + 1\n"


def test_twin_lambdas_without_columns_are_not_guessed_at(path):
    path.write_text(
        "from keepwarm.syntax import get_source\n"
        "def make(i, j):\n    return lambda x=i: x, lambda x=j: x\n"
        "print(*map(get_source, make(1, 2)), sep='; ')"
    )
    assert run_python("-X", "no_debug_ranges", str(path)) == "lambda x=1: x; lambda x=2: x\n"


def test_optimised_interpreter(path):
    path.write_text(
        "from keepwarm.syntax import get_source\n"
        "def f(x):\n    'Doc.'\n    assert x\n    y: int = x\nprint(get_source(f))"
    )
    assert "y: int = x" in run_python("-OO", str(path))


def test_options(load):
    module = load("""
        @staticmethod
        async def f():
            "Doc."
        g = lambda x, y=1: x + y
    """)
    assert get_source(module.f, decorators=False, docstring=False) == "async def f():\n    pass"
    assert get_source(module.g, lambda_as_def=True) == "def _lambda(x, y=1):\n    return x + y"
    compile(ast.Module([get_ast(module.g, lambda_as_def=True)], []), "", "exec")


def test_tree_is_the_callers_to_change(load):
    module = load("def f():\n    return 1")
    get_ast(module.f).body[0].value.value = 2
    assert get_ast(module.f).body[0].value.value == 1


def test_source_can_be_skipped(load, monkeypatch):
    module = load("def f():\n    x: int = 1\n    return x")
    monkeypatch.setenv("KEEPWARM_FORCE_DECOMPILE", "1")
    assert get_source(module.f) == "def f():\n    x = 1\n    return x"


def test_decompiler_is_not_loaded_while_source_serves(path):
    path.write_text(
        "import sys\nfrom keepwarm.syntax import get_ast\nget_ast(lambda: 1)\n"
        "print([name for name in sys.modules if '_decompiler' in name])"
    )
    assert run_python(str(path)) == "[]\n"


def test_second_string_does_not_become_the_docstring(load):
    module = load("def f():\n    'one'\n    'two'\n    return 1")
    assert get_source(module.f, docstring=False) == "def f():\n    return 1"
