"""Digests of values, by meaning. Iterative, so that depth and cycles do no harm."""

from __future__ import annotations

import marshal
from collections.abc import Iterable, Sequence
from itertools import chain
from types import FunctionType, ModuleType
from typing import Any

from blake3 import blake3

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import rules
from keepwarm._fingerprint.base_walk import BaseWalk, Rule
from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._fingerprint.names import dotted_name
from keepwarm._fingerprint.parts import PLAIN_MARSHAL, digest_of_buffer
from keepwarm._fingerprint.rules import Constant, Inert, lookup
from keepwarm._introspection import instance_dict

# A reduction can make new objects for ever.
MAX_DEPTH = 200_000
_LARGE_BYTES = 1 << 16
_SMALL_ATOMS = ATOMS - {bytes}
_MOST_HELD = 20_000
_NODES = (type, ModuleType)
_TAGS: dict[type, bytes] = {
    kind: kind.__name__.encode() for kind in (dict, list, set, tuple, frozenset)
}
_FLAT = {kind: b"flat %s -1:" % tag for kind, tag in _TAGS.items()}
_NESTED = {kind: b"%s -1:" % tag for kind, tag in _TAGS.items()}
_DEEPEST_SMALL = 10
# The first of a type fails as its rule is not known yet.
_MOST_FAILURES = 10
# This many members stay in the processor's cache from one pass over them to the next.
_CHUNK = 2048
# Below a longer container, hashing again is quicker than making and checking guards.
_MOST_GUARDED = 256

Hashed = tuple[bytes, bool, object]
"""A token, whether only hashing again can show a change, and the object, whose id stays taken."""


class UnkeyableError(Exception):
    """Names the type of an object that has no key, and says why."""

    attributes = ""


class _NotSmallError(Exception):
    pass


class _Frame:
    """A container whose members are being hashed."""

    __slots__ = ("cyclic", "members", "number", "obj", "opaque", "tag", "tokens", "unguarded")

    def __init__(
        self, obj: object, tag: bytes, members: Iterable[Any], unguarded: bool = False
    ) -> None:
        self.obj = obj
        self.tag = tag
        self.members = iter(members)
        self.opaque = self.unguarded = unguarded
        self.tokens: list[bytes] = []
        self.cyclic = False
        self.number = 0

    def token(self) -> bytes:
        if self.tag in (b"set", b"frozenset"):
            self.tokens.sort()
        # Only a container on a cycle is referred to by number, so only there does it count.
        label = b"%s %d:" % (self.tag, self.number if self.cyclic else -1)
        return b"#" + blake3(label + b"".join(self.tokens)).digest()


INERT = _Frame(None, b"inert", ()).token()


def _flat_token(members: list[Any] | tuple[Any, ...]) -> bytes | None:
    """One token for all the members. None unless each is a small atom."""
    if len(members) <= _CHUNK:
        is_flat = _SMALL_ATOMS.issuperset(map(type, members))
        return marshal.dumps(members, PLAIN_MARSHAL) if is_flat else None
    hasher = blake3()
    for start in range(0, len(members), _CHUNK):
        chunk = members[start : start + _CHUNK]
        kinds = set(map(type, chunk))
        if not kinds <= _SMALL_ATOMS:
            return None
        # One text marshals much faster than many, if its NULs tell where each ends.
        is_joined = kinds == {str} and (text := "\0".join(chunk)).count("\0") == len(chunk) - 1
        hasher.update(marshal.dumps(text if is_joined else chunk, PLAIN_MARSHAL))
    return b"#" + hasher.digest()


