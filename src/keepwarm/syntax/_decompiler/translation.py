"""Applying the rules in `versions` to a code object."""

import sys
from bisect import bisect_left
from collections.abc import Sequence
from types import CodeType
from typing import Any

from keepwarm._introspection import exception_table, parameter_names, slot_names
from keepwarm.syntax._decompiler.bytecode import decode
from keepwarm.syntax._decompiler.instructions import Instr, Region, Span, Unstructured
from keepwarm.syntax._decompiler.versions import HANDLERS_COME_LAST, MACHINERY, RULES, Plain


class Translation:
    """A code object's instructions, in the vocabulary of `instructions`."""

    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.instrs: list[Instr] = []
        self.regions: list[Region] = []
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
        self._translate()
        if self.jumps or self._table:
            self._resolve_offsets()

    def _translate(self) -> None:
        raw, spans = self._raw, list(self.code.co_positions())
        instrs, operands = self.instrs, self.operands
        while self._index < len(raw):
            name, arg, self._offset = raw[self._index]
            self._index += 1
            self._span = span = spans[self._offset]
            self._line = span[0] or self._line
            rule = RULES.get(name)
            if type(rule) is Plain:  # most are, and this loop is the hottest in the package
                operand = operands[rule.table][arg] if rule.table else rule.value
                instrs.append(Instr(rule.op, operand, span, self._line, self._offset))
            elif rule:
                rule(self, arg)
            else:
                raise Unstructured(self.emit(name), f"the instruction {name} is not known")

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

    def unbound_locals(self) -> list[str]:
        """Local variables that are read but never assigned."""
        code = self.code
        own = {*code.co_varnames, *code.co_cellvars} - {*parameter_names(code)} - self.cell_stores
        if own:
            own -= {instr.arg for instr in self.instrs if instr.op in ("STORE", "DELETE")}
        return sorted(own and own & {instr.arg for instr in self.instrs if instr.op == "LOAD"})

    def _resolve_offsets(self) -> None:
        instrs = self.instrs
        offsets = [instr.offset for instr in instrs]
        for instr, offset in self.jumps:
            instr.target = instrs[bisect_left(offsets, offset)]
        regions: dict[int, Region] = {}
        for start, end, offset, _ in self._table:
            if offset not in regions:
                regions[offset] = Region(instrs[bisect_left(offsets, offset)])
            for instr in instrs[bisect_left(offsets, start) : bisect_left(offsets, end)]:
                instr.region = regions[offset]
        if not regions:
            return
        for handler in (region.handler for region in regions.values()):
            # Outer handlers come later, so that following them always ends.
            if handler.region and handler.region.handler.offset <= handler.offset:
                raise Unstructured(None, "its exception table is damaged")
        first_handler = min(regions) if HANDLERS_COME_LAST else sys.maxsize
        tested = instrs[0]
        branch_offsets = {instr.offset for instr, _ in self.jumps if instr.op == "BRANCH"}
        for instr in instrs:
            instr.cold = instr.offset >= first_handler
            if instr.offset in branch_offsets:  # one that 3.13 threaded has lost its handler
                instr.region = tested.region
            elif instr.op != "NOP":
                tested = instr
            while instr.region and instr.region.handler.op in MACHINERY:
                instr.region = instr.region.handler.region
            if instr.region:
                instr.region.members.append(instr)
        self.regions = [region for region in regions.values() if region.members]
