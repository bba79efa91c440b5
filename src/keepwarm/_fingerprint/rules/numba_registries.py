"""Code that Numba reaches through its registries and not through a function's globals.

That is `@overload` and its kin, typing templates, lowerings, data models and boxing.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from keepwarm._fingerprint.names import dotted_name
from keepwarm._fingerprint.packages import Distribution, Package, distributions_in, package_of
from keepwarm._introspection import home_namespace, is_written_in_c

if TYPE_CHECKING:
    from keepwarm._fingerprint.walk import Walk

OVERLOAD = "overload "
"""Starts the name, in `Walk.objects`, of a template that keeps what it has compiled."""

NATIVE = frozenset({"keepwarm", "llvmlite", "numba", "numpy", *sys.stdlib_module_names})
"""What Numba knows by itself. Its identity covers whatever is registered from there."""

_TEMPLATE_DETAILS = ("_attr", "_jit_options", "metadata", "prefer_literal")


class _Registration(NamedTuple):
    target: object
    """The function or type that is given a meaning."""
    attribute: str | None
    code: tuple[object, ...]
    """The callables from outside Numba that give the meaning."""
    details: object
    template: type | None = None


def follow_registrations(walk: Walk) -> None:
    if "numba" not in walk.extensions:
        taken: set[int] = set()
        walk.extensions["numba"] = lambda: _extend(walk, taken)


def _extend(walk: Walk, taken: set[int]) -> None:
    # These register only once Numba compiles, so a warm start would not see what they add.
    plugins = _plugins(tuple(sys.path))
    for plugin in plugins:
        walk.depend_on(plugin)
        if plugin.is_editable:
            from numba.core import entrypoints

            entrypoints.init_all()  # Its version says nothing of its code, so that has to be seen.
    for registration in _registrations():
        if id(registration) in taken:
            continue
        author = _author(registration.code[0])
        package = _package(author)
        is_called = getattr(registration.target, "__name__", None) in walk.names_in_code
        if _is_foreign(registration.target) and registration.attribute is None:
            if not walk.name_of(registration.target) and _is_named(registration.target):
                continue
        elif registration.attribute and not _may_be_read(walk, registration.attribute):
            continue
        elif package and (package in plugins or not (registration.attribute or is_called)):
            walk.depend_on(package)
            continue
        taken.add(id(registration))
        name = dotted_name(author)
        walk.bind(f"registration {name}", registration[:4])
        if registration.template:
            walk.name(registration.template, OVERLOAD + name)


def _is_named(target: object) -> bool:
    """Whether the walk would have given the target a name, had it been reached."""
    is_numba_type = any(
        base.__module__.startswith("numba.") for base in getattr(target, "__mro__", ())
    )
    return isinstance(target, FunctionType | type) and not is_numba_type


def _may_be_read(walk: Walk, attribute: str) -> bool:
    # Numba's own code calls the methods of arrays and containers on whatever it is given.
    known = (sys.modules["numpy"].ndarray, dict, list, set, str, complex)
    is_spelled = not walk.names_in_code.isdisjoint((attribute, "getattr", "hasattr"))
    return is_spelled or any(hasattr(kind, attribute) for kind in known)


@functools.lru_cache(maxsize=1)
def _plugins(search_path: tuple[str, ...]) -> list[Distribution]:
    installed = (each for root in search_path for each in distributions_in(root).values())
    return [each for each in installed if b"[numba_extensions]" in each.read("entry_points.txt")]


def _namespace(obj: object) -> dict[str, Any]:
    return obj.__globals__ if isinstance(obj, FunctionType) else home_namespace(obj)


def _package(obj: object) -> Package | None:
    return package_of(_namespace(obj))


def _is_foreign(obj: object) -> bool:
    if not isinstance(obj, FunctionType | type):
        return False
    if isinstance(obj, type) and is_written_in_c(obj):
        return False  # Numba's C types do not say that they are Numba's.
    top = str(_namespace(obj).get("__name__")).partition(".")[0]
    return top not in NATIVE or (top != "numba" and _package(obj) is None)


def _author(obj: object) -> object:
    """The function or class from outside Numba that a callable runs, or None."""
    if _is_foreign(obj):
        return obj
    if isinstance(obj, FunctionType | type) or not callable(obj):
        return None
    if isinstance(obj, functools.partial):
        held = [obj.func, *obj.args, *obj.keywords.values()]
    else:
        held = [type(obj), getattr(obj, "__func__", None), getattr(obj, "__wrapped__", None)]
    return next((author for author in map(_author, held) if author is not None), None)


def _ingredients(obj: object, depth: int = 3) -> Iterator[object]:
    """What one of Numba's own wrappers or templates was made from."""
    if isinstance(obj, staticmethod):
        yield from _ingredients(obj.__func__, depth)
    elif isinstance(obj, str) or _author(obj) is not None:
        yield obj
    elif depth and isinstance(obj, FunctionType):
        for cell in obj.__closure__ or ():
            try:
                yield from _ingredients(cell.cell_contents, depth - 1)
            except ValueError:
                continue


