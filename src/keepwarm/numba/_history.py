"""What was compiled earlier in this process, and whether it is what would be compiled now.

Numba compiles a callee once for each signature, with the globals of that moment and with some
flags of that first caller, and links the same code into every later caller. A key describes
only the present. So an entry also lists the *leftovers* that went into it, and serves only a
process that has the same ones.

A leftover is named by its holder and by the *root*, the outermost compilation, that made it.
A root that was a hit counts as having made what its build would have: see `_callees`.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import digest_of_text
from keepwarm._fingerprint.rules.numba import JITTED
from keepwarm._fingerprint.rules.numba_registries import OVERLOAD
from keepwarm._fingerprint.snapshot import Snapshot
from keepwarm.numba._flags import INHERITED, Flags, own_flags
from keepwarm.numba._walk import NumbaWalk

Leftovers = frozenset[tuple[str, str]]
Arguments = Callable[[], tuple[Any, ...] | None]
"""Gives Numba's types, and so may import Numba. None if they cannot be had in this process."""

_OF_THE_ROOT_ALONE = ("function", "signature", "option ", "line numbers")


class RootCompilation(NamedTuple):
    name: str
    digests: dict[str, bytes]
    leftovers: list[tuple[FunctionHistory, str]]
    read: dict[str, str]
    """The files and variables that overloads and intrinsics read while it was compiled."""


class Callee(NamedTuple):
    holder: Any
    """The history of a function, or a ufunc that was asked for a loop."""
    arguments: Arguments
    inherited: Flags


class CompiledSignature(NamedTuple):
    root: RootCompilation
    inherited: Flags
    has_declared_result: bool = False
    callees: tuple[Callee, ...] = ()
    """With theirs in turn."""
    snapshot: Snapshot | None = None
    """Set while it is only promised."""


class FunctionHistory:
    """Lives on a holder: a dispatcher, an overload's template or an intrinsic."""

    def __init__(self) -> None:
        self.compiled: dict[Hashable, CompiledSignature] = {}
        self.roots: set[str] = set()
        self.promised_arguments: dict[Hashable, tuple[Any, ...]] = {}
        self._untyped: list[tuple[Arguments, CompiledSignature]] = []
        """Promises whose argument types have not been unpickled, which takes Numba."""

    def promise(self, arguments: Arguments, compiled: CompiledSignature) -> None:
        self._untyped.append((arguments, compiled))

    def file_promises(self) -> None:
        """Enter them in `compiled`, where the first for each signature is the one that counts."""
        while self._untyped:
            from keepwarm.numba._internals.types import kinds_of

            load, promised = self._untyped.pop(0)
            if (arguments := load()) is None:
                continue
            kinds = kinds_of(arguments)
            if self.compiled.setdefault(kinds, promised) is promised:
                self.promised_arguments[kinds] = arguments

    def take_back_promises(self) -> None:
        self._untyped.clear()
        self.promised_arguments.clear()
        self.compiled = {kinds: each for kinds, each in self.compiled.items() if not each.snapshot}

    def all_compiled(self) -> list[CompiledSignature]:
        if "numba" in sys.modules:
            self.file_promises()
        return [*self.compiled.values(), *(promised for _, promised in self._untyped)]

    def has_unusual_promise(self) -> bool:
        """Whether one would come out otherwise if it were compiled now, for a call from Python."""
        return any(
            INHERITED | each.inherited != INHERITED or each.snapshot.is_outdated()
            for each in self.all_compiled()
            if each.snapshot
        )

    @staticmethod
    def of(holder: Any) -> FunctionHistory:
        if "_keepwarm_history" not in vars(holder):
            holder._keepwarm_history = FunctionHistory()
        history: FunctionHistory = holder._keepwarm_history
        return history


def _flags_set_by(holder: Any) -> Flags:
    if isinstance(holder, type):
        return own_flags(getattr(holder, "_jit_options", {}))
    members = vars(holder)
    flags = own_flags(members.get("targetoptions") or members.get("_options") or {})
    return flags | {"error_model": "numpy"} if type(holder).__name__ == "UFuncDispatcher" else flags


