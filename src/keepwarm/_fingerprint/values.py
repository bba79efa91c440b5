"""Digests of values, by meaning. Iterative, so that depth and cycles do no harm."""

from __future__ import annotations

import marshal
from collections.abc import Iterable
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
_MUTABLE = (list, dict, set)


class UnkeyableError(Exception):
    """Names the type of an object that has no key, and says why."""


class _Frame:
    """A container whose members are being hashed."""

    __slots__ = ("cyclic", "members", "mutable", "number", "obj", "tag", "tokens")

    def __init__(self, obj: object, tag: bytes, members: Iterable[Any], mutable: bool) -> None:
        self.obj = obj
        self.tag = tag
        self.members = iter(members)
        self.mutable = mutable
        self.tokens: list[bytes] = []
        self.cyclic = False
        self.number = 0

    def token(self) -> bytes:
        if self.tag in (b"set", b"frozenset"):
            self.tokens.sort()
        # Only a container on a cycle is referred to by number, so only there does it count.
        label = b"%s %d:" % (self.tag, self.number if self.cyclic else -1)
        return b"#" + blake3(label + b"".join(self.tokens)).digest()


class ValueHasher:
    """Turns a value into a token: bytes that tell where they end, and equal only for equal values.

    Functions, classes and modules are left to the walk, and appear here by the name it gives.
    """

    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self._rules: dict[type, Rule] = {}
        # Holds each object too, so that its id is not used again.
        self._finished: dict[int, tuple[bytes, bool, object]] = {}

    def token(self, value: object) -> tuple[bytes, bool]:
        """The value's token, and whether the value can change in place."""
        root = _Frame(None, b"", (value,), mutable=False)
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
                    frame.mutable |= known[1]
                elif earlier := numbered.get(id(member)):
                    frame.tokens.append(b"@%d;" % earlier.number)
                    frame.cyclic = True
                else:
                    if len(stack) > MAX_DEPTH:
                        raise UnkeyableError(
                            f"{dotted_name(kind)} (nested over {MAX_DEPTH:,} deep)"
                        )
                    inner = self._open(member)
                    inner.number = len(numbered)
                    numbered[id(member)] = inner
                    stack.append(inner)
                    break
            else:
                if frame is root:
                    return root.tokens[0], root.mutable
                stack.pop()
                token, outer = frame.token(), stack[-1]
                outer.tokens.append(token)
                outer.mutable |= frame.mutable
                outer.cyclic |= frame.cyclic
                frame.tokens.clear()
                if not frame.cyclic:
                    self._finished[id(frame.obj)] = (token, frame.mutable, frame.obj)

    def _open(self, obj: Any) -> _Frame:
        kind = type(obj)
        tag, mutable = kind.__name__.encode(), kind in _MUTABLE
        if kind is dict:
            obj_members = list(chain.from_iterable(obj.copy().items()))
        elif kind is list or kind is tuple:
            obj_members = obj
        elif kind is set or kind is frozenset:
            return _Frame(obj, tag, tuple(obj), mutable)
        elif kind is bytes:
            return _Frame(obj, tag, (digest_of_buffer(obj),), mutable=False)
        else:
            return self._open_by_rule(obj)
        if _SMALL_ATOMS.issuperset(map(type, obj_members)):
            flat = _Frame(obj, b"flat " + tag, (), mutable)
            flat.tokens.append(marshal.dumps(obj_members, PLAIN_MARSHAL))
            return flat
        return _Frame(obj, tag, obj_members, mutable)

    def _open_by_rule(self, obj: object) -> _Frame:
        kind = type(obj)
        rule = self._rules.get(kind) or self._rules.setdefault(kind, self._walk.rule_for(kind))
        try:
            stand_in = rule(obj, self._walk)
        except (UnkeyableError, UncacheableError):
            raise
        except Exception as cause:
            raise UnkeyableError(f"{dotted_name(kind)} ({cause})") from cause
        if stand_in is Inert:
            return _Frame(obj, b"inert", (), mutable=False)
        if type(stand_in) is Constant:
            return _Frame(obj, b"constant", stand_in, mutable=False)
        return _Frame(obj, b"instance", (stand_in,), mutable=True)
