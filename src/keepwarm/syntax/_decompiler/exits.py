"""`return`, `break` and `continue`, which are known by the clean-up that they run on the way."""

import ast
from dataclasses import dataclass, field
from typing import NamedTuple

from keepwarm.syntax._decompiler import marks
from keepwarm.syntax._decompiler.instructions import CLOSERS, Instr, Unstructured
from keepwarm.syntax._decompiler.operations import constant
from keepwarm.syntax._decompiler.reader import Block, Reader
from keepwarm.syntax._nodes import at

# Where a frame's `unwind` leads if the clean-up itself leaves, as `finally: raise` does.
NOWHERE = Instr("NOWHERE", None, (None, None, None, None), 0, -1)

_BY_WIDTH = {3: "...", 4: "pass", 5: "break", 6: "return", 8: "continue"}


@dataclass
class CleanUp:
    """A statement that is left by a fixed run of instructions."""

    ops: tuple[str, ...]

    def unwind(self, node: Instr) -> Instr | None:
        for op in self.ops:
            while node and node.op == "SWAP":  # which keeps a result on top of the stack
                node = node.next
            if not node or node.op != op:
                return None
            node = node.next
        return node


@dataclass
class Loop(CleanUp):
    head: Instr | None
    breaks: list[Instr] = field(default_factory=list)  # where each `break` leads


class _Exit(NamedTuple):
    to: Instr
    loop: Loop | None = None


def _exits_from(r: Reader, start: Instr) -> dict[str, _Exit]:
    """Each statement whose code could be what starts here."""
    found: dict[str, _Exit] = {}
    node: Instr | None = start
    innermost = True
    for frame in reversed(r.frames):
        assert node
        loop = frame if innermost and isinstance(frame, Loop) else None
        if loop and node is loop.head:
            return {"continue": _Exit(node)}
        node = frame.unwind(node)
        if node is None:
            return found
        if node is NOWHERE:
            return found | {"return": _Exit(node)}
        if loop:
            innermost = False
            if loop.ops or not loop.head or node not in r.graph.loop_members(loop.head):
                found["break"] = _Exit(node, loop)
    assert node
    if node.op in ("END", "RETURN") or marks.is_returned_constant(node):
        found["return"] = _Exit(node)
    return found


def _statement(kind: str, how: _Exit, line: int, bare: bool = True) -> ast.stmt:
    if kind == "continue":
        return ast.Continue(**at(line))
    if how.loop:
        how.loop.breaks.append(how.to)
        return ast.Break(**at(line))
    if how.to.op != "CONST":
        return ast.Return(None if bare else ast.Constant(None, **at(line)), **at(line))
    placed = Instr("CONST", how.to.arg, how.to.span, line, how.to.offset)
    return ast.Return(constant(how.to.arg, placed), **at(line))


def read_return(r: Reader, node: Instr, value: ast.expr) -> ast.stmt:
    """The `return` of a value that is on the stack at `node`."""
    how = _exits_from(r, node).get("return")
    if not how or how.to.op not in ("RETURN", "NOWHERE") or not isinstance(value, ast.expr):
        raise Unstructured(node)
    line = min(node.line, value.lineno) if node.op in ("RETURN", "SWAP") else value.lineno
    return ast.Return(value, **at(line))


def read_mark(r: Reader, mark: Instr, body: list[ast.stmt]) -> Instr | None:
    """The statement that left this mark. Gives the instruction after it, if control goes on."""
    possible = _exits_from(r, mark.next)
    for kind in _likely_keywords(mark, possible):
        if kind not in ("pass", "...", *possible) or not r.choose(mark, kind, True):
            continue
        where = at(mark.line)
        if kind in possible:
            body.append(_statement(kind, possible[kind], mark.line, marks.width(mark) != 4))
            return None
        if kind == "...":
            body.append(ast.Expr(ast.Constant(..., **where), **where))
        elif not _is_dispensable(mark) or r.choose(mark, "keep every pass", False, everywhere=True):
            body.append(ast.Pass(**where))
        return mark.next
    raise Unstructured(mark)


def _is_dispensable(mark: Instr) -> bool:
    """Whether this is the trace of something like `if True:`, with a statement after it."""
    after = mark.next
    is_followed = after.op not in CLOSERS and not after.is_join and after.line > mark.line
    return (
        is_followed
        and after.region is mark.region
        and (marks.width(mark), marks.indent(mark)) != (4, 0)
    )


def _likely_keywords(mark: Instr, possible: dict[str, _Exit]) -> list[str]:
    width = marks.width(mark)
    returned = possible.get("return")
    likely = []
    if returned and (returned.to.op == "CONST" or (width == 4 and marks.indent(mark) == 3)):
        likely.append("return")
    if width is not None:
        likely.append(_BY_WIDTH.get(width, "pass"))
    elif "break" in possible and (mark.arg or possible["break"].to is not mark.next):
        likely.append("break")
    elif mark.arg:
        likely.append("continue")
    else:
        likely.append("return")
    return list(dict.fromkeys([*likely, "pass", "continue", "return", "break"]))


def can_leave(r: Reader, block: Block) -> bool:
    return bool(block.next and _exits_from(r, block.next))


def leave(r: Reader, block: Block, line: int) -> None:
    """End `block` with the statement that takes control to where it goes."""
    assert block.next
    possible = _exits_from(r, block.next)
    if block.body:
        last = block.body[-1]
        line = max(getattr(node, "lineno", 0) for node in ast.walk(last))
        if type(last) is ast.Pass:
            block.body.pop()
    kinds = [kind for kind in ("continue", "return", "break") if kind in possible]
    if len(kinds) > 1 and r.choose(block.next, f"break on {line}", False):
        del kinds[0]
    if not kinds or possible[kinds[0]].to.op == "RETURN":
        raise Unstructured(block.next)
    block.body.append(_statement(kinds[0], possible[kinds[0]], line))


def settle(r: Reader, blocks: list[Block], where: Instr) -> Instr | None:
    """Where a statement goes on after its branches. Any that go elsewhere get an explicit exit."""
    ends = list(dict.fromkeys(block.next for block in blocks if block.next))
    if len(ends) < 2:
        return ends[0] if ends else None

    def rank(end: Instr) -> tuple[bool, bool, bool, int]:
        possible = _exits_from(r, end)
        needs_clause = any(block.next is end and not block.body for block in blocks)
        return bool(possible), not needs_clause, "continue" not in possible, -end.offset

    ends.sort(key=rank)
    chosen = ends[r.choose(where, "other branch goes on", False)]
    for block in blocks:
        if block.next and block.next is not chosen:
            leave(r, block, where.line)
    return chosen
