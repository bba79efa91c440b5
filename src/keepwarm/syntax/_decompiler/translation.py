"""Applying the rules in `versions` to a code object."""

import sys
from bisect import bisect_left
from types import CodeType

from keepwarm._introspection import parameter_names
from keepwarm.syntax._decompiler.cursor import Cursor
from keepwarm.syntax._decompiler.instructions import Instr, Region, Unstructured
from keepwarm.syntax._decompiler.versions import HANDLERS_COME_LAST, MACHINERY, RULES, Plain


class Translation(Cursor):
    """A code object's instructions, in the vocabulary of `instructions`."""

    def __init__(self, code: CodeType) -> None:
        super().__init__(code)
        self.regions: list[Region] = []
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
