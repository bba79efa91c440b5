"""Finds the statements that only add to a variable, and so cannot carry its value to a result.

n += 1      log.append(x)      seen[key] += 1      stats.calls += 1
n = n + 1   next(counter)      seen[key] = seen.get(key, 0) + 1
"""

from __future__ import annotations

import dis
import functools
from collections import Counter, defaultdict, deque
from itertools import count
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from keepwarm._fingerprint.bytecode import ADDERS
from keepwarm._introspection import Unbound

_CONTAINERS = (list, dict, set, deque, Counter, defaultdict)
TALLY_TYPES = frozenset({int, float, count, *_CONTAINERS})

_VARIABLE_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_STARTS_AN_OPERAND = ("LOAD_", "BUILD_", "PUSH_NULL")
_SIGNS = ("+", "-", "+=", "-=")


class Addition(NamedTuple):
    is_global: bool
    use: list[str]
    """As CodeSummary lists it."""
    path: list[str]
    """The variable, and the attributes that lead from it to the tally."""


class Findings(NamedTuple):
    additions: list[Addition]
    added_attributes: set[str]
    read_attributes: set[str]


class _Statements:
    def __init__(self, code: CodeType) -> None:
        listed = list(dis.get_instructions(code))
        self.steps: list[dis.Instruction] = []
        self._index_at: dict[int, int] = {}
        for step in listed:
            self._index_at[step.offset] = len(self.steps)
            if step.opname not in ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL"):
                self.steps.append(step)
        self._has_precall = any(step.opname == "PRECALL" for step in listed)

    def name(self, index: int) -> str:
        if not 0 <= index < len(self.steps):
            return ""
        step = self.steps[index]
        if step.opname == "BINARY_OP":
            return "BINARY_SUBSCR" if step.argrepr == "[]" else step.argrepr
        return f"{step.opname} {step.arg}" if step.opname in ("COPY", "SWAP") else step.opname

    def _effect(self, step: dis.Instruction, jump: bool) -> int:
        if step.opname == "CALL" and self._has_precall:
            return -1 - (step.arg or 0)
        return dis.stack_effect(step.opcode, step.arg, jump=jump)

    def consumer(self, index: int, depth: int = 0) -> int:
        """The step that next uses the value on top of the stack, or the first of `COPY 2`s."""
        if not self.name(index).startswith(_STARTS_AN_OPERAND) or (
            self.name(index) in _ATTRIBUTE_LOADS
        ):
            return index
        while index < len(self.steps):
            step = self.steps[index]
            if depth == 1 and self.name(index) == self.name(index + 1) == "COPY 2":
                return index
            jump = step.opname in ("JUMP_FORWARD", "FOR_ITER")
            depth += self._effect(step, jump)
            if depth <= 0:
                return index
            index = self._index_at[step.argval] if jump else index + 1
        return index

    def is_dropped_call(self, index: int) -> bool:
        """Whether the method just loaded is called with its result thrown away."""
        end = self.consumer(index, depth=1)
        return self.name(end) in ("CALL", "CALL_KW") and self.name(end + 1) == "POP_TOP"

    def adds_then(self, index: int, *ending: str) -> bool:
        end = self.consumer(index)
        after = [self.name(end + 1 + offset) for offset in range(len(ending))]
        return self.name(end) in _SIGNS and after == list(ending)

    def only_adds(self, index: int) -> bool:
        """Whether the steps from here on just add to the container that was loaded."""
        while True:
            if self.name(index) in _ATTRIBUTE_LOADS:
                return self.steps[index].argval in ADDERS and self.is_dropped_call(index + 1)
            index = self.consumer(index)
            if self.name(index) == "COPY 2" and self.name(index + 2) == "BINARY_SUBSCR":
                return self.adds_then(index + 3, "SWAP 3", "SWAP 2", "STORE_SUBSCR")
            if self.name(index) != "BINARY_SUBSCR":
                return False
            index += 1

    def adds_to_attribute(self, index: int) -> bool:
        """Whether this attribute load is that of `x.attribute += y`."""
        return self.name(index - 1) == "COPY 1" and self.adds_then(
            index + 1, "SWAP 2", "STORE_ATTR"
        )

    def second_load(self, index: int) -> int | None:
        """In `x[key] = x.get(key, 0) + y` or `x[key] = x[key] + y`, the load of the target."""
        load = self.steps[index]
        if self.name(index + 1) in _ATTRIBUTE_LOADS and self.steps[index + 1].argval == "get":
            end = self.consumer(index + 2, depth=1)
        else:
            end = self.consumer(index + 1)
        if self.name(end) not in ("CALL", "BINARY_SUBSCR") or not self.adds_then(
            end + 1, load.opname
        ):
            return None
        target = self.consumer(end + 1) + 1
        stores = self.name(self.consumer(target + 1)) == "STORE_SUBSCR"
        return target if stores and self.steps[target].argval == load.argval else None

    def additions_at(self, index: int) -> list[Addition]:
        load = self.steps[index]
        is_global, use, end = load.opname == "LOAD_GLOBAL", [load.argval], index + 1
        while self.name(end) in _ATTRIBUTE_LOADS:
            use.append(self.steps[end].argval)
            end += 1
        if len(use) > 1 and self.only_adds(end - 1):
            return [Addition(is_global, use, use[:-1])]
        if self.only_adds(end):
            return [Addition(is_global, use, use)]
        if self.name(end + 1) in _ATTRIBUTE_LOADS and self.adds_to_attribute(end + 1):
            return [Addition(is_global, use, [*use, self.steps[end + 1].argval])]
        if self.second_load(index):
            return [Addition(is_global, each, use[:1]) for each in (use, use[:1])]
        rebinds = self.adds_then(end, load.opname.replace("LOAD", "STORE")) and (
            self.steps[self.consumer(end) + 1].argval == load.argval
        )
        advances = (self.name(index - 1), self.name(end), self.name(end + 1)) == (
            "LOAD_GLOBAL",
            "CALL",
            "POP_TOP",
        ) and self.steps[index - 1].argval == "next"
        return [Addition(is_global, use, use)] if len(use) == 1 and (rebinds or advances) else []


