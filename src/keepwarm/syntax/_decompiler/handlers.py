"""`try` and `with`, which are found by the regions of the exception table."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from keepwarm.syntax._decompiler import branches, exits, marks, versions
from keepwarm.syntax._decompiler.conditions import evaluate
from keepwarm.syntax._decompiler.exits import NOWHERE, CleanUp
from keepwarm.syntax._decompiler.instructions import BRANCHES, EXITS, Instr, Region, Unstructured
from keepwarm.syntax._decompiler.machine import read_target
from keepwarm.syntax._decompiler.reader import Block, Frame, Reader
from keepwarm.syntax._decompiler.values import Stack
from keepwarm.syntax._nodes import at


@contextmanager
def _inside(r: Reader, region: Region | None, *frames: Frame) -> Iterator[None]:
    outer, depth = r.region, len(r.frames)
    r.region = region
    r.frames += frames
    try:
        yield
    finally:
        r.region = outer
        del r.frames[depth:]


def _closed(block: Block, frame: Frame, line: int) -> Block:
    """`block` as seen from outside `frame`, once its clean-up has run."""
    if block.next is None:
        return block
    following = frame.unwind(block.next)
    if following is None:
        raise Unstructured(block.next)
    return Block(branches.filled(block.body, line), None if following is NOWHERE else following)


def read_with(r: Reader, enter: Instr, manager: ast.expr, body: list[ast.stmt]) -> Instr | None:
    first, is_async = enter.next, enter.arg
    region = first.region
    if not region or region.handler.arg != "with":
        raise Unstructured(enter)
    line = min(enter.line, manager.lineno)
    frame = CleanUp(("CONST", "CONST", "CONST", "CALL", *["AWAIT"] * is_async, "POP"))
    with _inside(r, region, frame):
        target, start = (None, first.next) if first.op == "POP" else read_target(r, first)
        inside = _closed(r.attempt.read_block(r, start, first.order), frame, line)

    kind = ast.AsyncWith if is_async else ast.With
    statement = kind(
        [ast.withitem(manager, target)], branches.filled(inside.body, line), **at(line)
    )
    following = _after_suppressing(region.handler)
    if inside.next and inside.next is not following:
        exits.leave(r, Block(statement.body, inside.next), line)
    inner = statement.body[0]
    is_alone = len(statement.body) == 1 and type(inner) is kind
    if is_alone and isinstance(inner, ast.With | ast.AsyncWith) and inner.lineno == line:
        statement.items, statement.body = statement.items + inner.items, inner.body
    body.append(statement)
    return following


def _after_suppressing(handler: Instr) -> Instr:
    """Where control goes when `__exit__` swallows an exception: to the next statement."""
    node = handler
    while node.op != "BRANCH":
        node = node.next
    node = node.successor(True).past_mark()
    return node.expect("POP", "POP_EXCEPT", *["POP"] * versions.WITH_SLOTS)


def read_try(r: Reader, first: Instr, region: Region, body: list[ast.stmt]) -> Instr | None:
    handler = region.handler
    if handler.op != "HANDLER" or handler.arg == "with":
        raise Unstructured(first)
    if handler.arg == "try" and not _starts_except_clause(r, handler):
        return _read_finally(r, first, region, body)

    line = region.line or first.line
    with _inside(r, region):
        protected = r.attempt.read_block(r, first, first.order, before=handler, entered=True)
    is_star = handler.arg == "except*"
    with _inside(r, handler.region):
        clauses, blocks = (_read_star_clauses if is_star else _read_clauses)(r, handler.next)
    orelse = _read_else(r, first, region, protected.next, blocks)
    success = orelse if orelse.body else protected
    following = exits.settle(r, [Block(success.body, orelse.next), *blocks], handler)
    for clause, block in zip(clauses, blocks, strict=True):
        clause.body = branches.filled(block.body, clause.lineno)
    kind = ast.TryStar if is_star else ast.Try
    body.append(kind(branches.filled(protected.body, line), clauses, orelse.body, [], **at(line)))
    return following


def _starts_except_clause(r: Reader, handler: Instr) -> bool:
    if pop := _bare_except(handler.next):
        leaves = pop.next.op == "POP_EXCEPT" and pop.next.span == pop.span and marks.width(pop)
        return r.choose(handler, "bare except", not leaves)
    with _inside(r, handler.region):
        try:
            return evaluate(r, handler.next, [])[0].op == "CHECK_EXC_MATCH"
        except (Unstructured, IndexError):
            return False


def _bare_except(node: Instr) -> Instr | None:
    """The POP that starts `except:`, or a `finally:` whose first statement leaves."""
    node = node.past_mark()
    return node if node.op == "POP" else None


def _read_type(r: Reader, node: Instr, check: str) -> tuple[ast.expr, Instr]:
    stack: Stack = []
    node, _ = evaluate(r, node, stack)
    return stack.pop(), node.expect(check)


def _read_clauses(r: Reader, node: Instr) -> tuple[list[ast.ExceptHandler], list[Block]]:
    clauses, blocks = [], []
    while node.op != "RERAISE":
        bare = _bare_except(node)
        if bare:
            kind, branch, bind = None, bare, bare
        else:
            kind, branch = _read_type(r, node, "CHECK_EXC_MATCH")
            bind = branch.successor(True).past_mark()
        name = bind.arg if bind.op == "STORE" else None
        line = branch.line
        frame = CleanUp(("POP_EXCEPT", "CLEAR") if name else ("POP_EXCEPT",))
        with _inside(r, _name_region(r, bind) if name else r.region, frame):
            block = r.attempt.read_block(r, bind.next, bind.order)
        clauses.append(ast.ExceptHandler(kind, name, [], **at(line)))
        blocks.append(_closed(block, frame, line))
        if bare:
            break
        node = branch.successor(False)
        node = node.next if node.op == "MARK" and node.next.op == "RERAISE" else node
    return clauses, blocks


def _name_region(r: Reader, bind: Instr) -> Region | None:
    """The region that cleans up after the body of a clause, if anything in the body can raise."""
    region = r.enters(bind.next)
    return region if region and region.handler.op != "HANDLER" else r.region


def _read_star_clauses(r: Reader, node: Instr) -> tuple[list[ast.ExceptHandler], list[Block]]:
    clauses, bodies = [], []
    while node.op != "LIST_APPEND":
        kind, test = _read_type(r, node, "CHECK_EG_MATCH")
        branch = test.expect("COPY", "CONST", "COMPARE")
        bind = branch.successor(False)
        node = _past_marks(_past_marks(branch.successor(True)).expect("POP"))
        with _inside(r, _name_region(r, bind)):
            bodies.append(r.attempt.read_block(r, bind.next, bind.order).body)
        name = bind.arg if bind.op == "STORE" else None
        clauses.append(ast.ExceptHandler(kind, name, [], **at(branch.line)))
    branch = node.expect("LIST_APPEND", "PREP_RERAISE_STAR", "COPY", "CONST", "COMPARE")
    following = _past_marks(branch.successor(True)).expect("POP", "POP_EXCEPT")
    return clauses, [Block(body, following) for body in bodies]


def _past_marks(node: Instr) -> Instr:
    return _past_marks(node.next) if node.op == "MARK" else node


def _read_else(
    r: Reader, first: Instr, region: Region, start: Instr | None, clauses: list[Block]
) -> Block:
    """The `else` clause is what the handlers skip. If they all leave, only layout shows it."""
    ends = [block.next for block in clauses if block.next]
    if start is None or start in ends:
        return Block([], start)
    if ends:
        return branches.read_branch(r, start, first)
    handler = region.handler
    if handler.cold == start.cold:
        end = handler.offset
    else:  # the handlers of the statements in an `else` come before those of its `try`
        earlier = [each for each in r.graph.regions if each.handler.offset < handler.offset]
        end = 1 + max((i.offset for each in earlier for i in each.members if not i.cold), default=0)
    if not r.choose(handler, "else", start.offset < end and not _is_short_exit(start)):
        return Block([], start)
    outer = r.limit
    if start.offset < end:
        r.limit = outer._replace(**{"cold" if start.cold else "warm": end})
    orelse = branches.read_branch(r, start, first)
    r.limit = outer
    return orelse


def _is_short_exit(node: Instr) -> bool:
    """The compiler copies such code to wherever jumps to it, so its place says nothing."""
    for _ in range(4):
        node = node.past_mark()
        if node.op in EXITS or node.target:
            return node.op in EXITS
        node = node.next
    return False


@dataclass
class _Finally:
    """A `finally` clause, of which each way out of the `try` runs a copy."""

    handler: Instr

    def unwind(self, node: Instr) -> Instr | None:
        """Walk the copy at `node` beside the one for exceptions, until that one raises again."""
        own = self.handler.region
        pending = [(self.handler.next, node)]
        if not _alike(*pending[0]) and self.handler.next.op not in ("RERAISE", "MARK", "POP"):
            return None
        seen = set()
        while pending:
            model, copy = pending.pop()
            if model.op == "RERAISE" and not model.arg and model.region is own:
                return copy
            if model in seen:
                continue
            if model.op == "MARK" and copy.op != "MARK":
                pending.append((model.next, copy))
            elif _alike(model, copy):
                seen.add(model)
                if model.region and copy.region and model.region is not own:
                    pending.append((model.region.handler, copy.region.handler))
                if model.op in BRANCHES:
                    pending += [
                        (model.successor(way), copy.successor(way)) for way in (True, False)
                    ]
                else:
                    pairs = (model.next, copy.next), (model.target, copy.target)
                    pending += [pair for pair in pairs if pair[0]]
            elif copy.op == "MARK":
                pending.append((model, copy.next))
        return NOWHERE


def _alike(a: Instr, b: Instr) -> bool:
    return a.op == b.op and (a.op not in ("LOAD", "MARK") or a.line == b.line)


def _read_finally(r: Reader, first: Instr, region: Region, body: list[ast.stmt]) -> Instr | None:
    handler, line = region.handler, region.line or first.line
    frame = _Finally(handler)
    with _inside(r, region, frame):
        block = r.attempt.read_block(r, first, first.order, before=handler, entered=True)
    protected = _closed(block, frame, line)
    with _inside(r, handler.region, CleanUp(("POP", "POP_EXCEPT"))):
        final = r.attempt.read_block(r, handler.next, handler.order)
        if final.next and final.next.op != "RERAISE":
            exits.leave(r, final, line)
    finalbody = branches.filled(final.body, handler.next.line)

    inner, *rest = branches.filled(protected.body, line)
    # `try ... except ... finally` is compiled as one `try` within another.
    if isinstance(inner, ast.Try | ast.TryStar) and not inner.finalbody and not region.line:
        inner.orelse += rest
        inner.finalbody = finalbody
        body.append(inner)
    else:
        body.append(ast.Try([inner, *rest], [], [], finalbody, **at(line)))
    return protected.next
