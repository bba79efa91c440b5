"""What a rule in `versions` works with: a place in the raw instructions, and the output so far."""

import sys
from collections.abc import Sequence
from types import CodeType
from typing import Any

from keepwarm._introspection import exception_table, slot_names
from keepwarm.syntax._decompiler.bytecode import decode
from keepwarm.syntax._decompiler.instructions import Instr, Span


class Cursor:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.instrs: list[Instr] = []
        self.jumps: list[tuple[Instr, int]] = []
        self.global_stores: set[str] = set()
        self.cell_stores: set[str] = set()
        self.global_loads: set[str] = set()

        self._raw = decode(code)
        self._table = list(exception_table(code)) if code.co_exceptiontable else []
        has_cells = code.co_cellvars or code.co_freevars
        self.variables = slot_names(code) if has_cells else code.co_varnames
        self.operands: tuple[Sequence[Any], ...] = (
            *((), range(sys.maxsize), code.co_consts, code.co_names, self.variables),
        )
        self.keywords: tuple[str, ...] = ()
        self._span: Span = (None, None, None, None)
        self._line, self._offset, self._index = code.co_firstlineno, 0, 0

    def emit(self, op: str, arg: Any = None) -> Instr:
        instr = Instr(op, arg, self._span, self._line, self._offset)
        self.instrs.append(instr)
        return instr

    def jump(self, op: str, arg: Any, offset: int) -> None:
        self.jumps.append((self.emit(op, arg), offset))

    def peek(self, distance: int) -> str:
        """The name of a raw instruction: 1 is the next, -1 the one before."""
        index = self._index - 1 + distance
        return self._raw[index][0] if 0 <= index < len(self._raw) else ""

    def argument(self, distance: int) -> int:
        return self._raw[self._index - 1 + distance][1]

    def consume(self, count: int) -> None:
        self._index += count

    def is_jump_target(self) -> bool:
        return any(offset == self._offset for _, offset in self.jumps)

    def handler_offset(self) -> int:
        return next(to for start, end, to, _ in self._table if start <= self._offset < end)
