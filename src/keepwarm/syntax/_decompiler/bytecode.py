"""The layout of a code object, which has been the same since 3.11."""

import opcode
from types import CodeType

# An instruction's name, its argument and its offset in two-byte units. A jump's argument is the
# offset of its target.
Raw = tuple[str, int, int]

JUMPS = frozenset(opcode.opname[op] for op in opcode.hasjrel) - {"END_ASYNC_FOR"}
_DIRECTION = [0 if name not in JUMPS else -1 if "BACKWARD" in name else 1 for name in opcode.opname]


def decode(code: CodeType) -> list[Raw]:
    data = code.co_code
    opcodes, names, extended = data[::2], opcode.opname, opcode.EXTENDED_ARG
    result: list[Raw] = []
    high = prefixes = 0
    for unit, op in enumerate(opcodes):
        if not op:  # an inline cache
            continue
        arg = data[2 * unit + 1] | high
        if op == extended:
            high, prefixes = arg << 8, prefixes + 1
            continue
        if direction := _DIRECTION[op]:
            end = unit + 1
            while end < len(opcodes) and not opcodes[end]:
                end += 1
            arg = end + direction * arg
        result.append((names[op], arg, unit - prefixes))
        high = prefixes = 0
    return result
