"""What is known of a function and of the jitted functions that it calls."""

from __future__ import annotations

import ast
import functools
import re
from typing import NamedTuple

from keepwarm.cython._places import tree_of
from keepwarm.cython._reach import JitDependencies
from keepwarm.cython._translate.scopes import Scope, mangle_names, own_nodes
from keepwarm.cython._types import Array, Declared, Scalar
from keepwarm.syntax._nodes import Def
from keepwarm.syntax._recompile import owner_of


class Variant(NamedTuple):
    number: int
    views: tuple[tuple[Array | None, bool], ...]
    """For each parameter: its type if it is an array, and whether the caller passes a view."""


class Module:
    def __init__(self, reach: JitDependencies) -> None:
        self.reach = reach
        self.variants: list[Variant] = []
        self.noisy: set[Variant] = set()
        self.callers: dict[Variant, set[Variant]] = {}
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
        if (variant := Variant(number, views)) not in self.variants:
            self.variants.append(variant)
        return variant

    def note_call(self, caller: Variant, callee: Variant) -> bool:
        """Gives whether the callee is known to run Python code."""
        self.callers.setdefault(callee, set()).add(caller)
        return callee in self.noisy

    def name_of(self, variant: Variant) -> str:
        name = re.sub(r"\W", "", self.reach.functions[variant.number].__code__.co_name, flags=re.A)
        return f"kw_f{self.variants.index(variant)}_{name}"
