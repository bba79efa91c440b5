"""Code that Numba reaches through its registries and not through a function's globals.

That is `@overload` and its kin, typing templates, lowerings, data models and boxing.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, NamedTuple

from keepwarm._fingerprint.base_walk import BaseWalk
from keepwarm._fingerprint.names import dotted_name
from keepwarm._fingerprint.packages import (
    Distribution,
    Package,
    distributions_in,
    package_of,
    shipped_packages,
)
from keepwarm._introspection import home_namespace, is_written_in_c

OVERLOAD = "overload "
"""Starts the name, in `BaseWalk.objects`, of a template that keeps what it has compiled."""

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
    subjects: tuple[type, ...] = ()
    """Classes from outside Numba. If it has any, it applies only where one of them is met."""


KnowsType = Callable[[type, Package | None], bool]


def follow_registrations(walk: BaseWalk, knows_type: KnowsType | None = None) -> None:
    """`knows_type` is for a walk that has all the types that the compiler will be given.

    That of a memoized call has not, as its Python may make others.
    """
    if "numba" not in walk.extensions:
        taken: set[int] = set()
        walk.extensions["numba"] = lambda: _extend(walk, taken, knows_type)


def _is_out_of_play(walk: BaseWalk, found: _Registration, knows_type: KnowsType) -> bool:
    if all(type(each).__module__.startswith("numba.np.ufunc.") for each in found.code):
        return True  # The methods that Numba gives a ufunc, which counts where it is reached.
    known = (knows_type(each, walk.package_of(_namespace(each))) for each in found.subjects)
    return bool(found.subjects) and not any(known)


def _extend(walk: BaseWalk, taken: set[int], knows_type: KnowsType | None) -> None:
    # These register only once Numba compiles, so a warm start would not see what they add.
    plugins = installed_plugins()
    for plugin in plugins:
        is_shipped = walk.travels and plugin.name in shipped_packages
        if not is_shipped:
            walk.depend_on(plugin)
        if is_shipped or plugin.is_editable:
            from numba.core import entrypoints

            entrypoints.init_all()  # Its version says nothing of its code, so that has to be seen.
    for registration in _registrations():
        if id(registration) in taken:
            continue
        author = _author(registration.code[0])
        package = walk.package_of(_namespace(author))
        if knows_type and (package in plugins or _is_out_of_play(walk, registration, knows_type)):
            continue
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


def _may_be_read(walk: BaseWalk, attribute: str) -> bool:
    # Numba's own code calls the methods of arrays and containers on whatever it is given.
    known = (sys.modules["numpy"].ndarray, dict, list, set, str, complex)
    is_spelled = not walk.names_in_code.isdisjoint((attribute, "getattr", "hasattr"))
    return is_spelled or any(hasattr(kind, attribute) for kind in known)


def installed_plugins() -> list[Distribution]:
    """The packages that extend Numba through an entry point."""
    return _plugins(tuple(sys.path))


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


def _about(found: _Registration | None, *subjects: object) -> _Registration | None:
    """Note the classes among Numba types, classes of such, and classes of values."""
    classes = (each if isinstance(each, type) else type(each) for each in subjects)
    return found and found._replace(subjects=tuple(filter(_is_foreign, classes)))


def _types_among(*targets: object) -> list[object]:
    base = sys.modules["numba.core.types"].Type
    return [t for t in targets if issubclass(t if isinstance(t, type) else type(t), base)]


def _from_template(template: Any) -> _Registration | None:
    members = vars(template)
    if "_definition_func" in members:
        return None  # An intrinsic, which a function reaches through its globals.
    target = getattr(template, "key", None)
    if "_overload_func" not in members:
        # Numba's decorators put a class of their own over the user's, or around a function.
        bases = [base for base in template.__mro__ if _is_foreign(base) and base is not template]
        methods = [value for value in members.values() if isinstance(value, FunctionType)]
        return _about(_registration(target, None, *bases, *methods), *_types_among(target))
    found = _registration(target, members.get("_attr"), members["_overload_func"])
    found = _about(found, *_types_among(target))
    details = [members.get(name) for name in _TEMPLATE_DETAILS]
    inline = template._inline._inline
    return found and found._replace(details=(details, inline), template=template)


def _from_lowering(entry: tuple[Any, ...]) -> _Registration | None:
    implementation, *selector, types = entry
    target = selector[0] if selector else None
    attribute = target if isinstance(target, str) and hasattr(implementation, "attr") else None
    # A cast or a constructor may make a type that nothing has named yet, but takes a known one.
    given = types[:1] if not selector else types
    found = _about(_registration(target, attribute, implementation), *_types_among(*given))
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

    def from_class(entry: tuple[Any, Any]) -> _Registration | None:
        return _about(_registration(None, None, entry[1], entry[0]), entry[0])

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
        read(name, list(table.items()), from_class)
    return _found
