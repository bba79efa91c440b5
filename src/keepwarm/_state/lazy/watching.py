"""Sets probes on the loaders that a call can reach, and takes them off again."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, Self

from keepwarm._fingerprint.rules import Alias
from keepwarm._introspection import Unbound, code_of
from keepwarm._process import after_fork
from keepwarm._state.lazy.beside import with_a_flag
from keepwarm._state.lazy.candidates import possible_loaders
from keepwarm._state.lazy.loads import Load, LoadLog, holder_of_attributes, places_of, source_for
from keepwarm._state.lazy_tables import (
    CacheTable,
    LazyEntry,
    LazyTable,
    Loader,
    is_immutable,
    tables,
)
from keepwarm._state.walk import StateWalk

if TYPE_CHECKING:
    from keepwarm._state.lazy.idioms import Analysis

current_logs: Callable[[], list[LoadLog]] = list
"""Those of the calls that the running thread or task works for, innermost first."""

# A probe takes microseconds, which is many times what a step of a dynamic program does.
_MOST_PROBED_RUNS = 2000
_CONTAINERS = (dict, list, set)
_UNWATCHED = nullcontext()


class _Swap:
    """One thing put in the place of another, for as long as any call needs it."""

    def __init__(self, get: Callable[[], object], put: Callable[[Any], None], new: object) -> None:
        self.get, self.put, self.old, self.new, self.users = get, put, get(), new, 0


_swaps: dict[object, _Swap] = {}
_lock = threading.RLock()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


after_fork(_after_fork)


class _CachedCall:
    """The `with` block around a run of an lru_cache's function."""

    __slots__ = ("_arguments", "_cached", "_loader", "_logs", "_start", "_table", "_value")

    def __init__(
        self, logs: list[LoadLog], loader: _Loader, cached: Any, table: CacheTable, arguments: Any
    ) -> None:
        self._logs, self._loader, self._cached = logs, loader, cached
        self._table, self._arguments, self._value = table, arguments, None

    def __enter__(self) -> Self:
        self._table.misses += 1
        self._start = self._logs[0].reads.mark(), len(self._logs[0].used)
        return self

    def keep(self, value: Any) -> Any:
        self._value = value
        return value

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        table, value, log = self._table, self._value, self._logs[0]
        function: Any = self._loader.function()
        source = source_for(table, self._logs, function, None, None, self._arguments)
        if kind is not None:
            return
        log.has_loaded = True
        if (log.reads.mark(), len(log.used)) == self._start and is_immutable(value):
            self._loader.count_run(log, self._cached, table, source)
            return
        with log.containing_faults():
            log.add_entry(table, id(value), LazyEntry(source, Unbound, value), value, self._start)
        for each in self._logs:
            each.note_use(self._cached, table, id(value))


class _NoCall(nullcontext["_NoCall"]):
    def __enter__(self) -> Self:
        return self

    def keep(self, value: Any) -> Any:
        return value


class _Loader:
    """A function that has probes."""

    def __init__(self, function: FunctionType, analysis: Analysis, cached: Any) -> None:
        from keepwarm._state.lazy.probes import Probe, probed_code
        from keepwarm.syntax._recompile import owner_of

        self.function = weakref.ref(function)
        self.cached = cached and weakref.ref(cached)
        self.original = function.__code__
        self._sites = analysis.sites
        prefix = f"_{(owner_of(self.original) or '').lstrip('_')}".rstrip("_")
        self._names = [[_mangled(slot.name, prefix) for slot in site.slots] for site in self._sites]
        self._runs = 0
        self.code = probed_code(
            function, analysis, Probe(self._at_site, self._at_call), bool(cached)
        )

    def _at_site(
        self, index: int, holder: Any, keys: tuple[Any, ...], owner: object
    ) -> AbstractContextManager[object]:
        if not (logs := current_logs()) or not (function := self.function()):
            return _UNWATCHED
        site = self._sites[index]
        names = self._names[index]
        if site.fills_more and site.slots[0].kind == "members" and type(holder) not in _CONTAINERS:
            site, holder = with_a_flag(site), owner
        if site.slots[0].kind != "variable" and not any(log.can_reach(holder) for log in logs):
            return _UNWATCHED
        if (
            site.slots[0].owner
            and not site.slots[0].is_attribute
            and not _is_default(function, holder)
        ):
            return _UNWATCHED  # It fills an argument.
        if not (places := places_of(function, site, names, holder, keys)):
            return _UNWATCHED
        if (
            site.slots[0].kind == "item"
            and len(self._sites) == 1
            and (table := tables.get(id(holder)))
        ):
            self.count_run(logs[0], holder, table, next(iter(table.sources.values()), None))
        return Load(logs, function, site, places, owner, holder)

    def _at_call(self, *arguments: Any) -> Any:
        cached = self.cached and self.cached()
        table = tables.get(id(cached))
        if not isinstance(table, CacheTable) or not (logs := current_logs()):
            return _NoCall()
        return _CachedCall(logs, self, cached, table, arguments)

    def count_run(self, log: LoadLog, holder: Any, table: LazyTable, source: Loader | None) -> None:
        self._runs += 1
        if self._runs % _MOST_PROBED_RUNS or source is None or len(table.sources) > 1:
            return
        swap = _swaps.get(id(self.function()))
        is_simple = all(type(entry.digest) is int and not entry.span for entry in log.made)
        if (
            swap
            and swap.users == 1
            and swap.get() is swap.new
            and is_simple
            and len(current_logs()) == 1
        ):
            swap.put(swap.old)
            log.take_the_rest_wholesale(holder, table, source)