@functools.lru_cache(maxsize=4096)
def findings_in(code: CodeType) -> Findings:
    """For a code object together with those nested in it."""
    statements, found = _Statements(code), Findings([], set(), set())
    for index, step in enumerate(statements.steps):
        if step.opname in _VARIABLE_LOADS:
            found.additions.extend(statements.additions_at(index))
        elif step.opname in _ATTRIBUTE_LOADS:
            adds = statements.adds_to_attribute(index) or statements.only_adds(index + 1)
            (found.added_attributes if adds else found.read_attributes).add(step.argval)
        elif isinstance(step.argval, str) and step.opname == "LOAD_CONST":
            found.read_attributes.add(step.argval)  # It may be meant for getattr.
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner = findings_in(constant)
            found.additions.extend(inner.additions)
            found.added_attributes.update(inner.added_attributes)
            found.read_attributes.update(inner.read_attributes)
    return found


def is_tally(value: Any, path: list[str]) -> bool:
    """Whether plain attributes lead to a value to which adding runs none of the user's code."""
    for name in path:
        if hasattr(type(value), name) and not isinstance(value, ModuleType):
            descriptor = getattr(type(value), name)
            if hasattr(descriptor, "__get__"):
                return False
        owners = value.__mro__ if isinstance(value, type) else (value, *type(value).__mro__)
        namespaces = (getattr(owner, "__dict__", {}) for owner in owners)
        value = next((each[name] for each in namespaces if name in each), Unbound)
    if type(value) is defaultdict and getattr(value.default_factory, "__code__", None):
        return not value.default_factory.__code__.co_names  # type: ignore[union-attr]
    return type(value) in TALLY_TYPES
