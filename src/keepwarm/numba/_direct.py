"""The direct route: a hit that is loaded without importing Numba."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from keepwarm._engine import UnusableEntryError
from keepwarm.numba import _callees, _entry
from keepwarm.numba._flags import INHERITED, own_flags
from keepwarm.numba._history import CompiledSignature, FunctionHistory
from keepwarm.numba._job import FunctionJob
from keepwarm.numba._kinds import Kind
from keepwarm.numba._versions import obstacle_in_settings
from keepwarm.numba._walk import NumbaWalk


class Loaded(NamedTuple):
    entry: Callable[..., Any]
    kinds: tuple[Kind, ...]
    segments: list[memoryview]
    """Kept, so that a real dispatcher gets the very same code, whatever has changed since."""
    objects: dict[str, Any]
    compiled: CompiledSignature
    callees: Sequence[_callees.StoredCallee]

    def record_in(self, history: FunctionHistory, walk: NumbaWalk) -> None:
        callees = _callees.make_up_for(self.callees, walk, self.compiled.root)
        promised = history.compiled.get(self.kinds, self.compiled)
        history.compiled[self.kinds] = self.compiled._replace(root=promised.root, callees=callees)


class DirectJob(FunctionJob[Loaded]):
    """Only loads. A miss is left to Numba's route, under the same key."""

    def load(self, segments: list[memoryview]) -> Loaded:
        from keepwarm.numba._internals.loader import load_function

        header, objects = _entry.Header.decode(segments), self.walk.objects
        is_declared = isinstance(self.signature, str)
        if header.recipes is None or not header.wrapper or (is_declared and not header.parameters):
            raise UnusableEntryError("it needs Numba to be loaded")
        if obstacle := obstacle_in_settings():
            raise UnusableEntryError(obstacle)
        kinds = _entry.loads(header.parameters, objects) if is_declared else self.signature[1:]
        entry = load_function(header, bytes(segments[_entry.OBJECT_CODE]), self.function, objects)
        own = own_flags(self.options)
        inherited = {flag: value for flag, value in INHERITED.items() if flag not in own}
        compiled = CompiledSignature(self.history.root(self.leftovers, self.read), inherited)
        return Loaded(entry, kinds, segments, objects, compiled, header.callees)

    def build(self) -> NoReturn:
        raise NotImplementedError("compiling takes Numba's route")

    def dump(self, value: Loaded) -> NoReturn:
        raise NotImplementedError("storing takes Numba's route")
