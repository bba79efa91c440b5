"""The walk over everything that a value can reach."""

from __future__ import annotations

from collections.abc import Iterable
from types import FunctionType
from typing import Any

from blake3 import blake3

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import rules
from keepwarm._fingerprint.base_walk import BaseWalk, Rule
from keepwarm._fingerprint.classes import visit_class
from keepwarm._fingerprint.functions import visit_function
from keepwarm._fingerprint.guards import digest_of_plain
from keepwarm._fingerprint.modules import visit_module
from keepwarm._fingerprint.rules import lookup
from keepwarm._fingerprint.values import Hashed, UnkeyableError, ValueHasher

_LONGEST_PATH = 8


def fingerprint(obj: object) -> str:
    """A hex digest of any object, with all the code and data that it can reach.

    Raises UncacheableError, with the path to the cause, if part of it has no key.
    """
    walk = Walk.of(obj)
    try:
        walk.add("value", obj)
        return walk.parts.key()
    finally:
        walk.release()


class Walk(BaseWalk):
    """Visits all that the added values reach."""

    parent: Walk | None

    def __init__(self, own: Iterable[str] = (), parent: Walk | None = None) -> None:
        super().__init__(own, parent)
        self._values = ValueHasher(self)
        self.guards.items.append((rules.revision, "number", rules.revision["number"]))

    @classmethod
    def of(cls, function: object) -> Walk:
        """A walk in which the package that defines `function` is the user's code."""
        module = getattr(function, "__module__", None) if hasattr(function, "__name__") else None
        return cls(own=[module.partition(".")[0]] if isinstance(module, str) else [])

    def fork(self) -> Walk:
        """A walk for more values, such as a call's arguments, that adds only what is new."""
        return type(self)(self.own, self)

    def probe(self) -> Walk:
        """A fork that hashes a value again, to see whether it has changed."""
        return self.fork()

    def add(self, name: str, value: object, note: str | None = None) -> None:
        """Add a part for the value, and parts for all that it reaches."""
        name = self.bind(name, value)
        if note is not None:
            self.parts.notes[name] = note
        self.finish()

    def finish(self) -> None:
        while True:
            while self._queue:
                self._visit(*self._queue.popleft())
            self._visiting = ""
            known = len(self.parts.digests)
            for extend in list(self.extensions.values()):
                extend()
            if not self._queue and len(self.parts.digests) == known:
                self.note_hashed(self._values.hand_over())
                return

    def note_hashed(self, hashed: dict[int, Hashed]) -> None:
        """Told of the containers and instances that were met, many of which only rules made."""

    def rule_for(self, kind: type) -> Rule:
        return lookup.rule_for(kind)

    def stand_in_for(self, function: FunctionType) -> object:
        hook = lookup.library_hook(function, "function_stand_in")
        return hook(function, self) if hook else None

    def cell_content(self, function: FunctionType, name: str, value: object) -> object:
        hook = lookup.library_hook(function, "cell_content")
        return hook(function, name, value, self) if hook else value

    def token(self, value: object, place: str) -> bytes:
        if type(value) is FunctionType:
            if place.startswith(("argument ", "closure ")):
                self.passed_around.add(id(value))
            return b"&" + blake3(self.node(value).encode(errors="surrogatepass")).digest()
        self.place = place
        try:
            token, opaque = self._values.token(value)
        except UnkeyableError as culprit:
            ignore = " name it in memoize's ignore=," if self.can_ignore else ""
            raise UncacheableError(
                f"{self._path_to(place)}{culprit.attributes}: {culprit} has no key. Give its type "
                f"one with keepwarm.register(),{ignore} or keep it out of the function's reach."
            ) from culprit.__cause__
        if opaque:
            # An argument is checked once at most, and a global table at each call.
            plain = None if place.startswith("argument ") else digest_of_plain(value)
            self.guards.contents.append(
                lambda: (
                    (plain is not None and plain == digest_of_plain(value))
                    or self._still_gives(value, token)
                )
            )
        return token

    def _visit(self, name: str, obj: Any) -> None:
        self._visiting = name
        if type(obj) is FunctionType:
            visit_function(self, name, obj)
        elif issubclass(type(obj), type):
            visit_class(self, name, obj)
        else:
            visit_module(self, name, obj)

    def _still_gives(self, value: object, token: bytes) -> bool:
        probe = self.probe()
        probe.tolerant = self.tolerant
        try:
            return probe._values.token(value)[0] == token and not probe.has_met_more()
        except (UnkeyableError, UncacheableError):
            return False
        finally:
            probe.release()

    def has_met_more(self) -> bool:
        """For a probe: whether it met something that its parent has not visited."""
        return bool(self.objects)

    def release(self) -> None:
        """Let go of all that was met, which the cycles of a walk would keep until a collection."""
        vars(self).clear()

    def _path_to(self, place: str) -> str:
        steps, node = [place], self._visiting
        while node:
            steps.append(node)
            node = self._found_in.get(node, "")
        if len(steps) > _LONGEST_PATH:
            steps[_LONGEST_PATH // 2 : -_LONGEST_PATH // 2] = ["..."]
        return " -> ".join(reversed(steps))
