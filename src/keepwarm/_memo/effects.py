"""What a call did besides returning, and whether its result may be stored all the same."""

from __future__ import annotations

from keepwarm._errors import UncacheableError
from keepwarm._events import warn_once
from keepwarm._fingerprint.calls import CallWalk, fills
from keepwarm._fingerprint.calls.filling import Filled, cache_fill, filled_since
from keepwarm._memo.binding import Arguments
from keepwarm._memo.keys import Excused, Keys, parts_of
from keepwarm._observe import Observer, context


class Effects:
    """Made just before a call runs, and concluded just after."""

    def __init__(self, keys: Keys, walk: CallWalk, arguments: Arguments) -> None:
        self._keys, self._walk, self._arguments = keys, walk, arguments
        options = keys.options
        # A versioned key does not follow the code, but the code still reads files and fills state.
        versioned = options.version is not None
        self._reach = keys.call_walk(keys.tolerant_walk(), arguments) if versioned else walk
        walks = self._reach.lineage()
        self._caches = [(c, c.cache_info()) for each in walks for c in each.caches.values()]
        self.observer = Observer(self._reach, options.terms())

    def conclude(self) -> dict[str, str]:
        """The call's manifest. Raises UncacheableError if the call must not be stored."""
        self._account_for_caches()
        self._remember_earlier_fills()
        self._check_state()
        return self.observer.conditions()

    def _remember_earlier_fills(self) -> None:
        for walk in self._reach.lineage():
            # Those that it left out, and those that calls in other threads have made since.
            places = [*((id(slot.holder), slot.name) for slot in walk.empty_slots), *walk.dicts]
            since = [fill for place in places for fill in fills.at(place, ())]
            for fill in (*walk.hidden, *since):
                if fill.fillers:  # An lru_cache tells whether it was used.
                    self.observer.remember(fill.inputs)

    def _account_for_caches(self) -> None:
        for cached, before in self._caches:
            now = cached.cache_info()
            if now.misses > before.misses:
                fill = cache_fill(self._reach, cached, before)
                fill.inputs = self._inputs_under(fill, exactly=True) | fill.inputs
            if now.hits > before.hits:
                for fill in fills.at(id(cached), ()):
                    self.observer.remember(fill.inputs)

    def _inputs_under(self, fill: fills.Fill, exactly: bool = False) -> dict[str, str]:
        inputs = {}
        # A call in another thread may be the one that did the filling.
        others = [each for each in context.running if each.saw_reads_under(fill.codes)]
        for observer in (*others, self.observer):
            is_known = exactly or others or observer.saw_reads_under(fill.codes)
            inputs.update(observer.inputs(fill.codes if is_known else ()))
        return inputs

    def _check_state(self) -> None:
        walks = self._reach.lineage()
        found = (each for walk in walks for each in filled_since(walk))
        filled = list({each.place: each for each in found}.values())
        for place, fill, _ in filled:
            fill.inputs = self._inputs_under(fill)
            self.observer.remember(fill.inputs if context.running else {})
            fills.add(place, fill)
        if changed := self._changed_part():
            for place, fill, _ in filled:
                fills.drop(place, fill)
            kind, _, subject = changed.partition(" ")
            what = changed if kind in ("argument", "global") else subject or changed
            raise UncacheableError(
                f"it changes {what}, which a hit would not do. Work on a copy, or name it in "
                "ignore= if neither its value nor the change matters."
            )
        for each in filled:
            fills.merge(each.place)
            self._warn_of_gains(each)

    def _changed_part(self) -> str | None:
        walks = self._walk.lineage()
        watched = walks[:1] if self._keys.options.like_joblib else walks
        if all(walk.guards.hold() for walk in watched):
            return None
        excused = Excused(
            {place: names for walk in walks for place, names in walk.uncomputed.items()},
            {place: held for walk in walks for place, held in walk.cache_stand_ins.items()},
        )
        after = self._keys.fresh_walk(excused)
        if len(watched) > 1:
            after = self._keys.call_walk(after, self._arguments)
        then, now = parts_of(watched[-1]).digests, parts_of(after).digests
        changed = [name for name in then | now if then.get(name) != now.get(name)]
        # Code is named last: its digest also moves when a name that it reads does.
        return min(changed, key=lambda n: (n not in then, n.startswith("code ")), default=None)

    def _warn_of_gains(self, filled: Filled) -> None:
        if filled.dict_name and self._keys.options.version is None:
            warn_once(
                f"{self._keys.options.name} adds keys to a dict ({filled.dict_name}). That is "
                "taken for a private cache: results are stored, and a hit does not add them. "
                "Name the dict in ignore= to say so.",
                topic=("gains", filled.dict_name),
            )
