"""How code sets a variable or a dict's items, read from its instructions."""

from __future__ import annotations

import dis
from itertools import pairwise
from types import CodeType

_SLOT_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
_SLOT_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")
_TESTS = ("COPY", "POP_TOP", "TO_BOOL", "UNARY_NOT")
_FILLER = ("EXTENDED_ARG", "NOP", "NOT_TAKEN")
_NO_NEXT_STEP = ("JUMP_BACKWARD", "JUMP_FORWARD", "RAISE_", "RERAISE", "RETURN_")
_DICT_STORES = ("STORE_SUBSCR", "STORE_ATTR", "setdefault", "update")


def sets(code: CodeType, name: str) -> bool:
    return name in code.co_names + code.co_freevars and any(
        step.opname in _SLOT_STORES and step.argval == name for step in dis.get_instructions(code)
    )


def updates(code: CodeType, name: str) -> bool:
    """Whether it uses a variable's value and then replaces it, as with a running best or a last.

    A lazy load only tests the variable before it sets it, or else returns what it holds.
    """
    steps = [step for step in dis.get_instructions(code) if step.opname not in _FILLER]
    after_use: set[int] = set()  # The offsets that control reaches once the value was used.
    for step, after in pairwise(steps):
        is_it = step.argval == name
        if is_it and step.opname in _SLOT_STORES:
            return step.offset in after_use
        uses = False
        if is_it and step.opname in _SLOT_LOADS:
            is_test = "JUMP" in after.opname or after.opname in _TESTS or after.argrepr == "None"
            uses = not is_test and not after.opname.startswith("STORE_FAST")
        if uses or step.offset in after_use:
            if not step.opname.startswith(_NO_NEXT_STEP):
                after_use.add(after.offset)
            if step.opcode in dis.hasjrel:
                after_use.add(step.argval)
    return False


def loads_lazily(code: CodeType, name: str) -> bool:
    """Whether the code both tests a field for None, or for truth, and sets it."""
    if name not in code.co_names + code.co_consts:
        return False
    is_tested = is_set = False
    steps = list(dis.get_instructions(code))
    for index, step in enumerate(steps):
        if step.argval == name:
            after = [each for each in steps[index + 1 : index + 3] if each.argrepr != "[]"]
            following = [each.opname for each in after if each.opname != "BINARY_SUBSCR"][:1]
            is_set |= step.opname == "STORE_ATTR" or following == ["STORE_SUBSCR"]
            is_tested |= step.opname != "STORE_ATTR" and any(
                "JUMP" in each or each == "TO_BOOL" for each in following
            )
    return is_tested and is_set


def adds_to_a_dict(code: CodeType) -> bool:
    return any(name in _DICT_STORES for name in code.co_names + code.co_freevars) or any(
        step.opname in _DICT_STORES or step.argrepr in _DICT_STORES
        for step in dis.get_instructions(code)
    )
