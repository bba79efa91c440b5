"""Rules for the objects of Python and its standard library."""

from __future__ import annotations

import copyreg
import functools
import sys
import types
from typing import Any, cast

from keepwarm._fingerprint.base_walk import BaseWalk, Cursor, Rule
from keepwarm._fingerprint.bytecode import CodeSummary
from keepwarm._fingerprint.functions import is_published
from keepwarm._fingerprint.modules import read_extension_of
from keepwarm._fingerprint.names import dotted_name, module_name
from keepwarm._fingerprint.parts import digest_of_buffer
from keepwarm._fingerprint.rules import Alias, Constant, Inert, is_plain_class
from keepwarm._fingerprint.rules.attributes import (
    added_to,
    left_out,
    without_lazy_attributes,
)
from keepwarm._introspection import Unbound, cell_value, has_its_own_pickle, instance_dict


def by_reduction(obj: Any, walk: BaseWalk) -> object:
    """Key an object by what pickle would store of it, and by the attributes that it would not."""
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
    attributes = instance_dict(obj) if type(obj).__dictoffset__ else None
    if isinstance(obj, BaseException):  # It has a dict once anyone has asked for one.
        state = state or None
    if attributes is not None and not items and not pairs and is_plain_class(type(obj)):
        walk.guards.attributes += ((obj, "__class__", type(obj)), (obj, "__dict__", attributes))
        return Constant((type(obj), attributes))
    dropped = left_out(obj, (arguments, state), walk) if has_its_own_pickle(type(obj)) else None
    state = without_lazy_attributes(obj, state, walk)
    stand_in = type(obj), maker, arguments, state, items and list(items), pairs and list(pairs)
    return (*stand_in, dropped) if dropped else stand_in


def by_reduction_with_cursor(generator: Any, walk: BaseWalk, cursor: Cursor) -> object:
    """For a random generator, whose pickled state is how far it has come."""
    kind, maker, arguments, state, *rest = cast(Any, by_reduction(generator, walk))
    return kind, maker, arguments, walk.pinned(generator, state, cursor), *rest


def state_of(obj: object) -> dict[str, object]:
    """An instance's attributes, less those that `functools.wraps` copied onto it."""
    attributes = getattr(obj, "__dict__", {}).items()
    return {name: value for name, value in attributes if name not in _COPIED}


_COPIED = frozenset(functools.WRAPPER_ASSIGNMENTS)


def _by_name(obj: object, walk: BaseWalk) -> object:
    read_extension_of(walk, obj)
    return Constant((type(obj), getattr(obj, "__module__", None), getattr(obj, "__name__", None)))


def _attributes(*names: str) -> Rule:
    def rule(obj: Any, walk: BaseWalk) -> object:
        # The user's subclass may hold more.
        added = [vars(obj)] if hasattr(obj, "__dict__") and not walk.home_of(type(obj)) else []
        return Constant((type(obj), *(getattr(obj, name) for name in names), *added))

    return rule


def inert(obj: object, walk: BaseWalk) -> object:
    """For what has no bearing on results, but for all that the user has added to it."""
    users_class = () if walk.home_of(type(obj)) else (type(obj),)
    added = (*users_class, *added_to(obj, walk).items())
    return Constant(added) if added else Inert


def _pool(pool: Any, walk: BaseWalk) -> object:
    stand_in, initializer = inert(pool, walk), getattr(pool, "_initializer", None)
    return (stand_in, initializer, pool._initargs) if initializer else stand_in


def refused(why: str) -> Rule:
    def refuse(obj: object, walk: BaseWalk) -> object:
        raise TypeError(why)

    return refuse


def _builtin(function: Any, walk: BaseWalk) -> object:
    owner = function.__self__
    if owner is None or isinstance(owner, types.ModuleType):
        read_extension_of(walk, function)
        return Constant((dotted_name(function),))
    return Constant((owner, function.__name__))


def _code(code: types.CodeType, walk: BaseWalk) -> object:
    summary = CodeSummary(code)
    return Constant((types.CodeType, summary.digest, *summary.objects))


