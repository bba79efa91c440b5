"""Digests of values, by meaning. Iterative, so that depth and cycles do no harm."""

from __future__ import annotations

import marshal
from collections.abc import Iterable, Sequence
from itertools import chain
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from blake3 import blake3

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._fingerprint.names import dotted_name
from keepwarm._fingerprint.parts import PLAIN_MARSHAL, digest_of_buffer
from keepwarm._fingerprint.rules import Constant, Inert, Rule

if TYPE_CHECKING:
    from keepwarm._fingerprint.walk import Walk

# A reduction can make new objects for ever.
MAX_DEPTH = 200_000
_LARGE_BYTES = 1 << 16
_SMALL_ATOMS = ATOMS - {bytes}
_MOST_HELD = 20_000
# This many members stay in the processor's cache from one pass over them to the next.
_CHUNK = 2048


class UnkeyableError(Exception):
    """Names the type of an object that has no key, and says why."""


class _Frame:
    """A container whose members are being hashed."""

    __slots__ = ("cyclic", "members", "number", "obj", "opaque", "tag", "tokens")

    def __init__(
        self, obj: object, tag: bytes, members: Iterable[Any], opaque: bool = False
    ) -> None:
        self.obj = obj
        self.tag = tag
        self.members = iter(members)
        self.opaque = opaque
        self.tokens: list[bytes] = []
        self.cyclic = False
        self.number = 0

    def token(self) -> bytes:
        if self.tag in (b"set", b"frozenset"):
            self.tokens.sort()
        # Only a container on a cycle is referred to by number, so only there does it count.
        label = b"%s %d:" % (self.tag, self.number if self.cyclic else -1)
        return b"#" + blake3(label + b"".join(self.tokens)).digest()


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

    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self._rules: dict[type, Rule] = {}
        self._opaque_depth = 0
        # Holds each object too, so that its id is not used again.
        self._finished: dict[int, tuple[bytes, bool, object]] = {}

    def token(self, value: object) -> tuple[bytes, bool]:
        """The value's token, and whether only hashing it again can show that it has changed.

        Plain containers need no more than the guards that this adds to the walk.
        """
        root = _Frame(None, b"", (value,))
        self._hold((value,))
        self._opaque_depth = 0
        stack = [root]
        numbered: dict[int, _Frame] = {}
        while True:
            frame = stack[-1]
            for member in frame.members:
                kind = type(member)
                if kind in _SMALL_ATOMS or (kind is bytes and len(member) < _LARGE_BYTES):
                    frame.tokens.append(marshal.dumps(member, PLAIN_MARSHAL))
                elif kind is FunctionType or kind is object or issubclass(kind, type | ModuleType):
                    frame.tokens.append(marshal.dumps([self._walk.node(member)], PLAIN_MARSHAL))
                elif known := self._finished.get(id(member)):
                    frame.tokens.append(known[0])
                    frame.opaque |= known[1]
                elif earlier := numbered.get(id(member)):
                    frame.tokens.append(b"@%d;" % earlier.number)
                    frame.cyclic = True
                else:
                    if len(stack) > MAX_DEPTH:
                        raise UnkeyableError(
                            f"{dotted_name(kind)} (nested over {MAX_DEPTH:,} deep)"
                        )
                    inner = self._open(member)
                    self._opaque_depth += inner.tag == b"instance"
                    inner.number = len(numbered)
                    numbered[id(member)] = inner
                    stack.append(inner)
                    break
            else:
                if frame is root:
                    return root.tokens[0], root.opaque
                stack.pop()
                token, outer = frame.token(), stack[-1]
                outer.tokens.append(token)
                outer.opaque |= frame.opaque
                self._opaque_depth -= frame.tag == b"instance"
                outer.cyclic |= frame.cyclic
                frame.tokens.clear()
                if not frame.cyclic:
                    self._finished[id(frame.obj)] = (token, frame.opaque, frame.obj)

    def forget(self) -> None:
        """Let go of what has been hashed, much of which only rules made."""
        self._finished.clear()

    def _hold(self, members: Sequence[Any], kind: type = tuple) -> None:
        held = self._walk.held
        if held is not None and len(held) < _MOST_HELD:
            held.append((members, kind))

    def _guard(self, container: Any) -> tuple[Any, ...]:
        members = tuple(container)
        # Below a rule's stand-in, hashing again covers it, and most containers are the rule's own.
        if not self._opaque_depth:
            self._walk.guards.members.append((container, members))
        return members

    def _open(self, obj: Any) -> _Frame:
        kind = type(obj)
        tag = kind.__name__.encode()
        members: list[Any] | tuple[Any, ...]
        if kind is dict:
            self._guard(obj)
            self._guard(obj.values())
            members = list(chain.from_iterable(self._walk.dict_content(obj).copy().items()))
        elif kind is list or kind is set:
            members = self._guard(obj)
        elif kind is tuple or kind is frozenset:
            members = tuple(obj)
        elif kind is bytes:
            return _Frame(obj, tag, (digest_of_buffer(obj),))
        else:
            return self._open_by_rule(obj)
        self._hold(members, kind)
        token = None if kind is set or kind is frozenset else _flat_token(members)
        if token is None:
            return _Frame(obj, tag, members)
        flat = _Frame(obj, b"flat " + tag, ())
        flat.tokens.append(token)
        return flat

    def _open_by_rule(self, obj: object) -> _Frame:
        kind, walk = type(obj), self._walk
        rule = self._rules.get(kind) or self._rules.setdefault(kind, walk.rule_for(kind))
        try:
            stand_in = rule(walk.dict_content(obj) if isinstance(obj, dict) else obj, walk)
        except (UnkeyableError, UncacheableError):
            raise
        except Exception as cause:
            if not walk.tolerant:
                raise UnkeyableError(f"{dotted_name(kind)} ({cause})") from cause
            stand_in = Constant((kind, getattr(obj, "__dict__", None)))
        if stand_in is Inert:
            return _Frame(obj, b"inert", ())
        if type(stand_in) is Constant:
            self._hold(() if hasattr(kind, "__fspath__") else stand_in)
            return _Frame(obj, b"constant", stand_in)
        return _Frame(obj, b"instance", (stand_in,), opaque=True)
