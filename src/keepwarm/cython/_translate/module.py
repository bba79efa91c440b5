"""A function and the jitted functions that it calls, as one Cython module."""

from __future__ import annotations

import ast
import functools
import re
from types import CodeType
from typing import NamedTuple

from keepwarm._introspection import parameter_names
from keepwarm.cython._arguments import Signature
from keepwarm.cython._errors import CompileError, error_at
from keepwarm.cython._places import Places, statements_of, tree_of
from keepwarm.cython._reach import Reach
from keepwarm.cython._translate.frame import Line
from keepwarm.cython._translate.function import translate_function
from keepwarm.cython._translate.preamble import preamble_for
from keepwarm.cython._translate.scopes import Scope, mangle_names, own_nodes
from keepwarm.cython._translate.values import Value, boxed, converted
from keepwarm.cython._types import Array, Declared, Scalar
from keepwarm.syntax._nodes import Def, FunctionNode
from keepwarm.syntax._recompile import owner_of

_LARGEST_CODE = 256 << 10  # Some 10,000 lines, which take a C compiler many minutes.


class Variant(NamedTuple):
    number: int
    views: tuple[tuple[Array | None, bool], ...]
    """For each parameter: its type if it is an array, and whether the caller passes a view."""


class Translation(NamedTuple):
    text: str
    has_views: bool
    places: Places
    origins: dict[int, tuple[CodeType, int]]
    """For a line of the text, the user's function and line. 0 has the first function's."""
    idle_line: int | None = None
    """The user's line that keeps the function from gaining anything, if one does."""

    def error(self, line: int, problem: str) -> CompileError:
        return error_at(*self.origins.get(line, self.origins[0]), problem)


def translate(reach: Reach, signature: Signature) -> Translation:
    for code in (function.__code__ for function in reach.functions):
        if len(code.co_code) > _LARGEST_CODE:
            problem = f"{code.co_name} has more than {_LARGEST_CODE >> 10} KiB of bytecode"
            raise error_at(code, code.co_firstlineno, problem, "Split it into several functions.")
    try:
        return Module(reach).translate(signature)
    except RecursionError:
        code = reach.functions[0].__code__
        advice = "Split its longest expression into several statements."
        raise error_at(code, code.co_firstlineno, "the code is nested too deeply", advice) from None


