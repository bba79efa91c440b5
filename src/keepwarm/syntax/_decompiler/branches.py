"""The blocks that belong to a compound statement."""

import ast

from keepwarm.syntax._decompiler.instructions import Instr
from keepwarm.syntax._decompiler.reader import Block, Reader
from keepwarm.syntax._nodes import at


def read_branch(r: Reader, node: Instr, source: Instr, *, before: Instr | None = None) -> Block:
    """The block at `node`, which is empty unless the only way to it is through `source`."""
    if not r.admits(node, source.order):
        return Block([], node)
    return r.attempt.read_block(r, node, node.order, before=before, entered=True)


def read_needless_else(r: Reader, node: Instr, source: Instr) -> Block:
    """An `else` that nothing skips. It shows only in how the compiler copies what follows it."""
    extents = "else", "else of one line", "else before the next exit", "else before the last line"
    extent = next((i for i, topic in enumerate(extents) if r.choose(source, topic, False)), None)
    if extent is None:
        return Block([], node)
    outer = r.limit
    exit_lines = (each.line for each in r.graph.nodes if each.op in ("MARK", "RETURN"))
    next_exit = min((line for line in exit_lines if line > node.line), default=outer.line)
    end = (outer.line, node.line + 1, next_exit, r.graph.last_line)[extent]
    r.limit = outer._replace(line=min(outer.line, end))
    block = read_branch(r, node, source)
    r.limit = outer
    return block


def filled(body: list[ast.stmt], line: int) -> list[ast.stmt]:
    return body or [ast.Pass(**at(line))]
