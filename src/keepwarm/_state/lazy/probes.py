"""Puts a `with` block around each lazy load, for as long as a call is watched.

Only the moment at which a load ends tells the loaded value from what the call then does to it,
and the load's own reads from the rest. A tracer could see that too, but would slow all code and
fight with debuggers. So the function runs a copy of its code that has the same lines.
"""

from __future__ import annotations

import ast
import copy
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from types import CodeType, FunctionType
from typing import Any

from keepwarm._introspection import (
    ASYNC_GENERATOR,
    COROUTINE,
    GENERATOR,
    original_codes,
    parameter_names,
)
from keepwarm._state.lazy.idioms import Analysis, blocks_of
from keepwarm._state.lazy_sites import Site
from keepwarm.syntax._recompile import recompile

_PLACEHOLDER = "\0keepwarm's probe"
_BLOCK = ".keepwarm"


class _Idle:
    """A probe in a process that was sent the function."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return (lambda value: value) if name == "keep" else (lambda *given: nullcontext(self))


class Probe:
    """The constant that the code calls."""

    def __init__(self, at_site: Callable[..., Any], at_call: Callable[..., Any]) -> None:
        self.at_site, self.at_call = at_site, at_call

    def __reduce__(self) -> Any:
        return _Idle, ()


def _block(method: str, given: list[ast.expr], body: list[ast.stmt], name: str = "") -> ast.stmt:
    call = ast.Call(ast.Attribute(ast.Constant(_PLACEHOLDER), method, ast.Load()), given, [])
    item = ast.withitem(call, ast.Name(name, ast.Store()) if name else None)
    first = body[0]
    block = ast.With(
        [item], [], lineno=first.lineno, end_lineno=first.lineno, col_offset=0, end_col_offset=0
    )
    for node in ast.walk(item):
        if isinstance(node, ast.expr):
            ast.copy_location(node, block)
    block.body = body
    return block


def _arguments(index: int, site: Site) -> list[ast.expr]:
    slot, nothing = site.slots[0], ast.Constant(None)
    is_variable = slot.kind == "variable"
    holder = nothing if is_variable else slot.holder_node or nothing
    if slot.kind == "members" and slot.is_attribute:
        holder = ast.Attribute(holder, slot.name, ast.Load())
    keys = [
        each.key_node if each.kind == "item" and each.key_node else nothing for each in site.slots
    ]
    owner = ast.Name(site.owner, ast.Load()) if site.owner else nothing
    return copy.deepcopy([ast.Constant(index), holder, ast.Tuple(keys, ast.Load()), owner])


def _with_blocks(block: list[ast.stmt], sites: dict[int, tuple[int, Site]]) -> None:
    index = 0
    while index < len(block):
        if found := sites.get(id(block[index])):
            end = index + len(found[1].statements)
            block[index:end] = [_block("at_site", _arguments(*found), block[index:end])]
        else:
            for inner in blocks_of(block[index]):
                _with_blocks(inner, sites)
        index += 1


def _keep_results(block: list[ast.stmt]) -> None:
    for statement in block:
        if isinstance(statement, ast.Return) and statement.value:
            keep = ast.Attribute(ast.Name(_BLOCK, ast.Load()), "keep", ast.Load())
            statement.value = ast.Call(keep, [statement.value], [])
        for inner in blocks_of(statement):
            _keep_results(inner)


def probed_code(
    function: FunctionType, analysis: Analysis, probe: Probe, is_cached: bool
) -> CodeType | None:
    """`is_cached` if an lru_cache keeps the function's results. None if it cannot be done."""
    code = function.__code__
    tree, sites = copy.deepcopy((analysis.tree, analysis.sites))
    _with_blocks(tree.body, {id(each.statements[0]): (n, each) for n, each in enumerate(sites)})
    if is_cached:
        if code.co_flags & (GENERATOR | COROUTINE | ASYNC_GENERATOR) or {"locals", "vars"} & {
            *code.co_names
        }:
            return None
        _keep_results(tree.body)
        given: list[ast.expr] = [ast.Name(name, ast.Load()) for name in parameter_names(code)]
        tree.body = [_block("at_call", given, tree.body, _BLOCK)]
    try:
        new = recompile(ast.fix_missing_locations(tree), code, ())
    except (SyntaxError, ValueError, RecursionError):
        return None
    if new.co_freevars != code.co_freevars:
        return None
    constants = [
        probe if type(each) is str and each == _PLACEHOLDER else each for each in new.co_consts
    ]
    new = new.replace(
        co_consts=tuple(constants), co_name=code.co_name, co_qualname=code.co_qualname
    )
    original_codes[id(new)] = code
    weakref.finalize(new, original_codes.pop, id(new), None).atexit = False
    return new
