"""Recovering statements that compute nothing from the positions that they leave behind.

`pass`, `break`, `continue`, `while True` and `return <constant>` compile to jumps and clean-up
that the compiler also emits of its own accord. Its own carry no position, or that of the
instruction before. So one with a position of its own starts a statement, and gets a MARK.

Positions are only ever hints: they choose among readings, and the check judges the result.
"""

from itertools import pairwise

from keepwarm.syntax._decompiler.instructions import Instr, Region, Span

_CLEAN_UP = frozenset({"NOP", "JUMP", "POP", "POP_EXCEPT", "CLEAR", "END", "RERAISE"})
_FOLDED = frozenset({"CONST", "BUILD_LIST", "BUILD_SET"})


def width(instr: Instr) -> int | None:
    """How many characters of source an instruction stands for; 0 if they span lines."""
    line, end_line, column, end_column = instr.span
    if line != end_line:
        return 0
    return end_column - column if end_column else None


def indent(instr: Instr) -> int | None:
    """How far past a tab stop an instruction starts, which tells what keyword came before it.

    A statement starts at 0; the operand of `while` at 2; that of `if`, `assert` or `return` at 3.
    """
    return instr.span[2] % 4 if instr.span[3] else None


def may_be_break(mark: Instr) -> bool:
    """From a `while`, that is: one from a `for` pops the iterator."""
    is_return = mark.next.op == "CONST" and mark.next.span == mark.span  # of False, say
    return width(mark) in (5, None) and mark.next.op != "POP" and not is_return


def contains(outer: Span, inner: Span) -> bool:
    if not (outer[3] and inner[3]):
        return bool(outer[0] and inner[0] and outer[0] <= inner[0] <= outer[1])
    return (outer[0], outer[2]) <= (inner[0], inner[2]) and inner[1::2] <= outer[1::2]


def find_empty_regions(instrs: list[Instr], regions: list[Region]) -> list[Region]:
    """The regions of `try: pass` and `try: return 0`, which the exception table leaves out.

    Each is made to protect the NOP of its `try:`.
    """
    known = {region.handler for region in regions}
    found = []
    for handler, first in pairwise(instrs):
        if handler.op != "HANDLER" or handler in known:
            continue
        nops = [nop for nop in instrs if nop.op == "NOP" and nop.offset < handler.offset]
        if around := [nop for nop in nops if nop.span[0] and nop.line < first.line <= nop.span[1]]:
            nop, region = around[-1], Region(handler)
            nop.op, nop.region, region.members, region.line = "TRY", region, [nop], nop.line
            found.append(region)
    return found


def claim_try_lines(instrs: list[Instr], regions: list[Region]) -> None:
    """Give each region the NOP that its `try:` left, so that this is not read as `pass`."""
    before = dict(zip(instrs[1:], instrs, strict=False))
    for region in sorted(regions, key=_depth, reverse=True):
        if region.handler.op != "HANDLER" or region.handler.arg == "with" or region.line:
            continue
        inside = [other for other in regions if _within(other, region)]
        first = min((other.members[0] for other in inside), key=lambda instr: instr.offset)
        nop = before.get(first)
        while nop and nop.op == "SKIP" and nop.arg == "try":
            # The `except` and the `finally` of one statement share its NOP.
            is_shared = nop.line < region.handler.next.line <= nop.span[1]
            nop = None if is_shared else before.get(nop)
        if nop and nop.op == "NOP" and nop.span[0] and not _is_keyword(nop):
            region.line = nop.line
            nop.op, nop.arg = "SKIP", "try"


def _is_keyword(nop: Instr) -> bool:
    return width(nop) in (4, 5, 6)


def _depth(region: Region | None) -> int:
    return 1 + _depth(region.parent) if region else 0


def _within(region: Region | None, outer: Region) -> bool:
    while region and region is not outer:
        region = region.parent
    return region is outer


def place_marks(instrs: list[Instr]) -> list[Instr]:
    """Put a MARK at the start of each such statement. Gives the instructions that this adds."""
    candidates, inherited, computed, borrowed = [], set(), set(), set()
    previous = None
    for instr in instrs:
        op, span, following = instr.op, instr.span, instr.next
        if op in _CLEAN_UP or (op == "CONST" and is_returned_constant(instr)):
            candidates.append(instr)
        elif op == "HANDLER" or (op == "COPY" and following.op == "POP_EXCEPT"):
            borrowed.add(span)  # in 3.11, perhaps from a `while True` in the `finally`
        elif op != "BRANCH" and not (op == "RETURN" and candidates[-1:] == [previous]):
            computed.add(span)
        if following and following.span == span:
            inherited.add(following)
        if instr.fused and op == "STORE" and following.op == "END" and following.line == instr.line:
            inherited.add(following)  # the second of two fused stores has lost its own position
        if op == "COPY" and following.op == "BRANCH":  # `and`, `or`: the POP is theirs
            inherited.add(following.next)
        if instr.target and instr.target.span == span:
            inherited.add(instr.target)
        previous = instr
    added = []
    loop_heads = {i.next for i in instrs if i.op == "JUMP" and i.next.offset <= i.offset}
    returned = {instr.span for instr in candidates if instr.op == "CONST"}
    for instr in candidates:
        if instr in inherited or not instr.span[0] or instr.span in computed:
            continue
        is_loop = instr.op == "NOP" and not loop_heads.isdisjoint((instr, instr.next))
        if instr.span in borrowed and not is_loop:
            continue
        if instr.op == "NOP":
            if not _is_folded_away(instr):
                instr.op, instr.arg = "MARK", False
        elif instr.op == "JUMP":
            if width(instr) in (None, *range(1, len("continue") + 1)):
                instr.op, instr.arg = "MARK", True
        elif instr.span in returned or width(instr) != 0:
            added.append(_insert_mark(instr))
    return added


def is_returned_constant(instr: Instr) -> bool:
    """`return 0` loads its value after any clean-up, and as one with the RETURN."""
    return instr.op == "CONST" and instr.next.op == "RETURN" and instr.next.span == instr.span


def _is_folded_away(nop: Instr) -> bool:
    """Whether this was an item of a constant display that spans lines."""
    after = nop.next
    for _ in range(1000):
        if after.op != "NOP":
            break
        after = after.next
    folded = after.op in _FOLDED and after.arg is not None and after.span != nop.span
    return folded and contains(after.span, nop.span)


def _insert_mark(instr: Instr) -> Instr:
    """The mark takes the place of `instr`, and so its incoming edges."""
    moved = Instr(instr.op, instr.arg, instr.span, instr.line, instr.offset)
    moved.next, moved.region, moved.cold = instr.next, instr.region, instr.cold
    instr.op, instr.arg, instr.next = "MARK", False, moved
    return moved
