"""What each instruction means to a fingerprint. Python versions differ here and nowhere else."""

from __future__ import annotations

import opcode
import sys

(
    PLAIN,
    LAYOUT,
    PREFIX,
    CONSTANT,
    FORWARD,
    BACKWARD,
    GLOBAL,
    NAME,
    ATTRIBUTE,
    FREE,
    FUSED,
    STORE_NAME,
) = range(12)

_OP = {name: number for name, number in opcode.opmap.items() if number < 256}
_HAS_DOCSTRING, _NESTED, _METHOD = 0x4000000, 0x10, 0x8000000

COSMETIC_FLAGS = _HAS_DOCSTRING | _NESTED | _METHOD
IMPORT_NAME = _OP["IMPORT_NAME"]
STORE_ATTR = _OP["STORE_ATTR"]
STORES_BEYOND_LOCALS = {_OP[f"STORE_{to}"] for to in ("ATTR", "DEREF", "GLOBAL", "SUBSCR")}
STORES_BEYOND_LOCALS.add(_OP["DELETE_GLOBAL"])
GOTO = {_OP[name] for name in ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")}
OPPOSITES = {
    _OP[f"POP_JUMP_IF_{one}"]: _OP[f"POP_JUMP_IF_{other}"]
    for pair in (("TRUE", "FALSE"), ("NONE", "NOT_NONE"))
    for one, other in (pair, pair[::-1])
    if f"POP_JUMP_IF_{one}" in _OP
}
# Up to 3.11, `and` and `or` jump with their operand. For each such jump, the one that drops it.
KEEPING_JUMPS = {
    _OP[f"JUMP_IF_{truth}_OR_POP"]: _OP[f"POP_JUMP_FORWARD_IF_{truth}"]
    for truth in ("TRUE", "FALSE")
    if f"JUMP_IF_{truth}_OR_POP" in _OP
}
# From 3.12 on, the lowest bit of LOAD_ATTR's argument marks a method call.
ATTRIBUTE_SHIFT = 1 if sys.version_info >= (3, 12) else 0

_SHIFTS = {"LOAD_ATTR": ATTRIBUTE_SHIFT, "LOAD_GLOBAL": 1, "LOAD_SUPER_ATTR": 2}
_SHIFTS["IMPORT_NAME"] = 2 if sys.version_info >= (3, 15) else 0
NAME_SHIFTS = {number: _SHIFTS.get(opcode.opname[number], 0) for number in opcode.hasname}
"""For each instruction that takes a name, how many bits of its argument are flags."""

KINDS = [PLAIN] * 256
for _number in opcode.hasjrel:
    if _number < 256:
        KINDS[_number] = BACKWARD if "BACKWARD" in opcode.opname[_number] else FORWARD
for _number in opcode.hasconst:
    if _number < 256:
        KINDS[_number] = CONSTANT

# The compiler fuses two instructions only when they stand on one line, and which loads may
# borrow their reference follows from that.
CANONICAL = list(range(256))
HALVES: dict[int, tuple[int, int]] = {}
for _name, _kind in {
    "NOP": LAYOUT,
    "NOT_TAKEN": LAYOUT,
    "EXTENDED_ARG": PREFIX,
    "LOAD_GLOBAL": GLOBAL,
    "LOAD_NAME": NAME,
    "LOAD_FROM_DICT_OR_GLOBALS": NAME,
    "LOAD_ATTR": ATTRIBUTE,
    "LOAD_METHOD": ATTRIBUTE,
    "LOAD_DEREF": FREE,
    "LOAD_CLASSDEREF": FREE,
    "LOAD_FROM_DICT_OR_DEREF": FREE,
    "STORE_NAME": STORE_NAME,
}.items():
    if _name in _OP:
        KINDS[_OP[_name]] = _kind
for _name, _halves in {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}.items():
    if _name in _OP:
        KINDS[_OP[_name]] = FUSED
        HALVES[_OP[_name]] = (_OP[_halves[0]], _OP[_halves[1]])
# So does whether a jump leads straight back or by way of another. Targets are kept as positions.
for _name, _number in _OP.items():
    CANONICAL[_number] = _OP.get(_name.replace("BACKWARD", "FORWARD"), _number)
if "LOAD_FAST_BORROW" in _OP:
    CANONICAL[_OP["LOAD_FAST_BORROW"]] = _OP["LOAD_FAST"]
