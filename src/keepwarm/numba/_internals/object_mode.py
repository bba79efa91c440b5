"""`with objmode` blocks, which Numba pickles into the code with copies of all that they hold.

Each is stored a second time with live objects by name, and the code is handed that one.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from numba.core import ir, serialize, types

from keepwarm._engine import UnusableEntryError
from keepwarm._errors import UncacheableError
from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm.numba import _entry

MARK = b"LiftedWith"
_blocks: dict[bytes, Any] = {}
"""By the SHA-1 of the pickle in the code."""


class _Unpickled(dict[tuple[int, bytes], Any]):
    def __missing__(self, key: tuple[int, bytes]) -> Any:
        return _blocks[key[1]]


@functools.cache
def _install() -> None:
    serialize._unpickled_memo = _Unpickled(serialize._unpickled_memo)


def _captured_by(block: Any) -> list[ir.FreeVar]:
    statements = (each for part in block.func_ir.blocks.values() for each in part.body)
    values = (getattr(each, "value", None) for each in statements)
    return [value for value in values if isinstance(value, ir.FreeVar)]


def _is_as_good_as_its_copy(value: object, named: set[int]) -> bool:
    if type(value) is tuple:
        return all(_is_as_good_as_its_copy(each, named) for each in value)
    return type(value) in ATOMS or id(value) in named or isinstance(value, ModuleType | types.Type)


def dump(sha1: bytes, data: bytes, objects: Mapping[str, Any]) -> bytes:
    block, arguments = _blocks.get(sha1) or serialize.loads(data)
    named = set(map(id, objects.values()))
    # Globals are no concern: object mode reads them from the live module.
    for variable in _captured_by(block):
        if not _is_as_good_as_its_copy(variable.value, named):
            raise UncacheableError(
                f"its block in object mode closes over {variable.name}, and would get a copy"
            )
    if block.func_ir.func_id.func.__module__ is None:
        raise UncacheableError("its block in object mode belongs to no module")
    held = [block.func_ir.func_id.func, *(each.value for each in _captured_by(block))]
    live = [value if id(value) in named else None for value in held]
    return _entry.dumps((block, arguments, live), objects, serialize.NumbaPickler)


def load(sha1: bytes, data: bytes, objects: Mapping[str, Any]) -> None:
    block, arguments, live = _entry.loads(data, objects)
    # Unpickling gives the block that this process has already, if it has.
    held = [block.func_ir.func_id.func, *(each.value for each in _captured_by(block))]
    if any(ours is not None and ours is not its for ours, its in zip(live, held, strict=True)):
        raise UnusableEntryError("it is loaded already, for another copy of the function")
    _install()
    _blocks[sha1] = block, arguments
