"""Writes a function and the jitted functions that it calls as one Cython module."""

from __future__ import annotations

import re
from types import CodeType
from typing import NamedTuple

from keepwarm._introspection import parameter_names
from keepwarm.cython._arguments import Signature
from keepwarm.cython._errors import CompileError, error_at
from keepwarm.cython._places import Places, statements_of
from keepwarm.cython._reach import JitDependencies
from keepwarm.cython._translate.frame import Line
from keepwarm.cython._translate.function import translate_function
from keepwarm.cython._translate.module import Module, Variant
from keepwarm.cython._translate.preamble import preamble_for
from keepwarm.cython._translate.scopes import own_nodes
from keepwarm.cython._translate.values import Value, boxed, converted
from keepwarm.cython._types import Scalar
from keepwarm.syntax._nodes import FunctionNode

_LARGEST_CODE = 256 << 10  # Some 10,000 lines, which take a C compiler many minutes.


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


def translate(reach: JitDependencies, signature: Signature) -> Translation:
    for code in (function.__code__ for function in reach.functions):
        if len(code.co_code) > _LARGEST_CODE:
            problem = f"{code.co_name} has more than {_LARGEST_CODE >> 10} KiB of bytecode"
            raise error_at(code, code.co_firstlineno, problem, "Split it into several functions.")
    try:
        return _translate(Module(reach), signature)
    except RecursionError:
        code = reach.functions[0].__code__
        advice = "Split its longest expression into several statements."
        raise error_at(code, code.co_firstlineno, "the code is nested too deeply", advice) from None


def _translate(module: Module, signature: Signature) -> Translation:
    root = module.variant(0, tuple((kind, False) for kind in signature))
    bodies: dict[Variant, list[Line]] = {}
    idle_lines: dict[Variant, int | None] = {}
    while variant := next((each for each in module.variants if each not in bodies), None):
        bodies[variant], is_noisy, idle_lines[variant] = translate_function(module, variant)
        if is_noisy and variant not in module.noisy:
            module.noisy.add(variant)
            for caller in module.callers.get(variant, ()):
                bodies.pop(caller, None)
    sections = [(each.number, bodies[each]) for each in module.variants]
    translation = _assembled(module, [*sections, (0, _entry(module, root))])
    return translation._replace(idle_line=idle_lines[root] if len(bodies) == 1 else None)


def _entry(module: Module, root: Variant) -> list[Line]:
    unit, tree = module.reach.units[0], module.tree(0)
    names = parameter_names(unit.function.__code__)
    given = [f"kw_{number}" for number in range(len(names))]
    arguments = [
        converted(Value(text), kind, f"{unit.function.__code__.co_name}() argument {name!r}").text
        if isinstance(kind := module.declared(0).get(name), Scalar)
        else text
        for name, text in zip(names, given, strict=True)
    ]
    call = f"{module.name_of(root)}({', '.join(['kw_functions', 'kw_first_depth()', *arguments])})"
    lines = [f"return {boxed(Value(call, module.result_of(0)))}"]
    if module.scope(0).is_resumable:
        names = ("__name__", "__qualname__")
        copies = [f"made.{name} = kw_item(kw_functions, 0).{name}" for name in names]
        lines = [f"made = {call}", *copies, "return made"]
    return [
        Line(0, f"def kw_entry({', '.join(['kw_functions', *given])}, /):", tree),
        *(Line(1, text, None) for text in lines),
        Line(0, "def kw_locate_with(locator, /):", None),
        Line(1, "kw_set_locator(locator)", None),
    ]


def _assembled(module: Module, sections: list[tuple[int, list[Line]]]) -> Translation:
    body = "\n".join(line.text for _, lines in sections for line in lines)
    nodes = (node for n, _ in sections for node in own_nodes(module.tree(n).body))
    texts = preamble_for(body, any(isinstance(node, FunctionNode) for node in nodes))
    root = module.reach.functions[0].__code__
    places: Places = {}
    origins = {0: (root, module.tree(0).lineno)}
    for number, lines in sections:
        numbered = {node: n for n, node in enumerate(statements_of(module.tree(number)))}
        texts.append("")
        for depth, text, statement in lines:
            texts.append("    " * depth + text)
            if statement in numbered and statement:
                places[len(texts)] = number, numbered[statement]
                origins[len(texts)] = module.reach.functions[number].__code__, statement.lineno
    has_views = re.search(r"\] kw_(view|given)_", body) is not None
    return Translation("\n".join(texts) + "\n", has_views, places, origins)
