"""Whether a result that version 0.1 stored may be one that would not be stored now.

That version left unkeyed lists and floats that only grew, and globals that were only set. Those
have other keys now. What is left is where it took any filling of a None or of a dict for a lazy
load, let the environment be changed, and gave back copies.
"""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from keepwarm._introspection import Unbound, code_of, instance_dict
from keepwarm._state.lazy.idioms import Analysis, analysis_of
from keepwarm._state.lazy.slots import stores_in
from keepwarm._state.lazy.uses import is_proved
from keepwarm._state.live import LiveObjects
from keepwarm._state.walk import StateWalk

_ADD_TO_A_DICT = frozenset({"setdefault", "update"})
_SET_VARIABLES = frozenset({"load_dotenv", "putenv", "unsetenv"})
_MOST_COMPARED = 100


def _fillable_names(walk: StateWalk) -> set[str]:
    """Those of the Nones and dicts that the function holds. Changes to arguments were refused."""
    found: list[tuple[Any, object]] = [("environ", {})]
    for each in walk.lineage()[:-1] or [walk]:
        found += (item[1:] for item in each.guards.items)
        found += ((part.rpartition(".")[2], value) for part, value in each.roots.items())
        for _, _, obj in each.hashed.values():
            found += (instance_dict(obj) or {}).items()
    return {
        name
        for name, value in found
        if value is None or value is Unbound or isinstance(value, dict)
    }


def _targets(analysis: Analysis) -> Iterator[tuple[ast.expr, str]]:
    """What a function sets or adds to outside its lazy loads, each with its last name."""
    proved = {
        id(node) for site in analysis.sites for each in site.statements for node in ast.walk(each)
    }
    counting = {
        id(n.target)
        for n in ast.walk(analysis.tree)
        if isinstance(n, ast.AugAssign) and isinstance(n.value, ast.Constant)
    }
    targets = [each for each in stores_in(analysis.tree.body) if id(each) not in counting]
    for node in ast.walk(analysis.tree):
        if isinstance(node, ast.Attribute) and node.attr in _ADD_TO_A_DICT:
            targets.append(ast.Subscript(node.value, node))
            proved.update([id(targets[-1])] if id(node) in proved else [])
    for target in (each for each in targets if id(each) not in proved):
        holder = target.value if isinstance(target, ast.Subscript) else target
        if name := getattr(holder, "id", None) or getattr(holder, "attr", None):
            yield target, name


def doubt_about_changes(walk: StateWalk) -> str | None:
    """The name of something that the call may have changed unnoticed."""
    pairs = walk.all_functions()
    functions = [function for function, _ in pairs]
    classes = [
        node for each in walk.lineage() for node in each.objects.values() if isinstance(node, type)
    ]
    if name := next(
        (
            c.__name__
            for c in classes
            if issubclass(c, Counter | defaultdict) and not walk.home_of(c)
        ),
        None,
    ):
        return f"the attributes of a {name}"
    if any(isinstance(value, defaultdict) for value in walk.lineage()[0].roots.values()):
        return "a defaultdict"
    fillable = _fillable_names(walk)
    for function, summary in pairs:
        if not _SET_VARIABLES.isdisjoint(summary.names):
            return "the environment"
        sets = summary.sets_beyond_locals or not _ADD_TO_A_DICT.isdisjoint(summary.names)
        has_dicts = any(type(each) is dict for each in function.__defaults__ or ())
        if not sets or (
            fillable.isdisjoint((*summary.names, *function.__code__.co_freevars)) and not has_dicts
        ):
            continue
        if not (analysis := analysis_of(code_of(function))):
            return f"what {function.__qualname__} sets"
        for target, name in _targets(analysis):
            is_local = (
                isinstance(getattr(target, "value", target), ast.Name)
                and not isinstance(target, ast.Attribute)
                and name in analysis.scope.locals
            )
            if is_local and isinstance(target, ast.Subscript):  # It may be another name for a dict.
                source = analysis.scope.only_value_of(name)
                name = getattr(source, "id", None) or getattr(source, "attr", "")
                is_local = False
            if name in fillable and not is_local and function.__name__ != "__init__":
                return name
        for site in analysis.sites:
            if not is_proved(function, site, walk.entry, functions, classes):
                return site.slots[0].name
    return None


def may_be_a_copy(value: Any, live: LiveObjects, walk: StateWalk) -> bool:
    """Whether a result, or one of its members, equals an object that the call can reach."""
    kinds = {type(obj) for _, obj in live.tokens.values()}
    members = (
        value.values() if type(value) is dict else value if type(value) in (list, tuple) else ()
    )
    probe = walk.probe()
    probe.tolerant = True
    try:
        candidates = (
            each for each in (value, *islice(members, _MOST_COMPARED)) if type(each) in kinds
        )
        return any(
            probe.token(each, "") in live.by_token for each in candidates if _is_not_empty(each)
        )
    finally:
        probe.release()


def _is_not_empty(value: Any) -> bool:
    return type(value) not in (dict, list, set) or bool(value)
