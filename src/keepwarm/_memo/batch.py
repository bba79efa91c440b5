"""Functions that give one result for each item of an argument, and are asked only for new items."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from keepwarm._engine import Hit, Lookup, Payload, refuse
from keepwarm._engine.counting import count_hit, count_miss
from keepwarm._engine.explain import Explanation
from keepwarm._engine.watched import unmet_condition
from keepwarm._errors import CacheMissError, UncacheableError, VerificationError
from keepwarm._events import Miss
from keepwarm._fingerprint import Parts
from keepwarm._memo import containers
from keepwarm._memo.call import MemoizedCall
from keepwarm._memo.keys import KeyBuilder
from keepwarm._memo.packs import SLOT, Pack, digests_of
from keepwarm._memo.wrapper import Memoized
from keepwarm._observe import unobserved
from keepwarm._store import Entry, Record

# A key keeps 32 entries. Below this many, only packs with the same conditions are merged.
_SLOTS, _CROWDED = 30, 20
_PACK, _REPLACES = "pack", "replaces"
_MOST_REPLACED = 64


class Batch(MemoizedCall):
    """Its key is that of the call without the items. Each entry under it is a pack."""

    def __init__(self, keys: KeyBuilder, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().__init__(keys, args, kwargs)
        self.locks = False  # Workers share the key, and have items of their own.
        self._name = name = str(keys.options.batch)
        items = self.arguments.get(name)
        if isinstance(items, str | bytes | dict) or not (
            containers.library_of(items) or isinstance(items, Iterable)
        ):
            raise TypeError(
                f"{self.name} takes a batch of items as {name}, not a {type(items).__name__}"
            )
        self._items: Any = items if containers.library_of(items) else list(items or ())
        self.arguments = {**self.arguments, name: None}
        self._digests: list[bytes] = []
        self._lookup: Lookup[Any] | None = None
        self._packs: list[Hit[Pack]] = []
        self._replaced: set[str] = set()
        self._missing: dict[bytes, int] = {}
        self._inner: MemoizedCall | None = None
        self._payload = Payload(())

    def parts(self) -> Parts:
        parts = super().parts()
        assert self.walk
        self._items_walk = self.walk.fork()
        self._digests = digests_of(self._items, self._items_walk)
        return parts

    def refuses(self, record: Record) -> Miss | None:
        if record.notes.get(_PACK) in self._replaced:
            return Miss("new", "no earlier entry")
        self._replaced.update(record.notes.get(_REPLACES, "").split())
        return self.has_expired(record) or unmet_condition(
            _without_slot(record), self.keys.options.policy(), self._items_walk
        )

    def recall(self, entry: Entry) -> Pack | None:
        return self.keys.packs.get(entry.data)

    def load(self, segments: list[memoryview]) -> Pack:
        return Pack.load(segments, self._named)

    def _named(self, name: str) -> object:
        return self._items_walk.named(name)

    def dump(self, value: Any) -> Payload:
        return self._payload

    def _find_packs(self, lookup: Lookup[Any], wanted: Iterable[bytes]) -> set[bytes]:
        """Gives the digests that no pack has."""
        missing = set(wanted)
        for hit in lookup.find_all(self.load):
            self._replaced.add(hit.entry.record.notes[_PACK])  # The shared store has it too.
            decode = Pack.of((), (), [], self.encode, self._named).decode
            self._packs.append(Hit(hit.value._replace(decode=decode), hit.entry))
            missing = missing.difference(hit.value.places)
            if not missing:
                break
        self.keys.packs = {entry.data: pack._replace(decode=list) for pack, entry in self._packs}
        return missing

    @unobserved
    def plan(self) -> MemoizedCall | None:
        """The call that computes what is missing, if anything is."""
        self._started = time.perf_counter()
        if self.settings().mode != "off" and containers.length_of(self._items):
            try:
                self._lookup = Lookup(self)
            except UncacheableError as cause:
                refuse(self.name, cause)
        if not (lookup := self._lookup):
            return self._call_with(self._items)
        missing = self._find_packs(lookup, self._digests)
        for place, digest in enumerate(self._digests):
            if digest in missing or not lookup.settings.serves:
                self._missing.setdefault(digest, place)
        if not self._missing:
            return None
        if lookup.settings.mode == "require":
            raise CacheMissError(
                f"{self.name} is not in the cache ({self._miss().detail}), and the mode is require"
            )
        inner = self._call_with(containers.rows_at(self._items, list(self._missing.values())))
        with suppress(UncacheableError):  # The items have keys, so it has one.
            inner.parts()
        return inner

    def _call_with(self, items: object) -> MemoizedCall:
        args, kwargs, parameters = self.args, self.kwargs, self.keys.binder.parameters
        if self._name in kwargs or (place := parameters.index(self._name)) >= len(args):
            kwargs = {**kwargs, self._name: items}
        else:
            args = (*args[:place], items, *args[place + 1 :])
        self._inner = MemoizedCall(self.keys, args, kwargs)
        return self._inner

    def _miss(self) -> Miss:
        assert self._lookup
        detail = f"{len(self._missing):,} of {len(self._digests):,} items are missing"
        cause = None if self._packs else self._lookup.why_missed()
        return Miss(cause.reason, f"{detail}: {cause.detail}") if cause else Miss("new", detail)

    @unobserved
    def finish(self, results: Any = None) -> Any:
        """All the results, given those of the call that `plan` gave."""
        inner, lookup = self._inner, self._lookup
        if inner and self.settings().mode != "off":
            self._check(results, inner.arguments[self._name])
        if not lookup:
            return results
        seconds, miss = time.perf_counter() - self._started, self._missing and self._miss()
        sources = [pack for pack, _ in self._packs if lookup.settings.serves]
        if inner:
            fresh = self._pack_of(inner, results)
            if lookup.settings.mode == "verify":
                self._verify(fresh)
            sources.insert(0, fresh)
        try:
            value = self._assembled(sources)
        except ValueError as cause:
            raise ValueError(
                f"{self.name} gave results for two batches that do not fit together: {cause}. With "
                "batch=, an item's result must not depend on the others, as padding does."
            ) from None
        wanted = set(self._digests).difference(self._missing)
        for pack, entry in self._packs:
            if not wanted.isdisjoint(pack.places):
                lookup.note_use(entry)
                self.served(entry.record._replace(conditions=_without_slot(entry.record)))
        if inner and miss:
            if lookup.settings.writes:
                self._store(lookup, inner, sources[0], results, seconds)
            count_miss(self.subject(), miss, seconds, lookup.settings)
        else:
            saved = sum(
                e.record.seconds * len(wanted.intersection(p.places)) / len(p.places)
                for p, e in self._packs
            )
            count_hit(self.subject(), max(saved - seconds, 0.0), lookup.settings)
        return value

    def _check(self, results: Any, items: Any) -> None:
        if not containers.library_of(results):
            raise TypeError(
                f"with batch=, {self.name} must return a list, a tuple, an array or a table, "
                f"not a {type(results).__name__}"
            )
        if (count := containers.length_of(results)) != (wanted := containers.length_of(items)):
            raise ValueError(f"{self.name} was given {wanted:,} items, and gave {count:,} results")

    def _pack_of(self, inner: MemoizedCall, results: Any) -> Pack:
        digests, items = list(self._missing), inner.arguments[self._name]
        try:
            return Pack.of(digests, items, results, self._encode_item, self._named)
        except UncacheableError as cause:
            inner.give_up(str(cause))
            return Pack.of(
                digests, (), [None] * len(digests), self._encode_item, self._named
            )._replace(rows=list(results), kind=type(results), decode=lambda result: result)

    def _encode_item(self, result: object) -> list[memoryview]:
        return self.pickled(result, self._items_walk.name_of, None)

    def _assembled(self, sources: Sequence[Pack]) -> Any:
        pending: Sequence[int] = range(len(self._digests))
        parts, order = [], []
        for pack in sources:
            places = [pack.places.get(self._digests[each]) for each in pending]
            if found := [place for place in places if place is not None]:
                parts.append(pack.results_at(found))
                order += [n for n, place in zip(pending, places, strict=True) if place is not None]
                pending = [n for n, place in zip(pending, places, strict=True) if place is None]
        value = containers.joined(parts)
        if len(parts) > 1:
            value = containers.rows_at(value, sorted(range(len(order)), key=order.__getitem__))
        if sources[0].has_items_labels and hasattr(self._items, "iloc"):
            return value.set_axis(self._items.index)
        return value.reset_index(drop=True) if sources[0].is_numbered else value

    def _verify(self, fresh: Pack) -> None:
        for pack, _ in self._packs:
            shared = [each for each in fresh.places if each in pack.places]
            then, now = (
                each.results_at([each.places[d] for d in shared]) for each in (pack, fresh)
            )
            if hasattr(then, "iloc"):
                then, now = then.reset_index(drop=True), now.reset_index(drop=True)
            if shared and not self.are_alike(then, now):
                raise VerificationError(
                    f"{self.name} gave other results than the stored ones{self.mismatch}"
                )

    def _store(
        self, lookup: Lookup[Any], inner: MemoizedCall, pack: Pack, results: Any, seconds: float
    ) -> None:
        try:
            inner.check_is_storable()
            conditions = dict(inner.conditions or {})
            if inner.effects.moves or any(name.startswith("leaves ") for name in conditions):
                raise UncacheableError(
                    "it draws random numbers or reads a stream, so its items depend on each other"
                )
        except UncacheableError as cause:
            refuse(self.name, cause)
            return
        if store_if := self.keys.options.store_if:
            rows = results.iloc if hasattr(results, "iloc") else results
            pack = pack.only(
                [digest for digest, place in pack.places.items() if store_if(rows[place])]
            )
        if not pack.places:
            return
        # Like the carries of a binary counter, so each result is written again only a few times.
        merged: list[Hit[Pack]] = []
        is_crowded, count = len(self._packs) >= _CROWDED, len(pack.places)
        for hit in sorted(self._packs, key=lambda hit: len(hit.value.places)):
            is_alike = (
                _without_slot(hit.entry.record) == conditions and self.keys.options.ttl is None
            )
            if (is_alike and len(hit.value.places) <= count) or (
                is_crowded and len(merged) < _CROWDED // 2
            ):
                merged.append(hit)
                count += len(hit.value.places)
        try:
            pack = pack.with_more([hit.value for hit in merged])
        except ValueError:
            merged = []
        for _, entry in merged:
            conditions = _without_slot(entry.record) | conditions
            seconds += entry.record.seconds
        self._replace(
            lookup, [entry for _, entry in merged], pack, conditions, inner.notes(), seconds
        )

    def _replace(
        self,
        lookup: Lookup[Any],
        old: list[Entry],
        pack: Pack,
        conditions: dict[str, str],
        notes: dict[str, str],
        seconds: float,
    ) -> None:
        here = [each for each in lookup.store.entries(lookup.address) if isinstance(each, Entry)]
        taken = {each.record.conditions.get(SLOT) for each in (*here, *(e for _, e in self._packs))}
        free = [slot for slot in map(str, range(_SLOTS)) if slot not in taken] or ["0"]
        name = os.urandom(6).hex()
        replaced = [each.record.notes[_PACK] for each in old]
        replaced += (earlier for each in old for earlier in each.record.notes[_REPLACES].split())
        notes = notes | {_PACK: name, _REPLACES: " ".join(replaced[:_MOST_REPLACED])}
        # By chance, so that two writers seldom take the same one.
        conditions = conditions | {SLOT: free[int(name, 16) % len(free)]}
        encode = lambda rows: self.compressed(self._encode_item(rows))  # noqa: E731
        try:
            self._payload = Payload(pack.dump(encode), conditions, notes)
        except UncacheableError as cause:
            refuse(self.name, cause)
            return
        oldest = min((each.record.created for each in old), default=None)
        self.created = oldest if self.keys.options.ttl else None
        lookup.save(None, seconds)
        with suppress(OSError):
            here = [
                each for each in lookup.store.entries(lookup.address) if isinstance(each, Entry)
            ]
            if old and any(each.record.notes.get(_PACK) == name for each in here):
                lookup.store.keep_only(lookup.address, [each for each in here if each not in old])

    def explanation(self) -> Explanation:
        self._lookup = lookup = Lookup(self)
        self._missing = dict.fromkeys(self._find_packs(lookup, self._digests), 0)
        if not lookup.settings.serves:
            return Explanation(False, f"the mode is {lookup.settings.mode}")
        return Explanation(not self._missing, self._miss().detail if self._missing else "")

    @unobserved
    def forget(self) -> bool:
        lookup = Lookup(self)
        self._find_packs(lookup, [b"more than any pack has"])
        unwanted = set(self._digests)
        holders = [hit for hit in self._packs if not unwanted.isdisjoint(hit.value.places)]
        for pack, entry in holders:
            rest, record = (
                pack.only([each for each in pack.places if each not in unwanted]),
                entry.record,
            )
            self._replace(
                lookup, [entry], rest, _without_slot(record), record.notes, record.seconds
            )
        return bool(holders)

    def release(self) -> None:
        for part in (self._inner, vars(self).get("_items_walk")):
            if part:
                part.release()
        super().release()


def _without_slot(record: Record) -> dict[str, str]:
    return {name: state for name, state in record.conditions.items() if name != SLOT}


class MemoizedBatch(Memoized[..., Any]):
    __slots__ = ()
    _job = Batch

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(Batch(self._keys, args, kwargs))

    def _plan(self, batch: Batch) -> MemoizedCall | None:
        inner = batch.plan()
        self._hits, self._misses = self._hits + (inner is None), self._misses + (inner is not None)
        return inner

    def _run(self, batch: Any) -> Any:
        try:
            inner = self._plan(batch)
            return batch.finish(inner.build() if inner else None)
        finally:
            batch.release()


class MemoizedAsyncBatch(MemoizedBatch):
    __slots__ = ()

    async def _run(self, batch: Any) -> Any:
        try:
            results = None
            if inner := self._plan(batch):
                with inner.running():
                    results = await self._keys.function(*inner.args, **inner.kwargs)
            return batch.finish(results)
        finally:
            batch.release()
