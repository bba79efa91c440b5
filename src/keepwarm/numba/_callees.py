"""What building a function would have done to its callees, which a hit has to make up for.

Numba compiles each callee along with its first caller, and that decides later results: the callee
keeps the globals and flags of that moment, and a `vectorize` gains a loop that takes other types
too. So an entry lists its callees. A hit adds the loops at once, and *promises* the rest: a callee
that is needed later is compiled as it would have been then.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from keepwarm._fingerprint.rules.numba import JITTED
from keepwarm._fingerprint.snapshot import Snapshot
from keepwarm.numba import _entry
from keepwarm.numba._entry import UFUNC
from keepwarm.numba._flags import Flags
from keepwarm.numba._history import Callee, CompiledSignature, FunctionHistory, RootCompilation
from keepwarm.numba._walk import LARGEST_COPIED_ARRAY, NumbaWalk

StoredCallee = tuple[str, bytes, Flags]
"""Its name in the walk, its pickled argument types, and the flags that it inherited."""


def dump(
    callees: Iterable[Callee], objects: Mapping[str, Any], base: type
) -> tuple[StoredCallee, ...]:
    names = {
        id(FunctionHistory.of(obj) if name.startswith(JITTED) else obj): name
        for name, obj in objects.items()
        if name.startswith((JITTED, UFUNC))
    }
    stored = []
    for holder, arguments, inherited in callees:
        # Python cannot pass a type that has no pickle, such as that of an inner function.
        with suppress(Exception):
            stored.append((names[id(holder)], _entry.dumps(arguments(), objects, base), inherited))
    return tuple(stored)


def _unpickled(pickled: bytes, objects: Mapping[str, Any]) -> tuple[Any, ...] | None:
    try:
        return tuple(_entry.loads(pickled, objects))
    except Exception:  # Only compiling defines such a type, so Python cannot pass it either.
        return None


def make_up_for(
    stored: Sequence[StoredCallee], walk: NumbaWalk, root: RootCompilation | None
) -> tuple[Callee, ...]:
    if not stored:
        return ()
    snapshot = Snapshot(walk.guards, LARGEST_COPIED_ARRAY)
    callees = []
    for name, pickled, inherited in stored:
        holder = walk.objects[name]
        arguments = functools.cache(functools.partial(_unpickled, pickled, walk.objects))
        if name.startswith(UFUNC):
            from keepwarm.numba._internals.inheritance import add_loop

            add_loop(holder, _entry.loads(pickled, walk.objects), inherited)
        else:
            holder = FunctionHistory.of(holder)
            if root:
                holder.promise(arguments, CompiledSignature(root, inherited, snapshot=snapshot))
        callees.append(Callee(holder, arguments, inherited))
    return tuple(callees)
