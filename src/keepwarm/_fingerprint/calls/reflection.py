"""What a key leaves out as cosmetic or out of reach counts wherever code could look at it.

Where the user's code asks for it by name, it is in the key. Where only a text or a library might,
it is among the entry's conditions, so that nothing has to be worked out for a hit.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from types import FunctionType
from typing import Any

from blake3 import blake3

from keepwarm._fingerprint.calls.base import BaseCallWalk
from keepwarm._fingerprint.functions import is_published
from keepwarm._fingerprint.names import dotted_name
from keepwarm._fingerprint.walk import Walk
from keepwarm._introspection import code_of, codes_in

# No result of theirs depends on the docstrings or annotations of the code that they are given.
_LIBRARIES_THAT_ONLY_CALL = frozenset(
    {"python", "keepwarm", "numpy", "scipy", "pandas", "polars", "pyarrow", "xarray", "h5py"}
    | {"scikit_learn", "joblib", "numba", "torch", "keras", "matplotlib", "pillow", "tqdm"}
    | {"jax", "jaxlib", "flax", "optax", "equinox", "diffrax", "attrs", "requests", "sympy"}
)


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


def _order(obj: Any) -> object:
    return [name for name in vars(obj) if not name.endswith("__")] if isinstance(obj, type) else ()


def _source(obj: Any) -> object:
    import inspect

    with suppress(OSError, TypeError):
        return inspect.getsource(obj)
    return None


_READERS: dict[str, Callable[[Any], object]] = {
    "subclasses": _subclasses,
    "docstring": _docstring,
    "annotations": _annotations,
    "order": _order,
    "source": _source,
}
_IN_THE_KEY = {
    "subclasses": {"__subclasses__"},
    "docstring": {"getdoc", "__doc__"},
    "annotations": {"__annotations__", "get_annotations", "get_type_hints"},
}
_READ_EVERYTHING = {"attrgetter", "dir", "doctest", "getmembers", "help", "inspect", "pydoc"}
_IN_CONDITIONS = {
    "subclasses": _IN_THE_KEY["subclasses"],
    "docstring": _IN_THE_KEY["docstring"] | _READ_EVERYTHING | {"vars", "__dict__", "render_doc"},
    "annotations": _IN_THE_KEY["annotations"] | _READ_EVERYTHING | {"signature", "getfullargspec"},
    "order": {"vars", "__dict__", "classify_class_attrs"},
    "source": {"getsource", "getsourcelines"},
}
_READ_BY_LIBRARIES = ("docstring", "annotations", "order")
_REFERRED_TO = "aspect code that an annotation or a subclass refers to"


def _is_users(walk: Walk, obj: Any) -> bool:
    is_built_in = getattr(obj, "__module__", None) == "builtins"
    return callable(obj) and not is_built_in and not is_published(walk, obj)


def reflect(walk: BaseCallWalk, done: set[tuple[str, str]]) -> None:
    for aspect, names in _IN_THE_KEY.items():
        *above, _ = walks = walk.lineage()
        if all(names.isdisjoint(each.attributes_read) for each in walks):
            continue
        if not all(names.isdisjoint(each.attributes_read) for each in above):
            walks = [walk]  # Those above have covered their own.
        read = _READERS[aspect]
        for name, obj in [item for each in walks for item in each.objects.items()]:
            if (aspect, name) not in done and _is_users(walk, obj):
                done.add((aspect, name))
                if value := read(obj):
                    walk.bind(f"{aspect} of {name}", value)
                walk.guards.contents.append(_still(read, obj, value))


def _still(read: Any, obj: object, value: object) -> Any:
    return lambda: read(obj) == value


def _states_of(subjects: Iterable[tuple[str, str]], walk: BaseCallWalk) -> dict[str, str]:
    """Conditions for pairs of an aspect and a node's name.

    One walk takes them all, since most annotations lead to the same few types.
    """
    shared = Walk(walk.own if walk.travels else ())
    shared.tolerant, shared.travels = True, walk.travels
    states = {}
    for aspect, name in sorted(set(subjects)):
        token = shared.token(_READERS[aspect](walk.named(name)), "value")
        states[f"aspect {aspect} of {name}"] = blake3(token).hexdigest(8)
    if states:
        shared.finish()
        states[_REFERRED_TO] = shared.parts.key()[:16]
    return states


def _names_used_as_values(walk: BaseCallWalk) -> Iterator[str]:
    """The globals and attributes that some code loads for more than calling them."""
    import dis

    for function, _ in walk.all_functions():
        for code in codes_in(code_of(function)):
            is_called = False
            for step, after in pairwise(dis.get_instructions(code)):
                if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_ATTR", "LOAD_METHOD"):
                    is_called = is_called and step.opname == "LOAD_ATTR"
                    is_called |= "NULL" in step.argrepr or step.opname == "LOAD_METHOD"
                    if not is_called and after.opname != "PUSH_NULL":
                        yield step.argval
                else:
                    is_called = False


def conditions_of(walk: BaseCallWalk) -> dict[str, str]:
    walks = walk.lineage()
    words = set().union(*(each.attributes_read for each in walks))
    words.update(word for text in walk.texts() if "__" in text for word in re.findall(r"\w+", text))
    used = {package.name for each in walks for package in each.libraries}
    asked = [aspect for aspect, names in _IN_CONDITIONS.items() if not names.isdisjoint(words)]
    if not asked and used <= _LIBRARIES_THAT_ONLY_CALL:
        return {}
    nodes = {n: obj for each in walks for n, obj in each.objects.items() if _is_users(walk, obj)}
    nodes = {name: obj for name, obj in nodes.items() if not walk.home_of(obj)}
    subjects = [(aspect, name) for aspect in asked for name in nodes]
    if not used <= _LIBRARIES_THAT_ONLY_CALL:
        values = set(_names_used_as_values(walk))
        held = set().union(*(each.passed_around for each in walks))
        for name, obj in nodes.items():
            own_name = getattr(obj, "__qualname__", ".")
            if isinstance(obj, type) or id(obj) in held or own_name in values or "." in own_name:
                subjects += ((aspect, name) for aspect in _READ_BY_LIBRARIES)
    return _states_of(subjects, walk)


def first_difference(walk: BaseCallWalk, conditions: Mapping[str, str]) -> str | None:
    own = [each for each in conditions if each.startswith("aspect ") and each != _REFERRED_TO]
    places = (each.removeprefix("aspect ").partition(" of ") for each in own)
    now = _states_of(((aspect, name) for aspect, _, name in places), walk)
    changed = (each for each, state in now.items() if conditions.get(each) != state)
    return next((each.replace("aspect", "the", 1) for each in changed), None)
