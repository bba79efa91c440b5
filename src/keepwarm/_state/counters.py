"""What code sets beyond its own locals, and which of that only counts calls.

A call counter is an int to which code adds a constant. Such a statement cannot carry the int to a
result, so it is no use of it. Any other use puts it in the key, where the change is then seen.

    n += 1        stats.calls += 1    seen["a"] += 1
    n = n + 1     step.calls += 1     seen["a"] = seen.get("a", 0) + 1
"""

from __future__ import annotations

import dis
import functools
import re
from collections import Counter, defaultdict
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

from keepwarm._introspection import Unbound, cell_value, cells_of, codes_in

# Each instruction is one letter. A lower-case one stores what its capital loads.
_LETTERS = {
    "LOAD_GLOBAL": "G",
    "LOAD_DEREF": "D",
    "LOAD_ATTR": "A",
    "LOAD_METHOD": "A",
    "STORE_GLOBAL": "g",
    "DELETE_GLOBAL": "g",
    "STORE_DEREF": "d",
    "STORE_ATTR": "a",
    "BINARY_SUBSCR": "I",
    "[]": "I",
    "STORE_SUBSCR": "i",
    "COPY": "C",
    "SWAP": "S",
    "CALL": "(",
    **dict.fromkeys(("+", "-", "+=", "-="), "+"),
}
_SKIPPED = ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL")
_VARIABLE = re.compile(r"G1\+g|D1\+d")
_ATTRIBUTE = re.compile(r"([GD]A*)?CA1\+Sa")
_ITEM = re.compile(r"([GD]A*)[1K](?:CCI1\+SSi|(?:1\(|I)1\+([GD]A*)[1K]i)")
_SETS_ATTRIBUTE = re.compile(r"GA*a")


class Counting(NamedTuple):
    is_global: bool
    uses: list[list[str]]
    """As CodeSummary lists them."""
    path: list[str]
    """The variable, and the attributes that lead from it to the int or to its container."""
    item: object
    line: int | None


class Writes(NamedTuple):
    countings: list[Counting]
    other_targets: list[list[str]]
    """Globals, and attributes of globals, that are set in any other way."""
    counted_attributes: set[str]
    read_attributes: set[str]


def _letter(step: dis.Instruction) -> str:
    if step.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
        return "1" if type(step.argval) is int else "K"
    return _LETTERS.get(step.argrepr if step.opname == "BINARY_OP" else step.opname, ".")


def _add_writes(code: CodeType, found: Writes) -> None:
    steps = [step for step in dis.get_instructions(code) if step.opname not in _SKIPPED]
    text, values = "".join(map(_letter, steps)), [step.argval for step in steps]
    counting: set[int] = set()

    def add(match: re.Match[str], uses: list[Any], path: list[str], item: object = Unbound) -> None:
        # A jump into the middle would bring another operand, as in `n += 1 if x else y`.
        if not any(step.is_jump_target for step in steps[match.start() + 1 : match.end()]):
            counting.update(range(*match.span()))
            if uses:
                line = getattr(steps[match.end() - 1].positions, "lineno", None)
                found.countings.append(Counting(match[0][0] == "G", uses, path, item, line))

    for match in _VARIABLE.finditer(text):
        if (name := values[match.start()]) == values[match.end() - 1]:
            add(match, [[name]], [name])
    for match in _ATTRIBUTE.finditer(text):
        use = values[slice(*match.span(1))] if match[1] else []
        add(match, [use] if use else [], [*use, values[match.end() - 1]])
    for match in _ITEM.finditer(text):
        use, item = values[slice(*match.span(1))], values[match.end(1)]
        if not match[2]:
            add(match, [use], use, item)
        elif item == values[match.end(2)]:
            target = values[slice(*match.span(2))]
            if use == ([*target, "get"] if "(" in match[0] else target):
                add(match, [use, target], target, item)
    for index, (letter, value) in enumerate(zip(text, values, strict=True)):
        if letter == "A":
            (found.counted_attributes if index in counting else found.read_attributes).add(value)
        elif letter == "g" and index not in counting:
            found.other_targets.append([value])
    found.other_targets.extend(values[slice(*m.span())] for m in _SETS_ATTRIBUTE.finditer(text))


@functools.lru_cache(maxsize=4096)
def writes_in(code: CodeType) -> Writes:
    """For a code object together with those nested in it."""
    found = Writes([], [], set(), set())
    for each in codes_in(code):
        _add_writes(each, found)
    return found


def count_of(function: FunctionType, counting: Counting) -> int | None:
    """None unless plain attributes lead to an int, so that adding runs none of the user's code."""
    variable, *path = counting.path
    item: Any = counting.item
    value: Any
    if counting.is_global:
        value = function.__globals__.get(variable)
    else:
        value = cell_value(cell) if (cell := cells_of(function).get(variable)) is not None else None
    for name in path:
        descriptor = None if isinstance(value, ModuleType) else getattr(type(value), name, None)
        if type(descriptor) is MemberDescriptorType:
            value = getattr(value, name, Unbound)
        elif hasattr(descriptor, "__get__"):
            return None
        else:
            owners = value.__mro__ if isinstance(value, type) else (value, *type(value).__mro__)
            namespaces = (getattr(owner, "__dict__", {}) for owner in owners)
            value = next((each[name] for each in namespaces if name in each), Unbound)
    if item is not Unbound:
        if type(value) is list and type(item) is int and -len(value) <= item < len(value):
            value = value[item]
        elif type(value) in (dict, Counter) or (
            type(value) is defaultdict and value.default_factory is int
        ):
            value = value.get(item, 0)
        else:
            return None
    return value if type(value) is int else None