class ValueHasher:
    """Turns a value into a token: bytes that tell where they end, and equal only for equal values.

    Functions, classes and modules are left to the walk, and appear here by the name it gives.
    """

    def __init__(self, walk: BaseWalk) -> None:
        self._walk = walk
        self._rules: dict[type, Rule] = {}
        self._records: dict[type, bytes] = {}
        """For classes whose instances are only their attributes: how their tokens start."""
        self._cheap: set[type] = set()
        self._slow: set[type] = {FunctionType, ModuleType, object, type}
        self._failures: dict[type, int] = {}
        self._nodes: dict[int, bytes] = {}
        self._unguarded_depth = self._containers = 0
        self._finished: dict[int, Hashed] = {}
        self._on_cycles: dict[int, Hashed] = {}

    def token(self, value: object) -> tuple[bytes, bool]:
        """The value's token, and whether only hashing it again can show that it has changed.

        Plain containers need no more than the guards that this adds to the walk.
        """
        root = _Frame(None, b"", (value,))
        self._hold((value,))
        self._unguarded_depth = opened = 0
        stack = [root]
        numbers: dict[int, int] = {}
        finished, slow = self._finished, self._slow
        while True:
            frame = stack[-1]
            for member in frame.members:
                kind = type(member)
                if kind in _SMALL_ATOMS or (kind is bytes and len(member) < _LARGE_BYTES):
                    frame.tokens.append(marshal.dumps(member, PLAIN_MARSHAL))
                elif known := finished.get(id(member)):
                    frame.tokens.append(known[0])
                    frame.opaque |= known[1]
                elif id(member) in numbers:
                    frame.tokens.append(b"@%d;" % numbers[id(member)])
                    frame.cyclic = True
                elif self._unguarded_depth and kind not in slow and (small := self._small(member)):
                    frame.tokens.append(small[0])
                    opened += small[1]
                elif kind is FunctionType or kind is object or issubclass(kind, _NODES):
                    frame.tokens.append(self._node_token(member))
                else:
                    if len(stack) > MAX_DEPTH:
                        raise UnkeyableError(
                            f"{dotted_name(kind)} (nested over {MAX_DEPTH:,} deep)"
                        )
                    try:
                        inner = self._open(member)
                    except UnkeyableError as culprit:
                        culprit.attributes = _attributes_to(member, stack)
                        raise
                    self._unguarded_depth += inner.unguarded
                    inner.number = numbers[id(member)] = opened
                    opened += 1
                    stack.append(inner)
                    break
            else:
                if frame is root:
                    return root.tokens[0], root.opaque
                stack.pop()
                token, outer = frame.token(), stack[-1]
                outer.tokens.append(token)
                outer.opaque |= frame.opaque
                outer.cyclic |= frame.cyclic
                self._unguarded_depth -= frame.unguarded
                table = self._on_cycles if frame.cyclic else finished
                table[id(frame.obj)] = (
                    token,
                    frame.opaque or bool(self._unguarded_depth),
                    frame.obj,
                )

    def hand_over(self) -> dict[int, Hashed]:
        """All that has been hashed, members before their containers. It is forgotten here."""
        hashed, self._finished = self._finished, {}
        hashed.update(self._on_cycles)
        self._on_cycles.clear()
        return hashed

    def _node_token(self, node: object) -> bytes:
        if (token := self._nodes.get(id(node))) is None:
            self._walk.passed_around.add(id(node))
            token = self._nodes[id(node)] = marshal.dumps([self._walk.node(node)], PLAIN_MARSHAL)
        return token

    def _small(self, obj: object) -> tuple[bytes, int] | None:
        """The token of a small, shallow value that needs no guards, and its number of containers.

        It is what frames would give, in a third of the time. A type that fails often is given up.
        """
        finished, self._containers = self._finished, 0
        before = len(finished)
        try:
            return self._shallow(obj, _DEEPEST_SMALL), self._containers
        except _NotSmallError:
            self._failures[type(obj)] = failures = self._failures.get(type(obj), 0) + 1
            if failures > _MOST_FAILURES:
                self._slow.add(type(obj))
            while len(finished) > before:
                finished.popitem()
            return None

    def _shallow(self, obj: Any, depth: int) -> bytes:
        kind = type(obj)
        if kind in _SMALL_ATOMS or (kind is bytes and len(obj) < _LARGE_BYTES):
            return marshal.dumps(obj, PLAIN_MARSHAL)
        if token := self._nodes.get(id(obj)):
            return token
        if known := self._finished.get(id(obj)):
            return known[0]
        self._containers += 1
        if not depth:
            raise _NotSmallError
        if start := self._records.get(kind):
            self._containers += 1
            content = start + b"#" + blake3(self._content(obj.__dict__, dict, depth)).digest()
        elif (kind is dict or kind is list or kind is tuple) and len(obj) <= _MOST_GUARDED:
            content = self._content(obj, kind, depth)
        elif kind in self._cheap and type(stand_in := self._stand_in(obj)) is tuple:
            content = b"instance -1:" + self._shallow(stand_in, depth - 1)
        else:
            raise _NotSmallError
        token = b"#" + blake3(content).digest()
        if kind is not tuple:
            self._finished[id(obj)] = (token, True, obj)
        return token

    def _content(self, obj: Any, kind: type, depth: int) -> bytes:
        members = obj if kind is tuple else self._walk.as_before(obj, obj)
        members = [*chain.from_iterable(members.items())] if kind is dict else tuple(members)
        if len(members) > _CHUNK:
            raise _NotSmallError
        self._hold(members, kind)
        if _SMALL_ATOMS.issuperset(map(type, members)):
            return _FLAT[kind] + marshal.dumps(members, PLAIN_MARSHAL)
        return _NESTED[kind] + b"".join([self._shallow(each, depth - 1) for each in members])

    def _hold(self, members: Sequence[Any], kind: type = tuple) -> None:
        held = self._walk.held
        if held is not None and len(held) < _MOST_HELD:
            held.append((members, kind))

    def _guard(self, container: Any) -> None:
        # Below a rule's stand-in, hashing again covers it, and most containers are the rule's own.
        if not self._unguarded_depth:
            self._walk.guards.members.append((container, tuple(container)))

    def _open(self, obj: Any) -> _Frame:
        kind = type(obj)
        if kind is bytes:
            return _Frame(obj, b"bytes", (digest_of_buffer(obj),))
        if (tag := _TAGS.get(kind)) is None:
            return self._open_by_rule(obj)
        members: list[Any] | tuple[Any, ...]
        if kind is tuple or kind is frozenset:
            members = tuple(obj)
        else:
            content, is_dict = self._walk.as_before(obj, obj), kind is dict
            if content is obj:
                self._guard(obj)
            if content is obj and is_dict:
                self._guard(obj.values())
            members = [*chain.from_iterable(content.copy().items())] if is_dict else tuple(content)
        self._hold(members, kind)
        token = None if kind is set or kind is frozenset else _flat_token(members)
        if token is None:
            return _Frame(obj, tag, members, unguarded=len(members) > _MOST_GUARDED)
        flat = _Frame(obj, b"flat " + tag, ())
        flat.tokens.append(token)
        return flat

    def _open_by_rule(self, obj: Any) -> _Frame:
        kind, walk = type(obj), self._walk
        if kind not in self._rules:
            rule = self._rules[kind] = walk.rule_for(kind)
            if lookup.is_cheap(kind, rule):
                self._cheap.add(kind)
            elif lookup.is_only_its_attributes(kind, rule):
                self._records[kind] = b"constant -1:" + self._node_token(kind)
        if kind not in self._records:
            return self._open_stand_in(obj)
        attributes = obj.__dict__
        if not self._unguarded_depth:
            walk.guards.attributes += ((obj, "__class__", kind), (obj, "__dict__", attributes))
        return _Frame(obj, b"constant", (kind, attributes))

    def _stand_in(self, obj: Any) -> Any:
        kind, walk = type(obj), self._walk
        try:
            return self._rules[kind](
                walk.as_before(obj, obj) if issubclass(kind, dict) else obj, walk
            )
        except (UnkeyableError, UncacheableError):
            raise
        except Exception as cause:
            if not walk.tolerant:
                raise UnkeyableError(f"{dotted_name(kind)} ({cause})") from cause
            return Constant((kind, None if rules.is_mock(kind) else instance_dict(obj)))

    def _open_stand_in(self, obj: Any) -> _Frame:
        kind, stand_in = type(obj), self._stand_in(obj)
        if stand_in is Inert:
            return _Frame(obj, b"inert", ())
        if type(stand_in) is not Constant:
            return _Frame(obj, b"instance", (stand_in,), unguarded=True)
        self._hold(() if hasattr(kind, "__fspath__") else stand_in)
        # keepwarm's own wrappers guard what counts of theirs, and their calls must stay in C.
        if (
            not hasattr(kind, "__keepwarm_rule__")
            and (attributes := instance_dict(obj)) is not None
        ):
            self._guard(attributes.values())
        return _Frame(obj, b"constant", stand_in)


def _attributes_to(obj: object, stack: list[_Frame]) -> str:
    """The attributes that lead from the value that is being hashed to this object in it."""
    names = ""
    for frame in reversed(stack):
        attributes = instance_dict(frame.obj) or {}
        if name := next((name for name, value in attributes.items() if value is obj), None):
            names, obj = f".{name}{names}", frame.obj
    return names