def _registration(target: object, attribute: str | None, *sources: object) -> _Registration | None:
    found = [each for source in sources for each in _ingredients(source)]
    code = tuple(each for each in found if not isinstance(each, str))
    texts = [each for each in found if isinstance(each, str)]
    return _Registration(target, attribute, code, texts) if code else None


def _from_template(template: Any) -> _Registration | None:
    members = vars(template)
    if "_definition_func" in members:
        return None  # An intrinsic, which a function reaches through its globals.
    target = getattr(template, "key", None)
    if "_overload_func" not in members:
        # Numba's decorators put a class of their own over the user's, or around a function.
        bases = [base for base in template.__mro__ if _is_foreign(base) and base is not template]
        methods = [value for value in members.values() if isinstance(value, FunctionType)]
        return _registration(target, None, *bases, *methods)
    found = _registration(target, members.get("_attr"), members["_overload_func"])
    details = [members.get(name) for name in _TEMPLATE_DETAILS]
    inline = template._inline._inline
    return found and found._replace(details=(details, inline), template=template)


def _from_lowering(entry: tuple[Any, ...]) -> _Registration | None:
    implementation, *selector, types = entry
    target = selector[0] if selector else None
    attribute = target if isinstance(target, str) and hasattr(implementation, "attr") else None
    found = _registration(target, attribute, implementation)
    return found and found._replace(details=(found.details, types))


_seen: dict[str, int] = {}
_found: list[_Registration] = []


def _registrations() -> list[_Registration]:
    """All that come from outside Numba. The registries only grow, so each entry is read once."""
    if "numba.extending" not in sys.modules:
        return []
    from numba.core import datamodel, imputils, pythonapi
    from numba.core.typing import templates
    from numba.core.typing.typeof import typeof_impl

    def read(name: str, entries: Any, parse: Any) -> None:
        start = _seen.get(name, 0)
        if len(entries) > start:
            fresh = list(entries)[start:]
            _found.extend(filter(None, map(parse, fresh)))
            _seen[name] = start + len(fresh)

    def from_global(entry: tuple[Any, Any]) -> _Registration | None:
        # Overloads are in both lists.
        made = [t for t in getattr(entry[1], "templates", ()) if "_overload_func" not in vars(t)]
        return _from_template(made[0]) if made else None

    typing, lowering = templates.builtin_registry, imputils.builtin_registry
    read("functions", typing.functions, _from_template)
    read("attributes", typing.attributes, _from_template)
    read("globals", typing.globals, from_global)
    for name in ("functions", "getattrs", "setattrs", "casts", "constants"):
        read(f"lowered {name}", getattr(lowering, name), _from_lowering)
    by_class = {
        "models": datamodel.default_manager._handlers,
        "boxers": pythonapi._boxers.functions,
        "unboxers": pythonapi._unboxers.functions,
        "reflectors": pythonapi._reflectors.functions,
        "typeof": typeof_impl.registry,
    }
    for name, table in by_class.items():
        read(name, list(table.items()), lambda item: _registration(None, None, item[1], item[0]))
    return _found
