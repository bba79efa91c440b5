"""Rules for the objects of Python and its standard library."""

from __future__ import annotations

import copyreg
import functools
import sys
import types
from typing import TYPE_CHECKING, Any

from keepwarm._fingerprint.bytecode import CodeSummary
from keepwarm._fingerprint.functions import is_published
from keepwarm._fingerprint.modules import read_extension_of
from keepwarm._fingerprint.names import dotted_name, module_name
from keepwarm._fingerprint.parts import digest_of_buffer
from keepwarm._fingerprint.rules import Alias, Constant, Inert, Rule
from keepwarm._introspection import Unbound, cell_value, is_written_in_c

if TYPE_CHECKING:
    from keepwarm._fingerprint.walk import Walk


def by_reduction(obj: Any, walk: Walk) -> object:
    """Key an object by what pickle would store of it."""
    if callable(obj) and is_published(walk, obj):
        return _by_name(obj, walk)
    reducer = copyreg.dispatch_table.get(type(obj))
    reduction: Any = reducer(obj) if reducer else obj.__reduce_ex__(4)
    if isinstance(reduction, str):
        # Stored as a name, which says nothing of what a user's object holds.
        read_extension_of(walk, obj)
        held = None if walk.home_of(obj) else state_of(obj)
        return type(obj), module_name(getattr(obj, "__module__", None)), reduction, held
    maker, arguments, state, items, pairs = (*reduction, None, None, None)[:5]
    if type(attributes := getattr(obj, "__dict__", None)) is dict:
        walk.instance_dict(obj, attributes, functools.cached_property)
        if items is None and pairs is None and _is_only_its_attributes(type(obj)):
            walk.guards.attributes += ((obj, "__class__", type(obj)), (obj, "__dict__", attributes))
            return Constant((type(obj), attributes))
    return type(obj), maker, arguments, state, items and list(items), pairs and list(pairs)


def _is_only_its_attributes(kind: type) -> bool:
    """Whether instances are plain Python objects, which pickle in the default way."""
    return kind not in copyreg.dispatch_table and not any(
        is_written_in_c(base)
        or vars(base).get("__slots__")
        or not _PICKLE_HOOKS.isdisjoint(vars(base))
        for base in kind.__mro__[:-1]
    )


def state_of(obj: object) -> dict[str, object]:
    """An instance's attributes, less those that `functools.wraps` copied onto it."""
    attributes = getattr(obj, "__dict__", {}).items()
    return {name: value for name, value in attributes if name not in _COPIED}


_COPIED = frozenset(functools.WRAPPER_ASSIGNMENTS)
_PICKLE_HOOKS = frozenset(
    {"__getnewargs__", "__getnewargs_ex__", "__getstate__", "__reduce__", "__reduce_ex__"}
)


def _by_name(obj: object, walk: Walk) -> object:
    read_extension_of(walk, obj)
    return Constant((type(obj), getattr(obj, "__module__", None), getattr(obj, "__name__", None)))


def _attributes(*names: str) -> Rule:
    def rule(obj: Any, walk: Walk) -> object:
        # The user's subclass may hold more.
        added = [vars(obj)] if hasattr(obj, "__dict__") and not walk.home_of(type(obj)) else []
        return Constant((type(obj), *(getattr(obj, name) for name in names), *added))

    return rule


def inert(obj: object, walk: Walk) -> object:
    return Inert


def _builtin(function: Any, walk: Walk) -> object:
    owner = function.__self__
    if owner is None or isinstance(owner, types.ModuleType):
        read_extension_of(walk, function)
        return Constant((dotted_name(function),))
    return Constant((owner, function.__name__))


def _code(code: types.CodeType, walk: Walk) -> object:
    summary = CodeSummary(code)
    return Constant((types.CodeType, summary.digest, *summary.objects))


def _buffer(obj: Any, walk: Walk) -> object:
    view = memoryview(obj)
    content = view.cast("B") if view.c_contiguous and view.nbytes else view.tobytes()
    return type(obj), view.format, view.shape, digest_of_buffer(content), state_of(obj)


def _enum_member(member: Any, walk: Walk) -> object:
    added = [item for item in vars(member).items() if not item[0].endswith("_")]
    return Constant((type(member), member._name_, member._value_, *added))