def _buffer(obj: Any, walk: BaseWalk) -> object:
    view = memoryview(obj)
    content = view.cast("B") if view.c_contiguous and view.nbytes else view.tobytes()
    return type(obj), view.format, view.shape, digest_of_buffer(content), state_of(obj)


def _enum_member(member: Any, walk: BaseWalk) -> object:
    attributes = walk.as_before(vars(member), vars(member))
    added = [item for item in attributes.items() if not item[0][0] == item[0][-1] == "_"]
    return Constant((type(member), member._name_, member._value_, *added))


def _stream(stream: Any, walk: BaseWalk) -> object:
    if stream is sys.stdout or stream is sys.stderr:
        return Inert
    if stream.closed or not stream.readable():
        if walk.held is not None:  # A call that writes to it is not stored.
            walk.held.append(([stream], list))
        return Inert if walk.home_of(type(stream)) else inert(stream, walk)
    if not hasattr(stream, "getvalue"):
        raise TypeError("it is open for reading")
    position = walk.pinned(stream, stream.tell(), _POSITION)
    stand_in = type(stream), stream.getvalue(), position
    return (*stand_in, attributes) if (attributes := state_of(stream)) else stand_in


def _cached_property(descriptor: Any, walk: BaseWalk) -> object:
    function = descriptor.func.__wrapped__ if type(descriptor.func) is Alias else descriptor.func
    added = [] if walk.home_of(type(descriptor)) else [vars(descriptor) | {"func": function}]
    return Constant((type(descriptor), function, *added))


def _cached_function(function: Any, walk: BaseWalk) -> object:
    if is_published(walk, function):
        return _by_name(function, walk)
    return Constant((type(function), function.__wrapped__, walk.cache_content(function)))


def _random(generator: Any, walk: BaseWalk) -> object:
    # `from random import random` must mean what `random.random` does.
    is_global = generator is sys.modules["random"].random.__self__
    if is_global:
        return Constant(("global random state",))
    return by_reduction_with_cursor(generator, walk, _DRAWS)


def _path(path: Any, walk: BaseWalk) -> object:
    if type(path).__module__.partition(".")[0] != "pathlib":
        return type(path), str(path), by_reduction(path, walk)
    return Constant((type(path), str(path)))


def _context_variable(variable: Any, walk: BaseWalk) -> object:
    try:
        return variable.name, variable.get()
    except LookupError:
        return variable.name, Unbound


def _proxied(proxy: Any, walk: BaseWalk) -> object:
    return type(proxy), dict(proxy)


_INERT = (
    "_thread.RLock",
    "_thread.lock",
    "asyncio.locks.Condition",
    "asyncio.locks.Lock",
    "asyncio.locks.Semaphore",
    "logging.Handler",
    "logging.Logger",
    "logging.LoggerAdapter",
    "multiprocessing.synchronize.SemLock",
    "threading.Barrier",
    "threading.Condition",
    "threading.Semaphore",
)
_POSITION = Cursor(lambda stream: stream.tell(), lambda stream, at: stream.seek(at))
_DRAWS = Cursor(lambda random: random.getstate(), lambda random, state: random.setstate(state))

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
    functools.cached_property: _cached_property,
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
    "_thread._local": lambda local, walk: (type(local), vars(local)),
    "_io._IOBase": _stream,
    "_struct.Struct": _attributes("format"),
    "array.array": _buffer,
    "concurrent.futures._base.Executor": _pool,
    "multiprocessing.pool.Pool": _pool,
    "http.cookiejar.CookieJar": lambda jar, walk: (type(jar), list(jar)),  # It notes the time.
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
    "unittest.mock.NonCallableMock": refused("a mock, which keeps a record of its calls"),
    "weakref.ReferenceType": lambda reference, walk: (type(reference), reference()),
}
if sys.version_info >= (3, 12):  # To pickle it warns, and from 3.14 fails.
    RULES["itertools.count"] = lambda counter, walk: (type(counter), repr(counter))
