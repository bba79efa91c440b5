"""Defaults, annotations and the docstring of a function that has no source."""

import ast
import dataclasses
import enum
import math
import sys
import types
import typing

import pytest

from keepwarm.syntax import decompile, get_source
from tests.syntax.compiling import define, tidy


class Colour(enum.Enum):
    RED = 1


class Mode(enum.Flag):
    READ = 1
    WRITE = 2


class Touchy:
    def __repr__(self):
        raise RuntimeError

    def __getattr__(self, name):
        raise KeyError(name)


NAMES = {module.__name__: module for module in (dataclasses, math, types, typing)}
NAMES |= {"Colour": Colour, "Mode": Mode, "MISSING": object(), "SHARED": {}}


@pytest.mark.parametrize(
    "header",
    [
        "a, b=1, /, c=-2.5, *d, e, g='x', **h",
        "a=(1,), b=[None], c={'k': (True, b'')}, d={1}, e=frozenset({2}), g=set()",
        "a=float('inf'), b=float('nan'), c=slice(1, 2, None)",
        "a=len, b=math.sin, c=Colour.RED, d=MISSING, e=math, g=(int, Colour)",
        "key=lambda x: -x, kind=types.CodeType, empty=dataclasses.MISSING",
        "a: int, *b: 'Later', c: list[int] | None = None, **d: dict[str, Colour]",
        "a: typing.Any, b: typing.List[float], c: typing.Literal['x'], d: tuple[int, ...]",
        "a: tuple[()], b=Mode.READ | Mode.WRITE, c=SHARED, d={}",
    ],
)
def test_parameters_are_restored(header):
    source = f"def f({header}) -> None:\n    pass"
    assert get_source(define(source, **NAMES)) == tidy(source)


def test_postponed_annotations_are_written_without_quotes():
    source = "def f(a: Later[int], b: 'Quoted') -> Other | None:\n    pass"
    assert get_source(define(f"from __future__ import annotations\n{source}")) == source


def test_default_that_has_no_spelling_cannot_be_mistaken_for_another():
    source = get_source(define("def f(lock=object()):\n    pass"))
    assert source == "def f(lock=__default_of_lock__):\n    pass"


def test_default_that_holds_itself():
    function = define("def f(items=[]):\n    items.append(items)")
    function()
    assert get_source(function).startswith("def f(items=__default_of_items__)")


def test_docstring_survives_being_written_out():
    function = define(
        'def f():\n    """One.\n\n    Two:\n        "three" \\\\\n    """\n    return 1'
    )
    assert define(get_source(function)).__doc__ == function.__doc__
    assert '\n    Two:\n        "three"' in get_source(function)


def test_assigned_docstring_and_defaults_are_the_ones_given():
    function = define("def f(a=1):\n    'old'\n    return a")
    function.__doc__, function.__defaults__ = "new", (2,)
    assert get_source(function) == tidy("def f(a=2):\n    'new'\n    return a")


def test_code_object_has_only_its_docstring():
    function = define("def f(a: int = 1):\n    'doc'\n    return a")
    assert ast.unparse(decompile(function.__code__)) == tidy("def f(a):\n    'doc'\n    return a")


@pytest.mark.skipif(sys.version_info < (3, 12), reason="type parameters are new in 3.12")
def test_type_parameters_are_restored():
    source = "def f[T: int, *Ts, **P](a: T) -> list[T]:\n    return [a, T]"
    assert get_source(define(source)) == source


@pytest.mark.skipif(sys.version_info < (3, 12), reason="type parameters are new in 3.12")
def test_bound_that_cannot_be_evaluated_is_left_out():
    function = define("def f[T: Later](a: T): return a")
    assert get_source(function) == "def f[T](a: T):\n    return a"


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy since 3.14")
def test_lazy_annotations_of_unknown_names():
    source = "def f(a: Later[int] | None, b: np.ndarray, c: int, d: 'Quoted'):\n    pass"
    assert get_source(define(source)) == source


def test_objects_whose_methods_raise():
    function = define("def f(a: Touchy() = Touchy()): pass", Touchy=Touchy)
    args = decompile(function).args
    assert args.defaults[0].id == "__default_of_a__"
    assert "Touchy object" in args.args[0].annotation.value
    with pytest.raises(TypeError, match="of type Touchy"):
        decompile(Touchy())


def test_default_too_long_to_print_in_decimal():
    assert decompile(define("def f(a=10**5000): pass")).args.defaults[0].value == 10**5000
