"""What a code object does and what it reaches for, whatever its file, lines and layout.

This reads the raw bytes: `dis` alone takes twice as long as compiling the source.
"""

from __future__ import annotations

import marshal
from collections.abc import Iterator
from itertools import compress, count
from types import CodeType
from typing import Any

from blake3 import blake3

from keepwarm._fingerprint import opcodes
from keepwarm._fingerprint.imports import Import, imports_of
from keepwarm._fingerprint.opcodes import (
    ATTRIBUTE,
    ATTRIBUTE_SHIFT,
    CANONICAL,
    CONSTANT,
    FORWARD,
    FREE,
    FUSED,
    GLOBAL,
    KINDS,
    LAYOUT,
    NAME,
    OPPOSITES,
    PREFIX,
    STORE_NAME,
)
from keepwarm._fingerprint.parts import PLAIN_MARSHAL
from keepwarm._introspection import exception_table, slot_names

ATOMS = frozenset({type(None), type(...), bool, int, float, complex, str, bytes})
_SET_BY_CLASSES = ("__annotations__", "__doc__")
_COSMETIC_MEMBERS = ("__doc__", "__firstlineno__")


class CodeSummary:
    """A code object together with those nested in it.

    A use is a variable's name followed by the attributes read from it: ["np", "linalg", "inv"].
    """

    __slots__ = (
        "_constants",
        "_inner",
        "_names",
        "_stream",
        "digest",
        "free_uses",
        "global_uses",
        "imports",
        "names",
        "objects",
    )

    def __init__(self, code: CodeType) -> None:
        self.global_uses: list[list[str]] = []
        self.free_uses: list[list[str]] = []
        self.imports: list[Import] = []
        self.names = self._names = code.co_names
        self.objects: list[object] = []
        """Constants that no compiler makes, which were put in by `code.replace`."""

        stream, constants, handlers = self._instructions(code)
        self._stream, self._constants = stream, constants
        self._inner: list[CodeSummary] = []
        if not ATOMS.issuperset(map(type, constants)):
            constants = [self._constant(value) for value in constants]
        if opcodes.IMPORT_NAME in stream[::2]:
            self.imports += imports_of(code, self.free_uses)
        names = code.co_names
        if "__doc__" in names:
            names = _without_docstring(stream, names)
        content = (
            stream,
            constants,
            handlers,
            names,
            code.co_varnames,
            code.co_cellvars,
            code.co_freevars,
            code.co_argcount,
            code.co_posonlyargcount,
            code.co_kwonlyargcount,
            code.co_flags & ~opcodes.COSMETIC_FLAGS,
        )
        self.digest: bytes = blake3(marshal.dumps(content, PLAIN_MARSHAL)).digest()

    @property
    def texts(self) -> list[str]:
        """The strings among the constants."""
        found = [text for inner in self._inner for text in inner.texts]
        for constant in self._constants:
            members = constant if type(constant) in (tuple, frozenset) else (constant,)
            found += (member for member in members if type(member) is str)
        return found

    @property
    def names_read(self) -> set[str]:
        """`names`, less those that a class body only sets."""
        is_class_body = "__module__" in self._names and "__qualname__" in self._names
        own = set(self._names).difference(_SET_BY_CLASSES if is_class_body else ())
        return own.union(*(inner.names_read for inner in self._inner))

    @property
    def sets_beyond_locals(self) -> bool:
        """Whether it sets a global, a cell, an attribute or an item."""
        return not opcodes.STORES_BEYOND_LOCALS.isdisjoint(self._stream[::2]) or any(
            inner.sets_beyond_locals for inner in self._inner
        )

    def _instructions(self, code: CodeType) -> tuple[list[int], list[Any], list[list[int]]]:
        """Pairs of opcode and argument, the constants in order of use, and the handlers."""
        raw, names, pool = code.co_code, code.co_names, code.co_consts
        ops, args = raw[::2], raw[1::2]
        stream: list[int] = []
        constants: list[Any] = []
        jumps: list[int] = []
        index_at: dict[int, int] = {}
        leads_to: dict[int, int] = {}
        use: list[str] | None = None
        high = last_jump = 0
        for unit in compress(count(), ops):  # Inline caches read as opcode 0.
            index_at[unit] = len(stream)
            op = ops[unit]
            arg = args[unit] | high
            high = 0
            kind = KINDS[op]
            if not kind:
                op, use = CANONICAL[op], None
            elif kind == CONSTANT:
                constants.append(pool[arg])
                arg, use = 0, None
            elif kind in (GLOBAL, NAME):
                use = [names[arg >> (kind == GLOBAL)]]
                self.global_uses.append(use)
            elif kind == ATTRIBUTE:
                if use:
                    use.append(names[arg >> ATTRIBUTE_SHIFT])
            elif kind == LAYOUT:
                continue
            elif kind == PREFIX:
                high = arg << 8
                continue
            elif kind == FUSED:
                first, op = opcodes.HALVES[op]
                stream += (first, arg >> 4)
                arg, use = arg & 15, None
            elif kind == FREE:
                use = [slot_names(code)[arg]]
                self.free_uses.append(use)
            elif kind == STORE_NAME:
                use = None
                if names[arg] in _COSMETIC_MEMBERS and stream:
                    if KINDS[stream[-2]] == CONSTANT:
                        constants.pop()
                    del stream[-2:]
                    continue
            else:
                after = unit + 1
                while after < len(ops) and not ops[after]:
                    after += 1
                arg, use = after + arg if kind == FORWARD else after - arg, None
                if op in opcodes.GOTO and stream[-1:] == [after] and stream[-2] in OPPOSITES:
                    # "If so, skip the jump" is "if not, jump". Layout decides which is written.
                    skipped = range(last_jump + 1, unit + 1)
                    if not skipped.start <= arg < after:
                        stream[-2:] = OPPOSITES[stream[-2]], arg
                        leads_to.update(dict.fromkeys(skipped, arg))
                        continue
                op, last_jump = CANONICAL[op], unit
                jumps.append(len(stream) + 1)
            stream += (op, arg)
        index_at[len(ops)] = len(stream)
        for slot in jumps:
            target = stream[slot]
            for _ in leads_to:
                if target not in leads_to:
                    break
                target = leads_to[target]
            stream[slot] = index_at[target]
        for slot in reversed(jumps):
            stream[slot] = _final_target(stream, stream[slot])
            if stream[slot - 1] in opcodes.KEEPING_JUMPS:
                _skip_second_test(stream, slot)
        handlers = _handlers(code, index_at) if code.co_exceptiontable else []
        return stream, constants, handlers

    def _constant(self, value: Any) -> Any:
        kind = type(value)
        if kind in ATOMS:
            return value
        if kind is tuple:
            return tuple(map(self._constant, value))
        # Lists mark the other kinds: no constant is one.
        if kind is frozenset:
            members = (marshal.dumps(self._constant(item), PLAIN_MARSHAL) for item in value)
            return ["frozenset", *sorted(members)]
        if kind is slice:
            return ["slice", self._constant((value.start, value.stop, value.step))]
        if kind is CodeType:
            inner = CodeSummary(value)
            self._inner.append(inner)
            self.global_uses += inner.global_uses
            self.free_uses += inner.free_uses
            self.imports += inner.imports
            self.objects += inner.objects
            self.names += inner.names
            return ["code", value.co_name, inner.digest]
        self.objects.append(value)
        return ["object"]