def _mangled(name: str, prefix: str) -> str:
    return prefix + name if name.startswith("__") and not name.endswith("__") else name


def _is_default(function: FunctionType, value: object) -> bool:
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    return any(value is each for each in defaults)


_loaders: weakref.WeakKeyDictionary[FunctionType, _Loader] = weakref.WeakKeyDictionary()


def _probed_code(function: FunctionType, cached: Any) -> CodeType | None:
    loader = _loaders.get(function)
    if (
        not loader
        or loader.original is not code_of(function)
        or (loader.cached and loader.cached()) is not cached
    ):
        from keepwarm._state.lazy.idioms import analysis_of

        analysis = analysis_of(code_of(function))
        if (
            not analysis
            or not (analysis.sites or cached)
            or function.__code__ is not code_of(function)
        ):
            return None
        loader = _loaders[function] = _Loader(function, analysis, cached)
    return loader.code


def _watched_property(descriptor: Any) -> Alias:
    function = descriptor.func

    def compute(obj: object) -> object:
        logs = current_logs()
        if not any(log.can_reach(obj) for log in logs) or type(function) is not FunctionType:
            return function(obj)
        load = Load(logs, function, None, [(holder_of_attributes(obj), descriptor.attrname)], obj)
        load.__enter__()
        value = function(obj)
        # The descriptor is about to do the same.
        vars(obj)[descriptor.attrname] = value
        with logs[0].containing_faults():
            load.end([value])
        return value

    return Alias(function, compute)


class _WatchedCache(Alias):
    """Tells which entries of an lru_cache are looked up, as the cache itself does not."""

    def __init__(self, cached: Any) -> None:
        def look_up(*args: Any, **kwargs: Any) -> Any:
            hits = cached.cache_info().hits
            value = cached(*args, **kwargs)
            table = tables.get(id(cached))
            for log in current_logs() if table else ():
                log.note_use(cached, table, id(value))  # type: ignore[arg-type]
                seen = log.cache_hits
                seen[id(cached)] = seen.get(id(cached), 0) + (cached.cache_info().hits == hits + 1)
            return value

        super().__init__(cached, look_up)
        self.__module__ = cached.__module__

    def __reduce__(self) -> Any:
        return self.__wrapped__.__qualname__


def _wanted(walk: StateWalk) -> Iterator[tuple[object, Callable[[], _Swap | None]]]:
    caches = {id(c.__wrapped__): c for each in walk.lineage() for c in each.caches.values()}
    compiled = {
        id(function) for each in walk.lineage() for _, function, _ in each.compiled.values()
    }
    possible = possible_loaders(walk)
    for function, _ in walk.all_functions():
        if id(function) in caches or (id(function) in possible and id(function) not in compiled):
            cached = caches.get(id(function))
            yield id(function), functools.partial(_swap_of_code, function, cached)
    for descriptor in _cached_properties(walk):
        yield (
            id(descriptor),
            functools.partial(_swap_of_attribute, descriptor, "func", _watched_property),
        )
    for cached in caches.values():
        table = tables.get(id(cached))
        if isinstance(table, CacheTable) and table.is_large:
            table.stand_in = table.stand_in or _WatchedCache(cached)
            for namespace, name, value in (
                item for each in walk.lineage() for item in each.guards.items
            ):
                if value is cached and type(namespace) is dict:
                    get, put = (
                        functools.partial(namespace.get, name),
                        functools.partial(namespace.__setitem__, name),
                    )
                    yield (id(namespace), name), functools.partial(_Swap, get, put, table.stand_in)


def _cached_properties(walk: StateWalk) -> set[Any]:
    classes = {
        node for each in walk.lineage() for node in each.objects.values() if isinstance(node, type)
    }
    classes.update(
        type(obj) for each in walk.lineage() for _, _, obj in each.inside_entries.values()
    )
    return {each for cls in classes for each in _cached_properties_of(cls)}


def _cached_properties_of(cls: type) -> list[Any]:
    members = (each for base in cls.__mro__[:-1] for each in vars(base).values())
    return [each for each in members if issubclass(type(each), functools.cached_property)]


def _swap_of_attribute(owner: Any, name: str, make: Callable[[Any], object]) -> _Swap:
    get, put = functools.partial(getattr, owner, name), functools.partial(setattr, owner, name)
    return _Swap(get, put, make(owner))


def _swap_of_code(function: FunctionType, cached: Any) -> _Swap | None:
    code = _probed_code(function, cached)
    return _swap_of_attribute(function, "__code__", lambda _: code) if code else None


class Probes:
    """The context in which a call's loaders are probed. It may be entered many times."""

    def __init__(self, walk: StateWalk) -> None:
        self._wanted = dict(_wanted(walk))
        self._held: list[object] = []

    def __enter__(self) -> None:
        with _lock:
            for place, make in self._wanted.items():
                if swap := _swaps.get(place) or make():
                    if not swap.users:
                        _swaps[place] = swap
                        swap.put(swap.new)
                    swap.users += 1
                    self._held.append(place)

    def __exit__(self, *exception: object) -> None:
        with _lock:
            while self._held:
                swap = _swaps[place := self._held.pop()]
                swap.users -= 1
                if not swap.users:
                    del _swaps[place]
                    if swap.get() is swap.new:  # Unless the call has put something else there.
                        swap.put(swap.old)