class Module:
    def __init__(self, reach: Reach) -> None:
        self.reach = reach
        self._variants: list[Variant] = []
        self._noisy: set[Variant] = set()
        self._callers: dict[Variant, set[Variant]] = {}
        self.tree = functools.cache(self._tree)
        self.scope = functools.cache(self._scope)
        self.declared = functools.cache(self._declared)
        self.viewed = functools.cache(self._viewed)
        self.changes_arrays = functools.cache(self._changes_arrays)
        self.passed = functools.cache(self._passed)
        self.rebound = functools.cache(self._rebound)

    def _tree(self, number: int) -> Def:
        code = self.reach.functions[number].__code__
        tree = tree_of(code)
        mangle_names(tree, owner_of(code))
        return tree

    def _scope(self, number: int) -> Scope:
        return Scope(self.tree(number))

    def _declared(self, number: int) -> dict[str, Declared]:
        identified, declared = self.scope(number).identified, self.reach.units[number].declared
        return {
            name: kind
            for name, kind in declared.items()
            if name not in identified or not isinstance(kind, Scalar)
        }

    def _changes_arrays(self) -> bool:
        return any(self.scope(number).changes_arrays for number in range(len(self.reach.units)))

    def _passed(self, number: int) -> set[str]:
        """The variables that are handed to a jitted function."""
        jitted = {
            path for path, (sort, _) in self.reach.units[number].meanings.items() if sort == "jit"
        }
        return {
            argument.id
            for node in own_nodes(self.tree(number).body)
            if isinstance(node, ast.Call) and tuple(ast.unparse(node.func).split(".")) in jitted
            for argument in (*node.args, *(each.value for each in node.keywords))
            if isinstance(argument, ast.Name)
        }

    def _rebound(self, number: int) -> set[str]:
        """The globals and cells that the function itself may rebind."""
        nodes = ast.walk(self.tree(number))
        return {name for n in nodes if isinstance(n, ast.Global | ast.Nonlocal) for name in n.names}

    def _viewed(self, number: int) -> set[str]:
        return self.scope(number).indexed | self.passed(number)

    def result_of(self, number: int) -> Scalar | None:
        declared, scope = self.reach.units[number].declared.get("return"), self.scope(number)
        is_object = scope.returns_object or scope.is_resumable
        return declared if isinstance(declared, Scalar) and not is_object else None

    def variant(self, number: int, views: tuple[tuple[Array | None, bool], ...]) -> Variant:
        if (variant := Variant(number, views)) not in self._variants:
            self._variants.append(variant)
        return variant

    def note_call(self, caller: Variant, callee: Variant) -> bool:
        """Gives whether the callee is known to run Python code."""
        self._callers.setdefault(callee, set()).add(caller)
        return callee in self._noisy

    def name_of(self, variant: Variant) -> str:
        name = re.sub(r"\W", "", self.reach.functions[variant.number].__code__.co_name, flags=re.A)
        return f"kw_f{self._variants.index(variant)}_{name}"

    def translate(self, signature: Signature) -> Translation:
        root = self.variant(0, tuple((kind, False) for kind in signature))
        bodies: dict[Variant, list[Line]] = {}
        idle_lines: dict[Variant, int | None] = {}
        while variant := next((each for each in self._variants if each not in bodies), None):
            bodies[variant], is_noisy, idle_lines[variant] = translate_function(self, variant)
            if is_noisy and variant not in self._noisy:
                self._noisy.add(variant)
                for caller in self._callers.get(variant, ()):
                    bodies.pop(caller, None)
        sections = [(each.number, bodies[each]) for each in self._variants]
        translation = self._assembled([*sections, (0, self._entry(root))])
        return translation._replace(idle_line=idle_lines[root] if len(bodies) == 1 else None)

    def _entry(self, root: Variant) -> list[Line]:
        unit, tree = self.reach.units[0], self.tree(0)
        names = parameter_names(unit.function.__code__)
        given = [f"kw_{number}" for number in range(len(names))]
        arguments = [
            converted(
                Value(text), kind, f"{unit.function.__code__.co_name}() argument {name!r}"
            ).text
            if isinstance(kind := self.declared(0).get(name), Scalar)
            else text
            for name, text in zip(names, given, strict=True)
        ]
        call = (
            f"{self.name_of(root)}({', '.join(['kw_functions', 'kw_first_depth()', *arguments])})"
        )
        lines = [f"return {boxed(Value(call, self.result_of(0)))}"]
        if self.scope(0).is_resumable:
            names = ("__name__", "__qualname__")
            copies = [f"made.{name} = kw_item(kw_functions, 0).{name}" for name in names]
            lines = [f"made = {call}", *copies, "return made"]
        return [
            Line(0, f"def kw_entry({', '.join(['kw_functions', *given])}, /):", tree),
            *(Line(1, text, None) for text in lines),
            Line(0, "def kw_locate_with(locator, /):", None),
            Line(1, "kw_set_locator(locator)", None),
        ]

    def _assembled(self, sections: list[tuple[int, list[Line]]]) -> Translation:
        body = "\n".join(line.text for _, lines in sections for line in lines)
        nodes = (node for n, _ in sections for node in own_nodes(self.tree(n).body))
        texts = preamble_for(body, any(isinstance(node, FunctionNode) for node in nodes))
        root = self.reach.functions[0].__code__
        places: Places = {}
        origins = {0: (root, self.tree(0).lineno)}
        for number, lines in sections:
            numbered = {node: n for n, node in enumerate(statements_of(self.tree(number)))}
            texts.append("")
            for depth, text, statement in lines:
                texts.append("    " * depth + text)
                if statement in numbered and statement:
                    places[len(texts)] = number, numbered[statement]
                    origins[len(texts)] = self.reach.functions[number].__code__, statement.lineno
        has_views = re.search(r"\] kw_(view|given)_", body) is not None
        return Translation("\n".join(texts) + "\n", has_views, places, origins)