class CompileHistory:
    """The history of all that one function reaches."""

    def __init__(self, walk: NumbaWalk, flags: Flags) -> None:
        """`flags` are the inheritable options that the function is compiled with."""
        self._walk = walk
        self._flags = INHERITED | flags
        self._holders = {
            name: holder
            for name, holder in walk.objects.items()
            if name.startswith((JITTED, OVERLOAD))
        }
        self._walk_of = functools.cache(self._walk_from)
        self._passing_other = functools.cache(self._find_passing_other)
        self._is_outdated: dict[str, bool] = {}

    @functools.cached_property
    def leftovers(self) -> Leftovers:
        found = {(name, root) for name in self._holders for root in self._stale_roots(name)}
        # Code that was built on a leftover still holds it, even if it came from the store.
        names = {FunctionHistory.of(holder): name for name, holder in self._holders.items()}
        for history in names:
            for compiled in history.all_compiled():
                found |= {(names[of], root) for of, root in compiled.root.leftovers if of in names}
        return frozenset(found)

    def allows(self, stored: Leftovers) -> bool:
        """Whether code built on the `stored` leftovers is what Numba would build now."""
        return self.leftovers <= stored and all(
            name in self._holders and root in FunctionHistory.of(self._holders[name]).roots
            for name, root in stored - self.leftovers
        )

    def runs_python(self) -> bool:
        """Whether compiling may run the Python code of an extension."""
        is_intrinsic = ("_defn" in vars(holder) for holder in self._holders.values())
        parts = self._walk.parts.digests
        return any(is_intrinsic) or any(part.startswith("registration ") for part in parts)

    def readings(self) -> Iterator[dict[str, str]]:
        """What was read for code that is linked in as it is, without being read again."""
        for holder in self._holders.values():
            for compiled in FunctionHistory.of(holder).all_compiled():
                yield compiled.root.read

    def root(self, leftovers: Leftovers, read: dict[str, str]) -> RootCompilation:
        """Note that the function is compiled, or loaded, as a root."""
        digests = self._walk.parts.digests
        name = digest_of_text(f"{self._walk.parts.key()} {sorted(leftovers)}").hex()[:32]
        for holder in self._holders.values():
            FunctionHistory.of(holder).roots.add(name)
            if type(holder).__name__ == "CPUDispatcher" and not _is_numbas(holder.py_func):
                from keepwarm.numba._internals import hooks

                hooks.watch(holder)  # It may be compiled later, as it is promised now.
        held = [(FunctionHistory.of(self._holders[holder]), root) for holder, root in leftovers]
        return RootCompilation(name, digests, held, dict(read))

    def note_templates(self, root: RootCompilation) -> None:
        """After a build: overloads and intrinsics keep what their Python code gave."""
        for holder in self._holders.values():
            if "overloads" not in vars(holder) and "_options" not in vars(holder):
                FunctionHistory.of(holder).compiled[root.name] = CompiledSignature(root, {})

    def _stale_roots(self, name: str) -> Iterator[str]:
        holder = self._holders[name]
        for root, inherited, has_declared_result, *_ in FunctionHistory.of(holder).all_compiled():
            if (
                (has_declared_result and _infers_results(holder))
                or self._has_drifted(name, root)
                or not self._would_inherit(name, inherited)
            ):
                yield root.name
        yield from _unwatched_code(holder, self._walk)
        if _is_extension(holder):
            yield from self._unwatched_answers(holder)

    def _unwatched_answers(self, holder: Any) -> Iterator[str]:
        from keepwarm.numba._internals.unwatched import answers_of

        for generator, types in answers_of(holder):
            try:
                yield NumbaWalk.around(generator, {}, types, self._walk).parts.key()[:32]
            except UncacheableError:
                yield os.urandom(16).hex()  # No other process is known to have the same.

    def _has_drifted(self, name: str, root: RootCompilation) -> bool:
        def differs(walk: NumbaWalk) -> bool:
            now = walk.parts.digests
            changed = (part for part in now if root.digests.get(part, now[part]) != now[part])
            settings = (
                part for part in now.keys() ^ root.digests.keys() if part.startswith("setting ")
            )
            return any(not part.startswith(_OF_THE_ROOT_ALONE) for part in (*changed, *settings))

        if root.name not in self._is_outdated:
            self._is_outdated[root.name] = differs(self._walk)
        return self._is_outdated[root.name] and differs(self._walk_of(name))

    def _would_inherit(self, name: str, inherited: Flags) -> bool:
        for flag, value in inherited.items():
            if value != self._flags[flag]:
                return False
            callers = self._passing_other(flag, value)
            if any(self._walk_of(other).name_of(self._holders[name]) for other in callers):
                return False
        return True

    def _find_passing_other(self, flag: str, value: object) -> list[str]:
        holders = self._holders.items()
        return [name for name, each in holders if _flags_set_by(each).get(flag, value) != value]

    def _walk_from(self, name: str) -> NumbaWalk:
        holder = self._holders[name]
        members = vars(holder)
        sources = ("py_func", "_defn", "_pyfunc", "_overload_func")
        function = next((getattr(holder, key) for key in sources if key in members), None)
        try:
            return NumbaWalk.around(function, {}, caller=self._walk) if function else self._walk
        except UncacheableError:  # A package stood for the cause when this was an extension.
            return self._walk


def _dispatcher_of(holder: Any) -> Any:
    """The real dispatcher if there is one, without making one."""
    return vars(holder).get("_real") or holder


def _infers_results(holder: Any) -> bool:
    dispatcher = _dispatcher_of(holder)
    return "overloads" in vars(dispatcher) and getattr(dispatcher, "_can_compile", False)


def _is_numbas(function: Any) -> bool:
    return str(function.__module__).startswith("numba.")


def _is_extension(holder: Any) -> bool:
    """Whether it is an overload's template or an intrinsic, from outside Numba."""
    members = vars(holder)
    return "_impl_cache" in members or ("_defn" in members and not _is_numbas(members["_defn"]))


def _unwatched_code(holder: Any, walk: NumbaWalk) -> Iterator[str]:
    """Name by their content what was compiled with no hook in place, or by Numba's own cache."""
    dispatchers = (
        [each for each, _ in list(getattr(holder, "_impl_cache", {}).values()) if each]
        if isinstance(holder, type)
        else [holder]
    )
    for dispatcher in dispatchers:
        for result in list(vars(_dispatcher_of(dispatcher)).get("overloads", {}).values()):
            from keepwarm.numba._internals.types import kinds_of
            from keepwarm.numba._internals.unwatched import code_digest

            if kinds_of(result.signature.args) not in FunctionHistory.of(dispatcher).compiled:
                yield code_digest(result, walk.objects)