def attributes_set_by(code: CodeType) -> Iterator[str]:
    raw = code.co_code
    for index in range(0, len(raw), 2):
        if raw[index] == opcodes.STORE_ATTR:
            high = raw[index - 1] << 8 if KINDS[raw[index - 2]] == PREFIX else 0
            yield code.co_names[raw[index + 1] | high]


def _without_docstring(stream: list[int], names: tuple[str, ...]) -> tuple[str, ...]:
    """Number a class body's names as if it had no docstring, unless it uses the name."""
    gone = names.index("__doc__")
    slots = [slot for slot in range(1, len(stream), 2) if stream[slot - 1] in opcodes.NAME_SHIFTS]
    shifts = [opcodes.NAME_SHIFTS[stream[slot - 1]] for slot in slots]
    if any(stream[slot] >> shift == gone for slot, shift in zip(slots, shifts, strict=True)):
        return names
    for slot, shift in zip(slots, shifts, strict=True):
        stream[slot] -= (stream[slot] >> shift > gone) << shift
    return names[:gone] + names[gone + 1 :]


def _final_target(stream: list[int], target: int) -> int:
    """Follow jumps to jumps, which the compiler shortens only within a line."""
    seen = set()
    while target < len(stream) and stream[target] in opcodes.GOTO and target not in seen:
        seen.add(target)
        target = stream[target + 1]
    return target


def _skip_second_test(stream: list[int], slot: int) -> None:
    """A jump that leads to another test of the same value knows how that test ends."""
    op, target = stream[slot - 1 : slot + 1]
    dropping, second = opcodes.KEEPING_JUMPS[op], stream[target]
    if second in (op, dropping):
        stream[slot - 1 : slot + 1] = stream[target : target + 2]
    elif second in opcodes.KEEPING_JUMPS or second in opcodes.KEEPING_JUMPS.values():
        stream[slot - 1 : slot + 1] = dropping, _final_target(stream, target + 2)


def _handlers(code: CodeType, index_at: dict[int, int]) -> list[list[int]]:
    merged: list[list[int]] = []
    for start, end, handler, state in exception_table(code):
        entry = [index_at[start], index_at[end], index_at[handler], state]
        if merged and merged[-1][1:] == [entry[0], *entry[2:]]:
            merged[-1][1] = entry[1]
        elif entry[0] != entry[1]:
            merged.append(entry)
    return merged
