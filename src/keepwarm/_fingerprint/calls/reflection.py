"""What a key leaves out as cosmetic or out of reach counts once the code asks for it by name."""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING, Any

from keepwarm._fingerprint.functions import is_published
from keepwarm._fingerprint.names import dotted_name

if TYPE_CHECKING:
    from keepwarm._fingerprint.calls.walk import CallWalk


def _subclasses(obj: Any) -> object:
    # Not by identity: a cell that is run again leaves its old classes there until they are freed.
    found: Any = type.__subclasses__(obj) if isinstance(obj, type) else ()
    return tuple({dotted_name(each): each for each in found}.values())


def _annotations(obj: Any) -> object:
    try:
        return tuple(obj.__annotations__.items()) if type(obj) is FunctionType else ()
    except NameError:  # Since 3.14 they are evaluated only now.
        return ()


def _docstring(obj: Any) -> object:
    # On some classes written in C it is the descriptor for their instances' docstrings.
    return obj.__doc__ if isinstance(obj.__doc__, str) else None


_ASPECTS = {
    "subclasses": ({"__subclasses__"}, _subclasses),
    "docstring": ({"getdoc", "__doc__"}, _docstring),
    "annotations": ({"__annotations__", "get_annotations", "get_type_hints"}, _annotations),
}


def reflect(walk: CallWalk, done: set[tuple[str, str]]) -> None:
    for aspect, (names, read) in _ASPECTS.items():
        *above, _ = walks = walk.lineage()
        if all(names.isdisjoint(each.attributes_read) for each in walks):
            continue
        if not all(names.isdisjoint(each.attributes_read) for each in above):
            walks = [walk]  # Those above have covered their own.
        for name, obj in [item for each in walks for item in each.objects.items()]:
            if (aspect, name) in done or not callable(obj) or is_published(walk, obj):
                continue
            done.add((aspect, name))
            if getattr(obj, "__module__", None) != "builtins":
                if value := read(obj):
                    walk.bind(f"{aspect} of {name}", value)
                walk.guards.contents.append(_still(read, obj, value))


def _still(read: Any, obj: object, value: object) -> Any:
    return lambda: read(obj) == value