def _stream(stream: Any, walk: Walk) -> object:
    if stream is sys.stdout or stream is sys.stderr or stream.closed or not stream.readable():
        return Inert
    if hasattr(stream, "getvalue"):
        return type(stream), stream.getvalue(), stream.tell()
    raise TypeError("it is open for reading")


def _cached_function(function: Any, walk: Walk) -> object:
    if is_published(walk, function):
        return _by_name(function, walk)
    return Constant((type(function), function.__wrapped__, walk.cache_content(function)))


def _random(generator: Any, walk: Walk) -> object:
    # `from random import random` must mean what `random.random` does.
    is_global = generator is sys.modules["random"].random.__self__
    return Constant(("global random state",)) if is_global else by_reduction(generator, walk)


def _path(path: Any, walk: Walk) -> object:
    if type(path).__module__.partition(".")[0] != "pathlib":
        return type(path), str(path), by_reduction(path, walk)
    return Constant((type(path), str(path)))


def _context_variable(variable: Any, walk: Walk) -> object:
    try:
        return variable.name, variable.get()
    except LookupError:
        return variable.name, Unbound


def _proxied(proxy: Any, walk: Walk) -> object:
    return type(proxy), dict(proxy)


_INERT = (
    "_thread.RLock",
    "_thread.lock",
    "asyncio.locks.Condition",
    "asyncio.locks.Lock",
    "asyncio.locks.Semaphore",
    "concurrent.futures._base.Executor",
    "logging.Handler",
    "logging.Logger",
    "logging.LoggerAdapter",
    "multiprocessing.pool.Pool",
    "multiprocessing.synchronize.SemLock",
    "rich.console.Console",
    "threading.Barrier",
    "threading.Condition",
    "threading.Semaphore",
)

RULES: dict[type | str, Rule] = {
    **dict.fromkeys(_INERT, inert),
    Alias: lambda alias, walk: walk.rule_for(type(alias.__wrapped__))(alias.__wrapped__, walk),
    bytearray: _buffer,
    memoryview: _buffer,
    set: lambda obj, walk: (type(obj), set(obj), state_of(obj)),
    frozenset: lambda obj, walk: (type(obj), frozenset(obj), state_of(obj)),
    range: _attributes("start", "stop", "step"),
    slice: _attributes("start", "stop", "step"),
    property: _attributes("fget", "fset", "fdel"),
    classmethod: _attributes("__func__"),
    staticmethod: _attributes("__func__"),
    functools.cached_property: _attributes("func"),
    # Its reduction changes once anyone has asked for its __dict__.
    functools.partial: lambda f, walk: (type(f), f.func, f.args, f.keywords, state_of(f)),
    types.BuiltinFunctionType: _builtin,
    types.CellType: lambda cell, walk: (types.CellType, cell_value(cell)),
    types.ClassMethodDescriptorType: _attributes("__objclass__", "__name__"),
    types.CodeType: _code,
    types.DynamicClassAttribute: _attributes("fget", "fset", "fdel"),
    types.MappingProxyType: _proxied,
    types.MethodType: _attributes("__func__", "__self__"),
    type({}.keys()): lambda view, walk: (type(view), list(view)),
    type({}.values()): lambda view, walk: (type(view), list(view)),
    type({}.items()): lambda view, walk: (type(view), list(view)),
    "_collections._tuplegetter": lambda getter, walk: Constant(getter.__reduce__()[1][:1]),
    "collections._tuplegetter": lambda getter, walk: Constant(getter.__reduce__()[1][:1]),
    "_contextvars.ContextVar": _context_variable,
    "_thread._local": lambda local, walk: (type(local), dict(vars(local))),
    "_io._IOBase": _stream,
    "_struct.Struct": _attributes("format"),
    "array.array": _buffer,
    "datetime.timezone": lambda zone, walk: Constant((type(zone), *zone.__getinitargs__())),
    "enum.Enum": _enum_member,
    "functools._lru_cache_wrapper": _cached_function,
    "os._Environ": lambda environ, walk: Constant(("os.environ",)),  # Its reads are observed.
    "pathlib.PurePath": _path,
    "pathlib._local.PurePath": _path,
    "pydantic._internal._decorators.Decorator": _attributes("cls_var_name", "func", "info"),
    "random.Random": _random,
    "re.Pattern": _attributes("pattern", "flags"),
    "typing.ForwardRef": _attributes("__forward_arg__"),
    "typing.TypeVar": _attributes("__name__"),
    "weakref.ReferenceType": lambda reference, walk: (type(reference), reference()),
}
