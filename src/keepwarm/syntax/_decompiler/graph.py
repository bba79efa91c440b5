"""The flow graph of a code object, as it was before the compiler optimised it."""

from functools import cached_property
from inspect import CO_OPTIMIZED
from itertools import pairwise
from types import CodeType

from keepwarm.syntax._decompiler import idioms, marks
from keepwarm.syntax._decompiler.copies import merge_copies, resolve
from keepwarm.syntax._decompiler.instructions import EXITS, Instr
from keepwarm.syntax._decompiler.translation import Translation


class Graph:
    """Instructions joined by `next` and `target`, with no jumps, padding or copies."""

    def __init__(self, code: CodeType, *, merge_tails: bool = True) -> None:
        self.translation = translation = Translation(code)
        self.regions = translation.regions
        self.predecessors: dict[Instr, list[Instr]] = {}
        self._loops: dict[Instr, set[Instr]] = {}
        self.merged = False
        self.breaks: list[Instr] = []  # marks that may be a `break` from a `while`
        instrs = translation.instrs
        branches = bool(translation.jumps or self.regions)
        if self.regions:
            self.regions += marks.find_empty_regions(instrs, self.regions)

        _link(instrs)
        if branches:
            idioms.restore_returns(instrs)
        idioms.find_ends(instrs)
        if not code.co_flags & CO_OPTIMIZED:
            idioms.find_class_ends(instrs)
        if self.regions:
            self._nest_regions()
            idioms.find_clears(instrs)
            marks.claim_try_lines(instrs, self.regions)
        added = marks.place_marks(instrs)
        if branches:
            _restore_jumps(instrs)
        self.nodes = instrs + added
        self.entry = instrs[0]
        _remove_padding(self.nodes)
        self._bypass_skips()
        if branches:
            if idioms.restore_operators(self.nodes):
                self._bypass_skips()
            postorder = self._postorder()
            if merge_copies(postorder, tails=merge_tails):
                self.merged = True
                self._bypass_skips()
                postorder = self._postorder()
            self._find_dominators(postorder)
            self.breaks = [
                node for node in postorder if node.op == "MARK" and marks.may_be_break(node)
            ]

    @cached_property
    def last_line(self) -> int:
        return max(node.line for node in self.nodes)

    def loop_members(self, head: Instr) -> set[Instr]:
        """The instructions from which the loop can go round again."""
        if head in self._loops:
            return self._loops[head]
        members = self._loops[head] = {head}
        pending = [node for node in self.predecessors[head] if node.order >= head.order]
        while pending:
            if (node := pending.pop()) not in members:
                members.add(node)
                pending += self.predecessors[node]
        return members

    def _nest_regions(self) -> None:
        for region in self.regions:
            around = region.handler.region
            # A handler proper is protected by the clean-up of its own statement.
            if around and region.handler.op == "HANDLER":
                around = around.handler.region
            region.parent = around

    def _bypass_skips(self) -> None:
        self.nodes = [node for node in self.nodes if node.op != "SKIP"]
        for node in self.nodes:
            if node.next and node.next.op == "SKIP":
                node.next = resolve(node.next)
            if node.target:
                node.target = resolve(node.target)
        for region in self.regions:
            region.handler = resolve(region.handler)
        self.entry = resolve(self.entry)

    def _postorder(self) -> list[Instr]:
        postorder: list[Instr] = []
        seen: set[Instr] = set()
        pending: list[Instr | list[Instr]] = [self.entry]
        while pending:
            node = pending.pop()
            if isinstance(node, list):  # all that this run of instructions leads to is done
                postorder += reversed(node)
                continue
            run: list[Instr] = []
            pending.append(run)
            while node and node not in seen:
                seen.add(node)
                run.append(node)
                if node.target or (node.region and node.region.handler not in seen):
                    pending += _successors(node)
                    break
                node = node.next
        return postorder

    def _find_dominators(self, postorder: list[Instr]) -> None:
        self.nodes = nodes = postorder[::-1]
        predecessors = self.predecessors = {node: [] for node in nodes}
        for order, node in enumerate(nodes):
            sources = predecessors[node]  # so far, only those along forward edges
            anchor = sources[-1].order if order else -1
            if len(sources) > 1:
                node.is_join = True
                for source in reversed(sources):  # the nearest first, which keeps the walks short
                    anchor = _common_dominator(nodes, anchor, source.order)
            if order and nodes[anchor].op in ("POP_EXCEPT", "CLEAR"):
                anchor = nodes[anchor].anchor  # handlers share these, and no block starts at one
            node.order, node.anchor = order, anchor
            for successor in (node.next, node.target, node.region and node.region.handler):
                if successor:
                    predecessors[successor].append(node)
                    if successor.order or successor is nodes[0]:
                        successor.is_loop_head = True


def _common_dominator(nodes: list[Instr], one: int, other: int) -> int:
    while one != other:
        if one > other:
            one = nodes[one].anchor
        else:
            other = nodes[other].anchor
    return one


def _successors(node: Instr) -> list[Instr]:
    return [each for each in (node.next, node.target, node.region and node.region.handler) if each]


def _link(instrs: list[Instr]) -> None:
    for instr, following in pairwise(instrs):
        if instr.op not in EXITS:
            instr.next = following
    for instr in instrs:
        if instr.target and instr.op in ("JUMP", "SKIP"):
            instr.next, instr.target = instr.target, None  # type: ignore[assignment]


def _restore_jumps(instrs: list[Instr]) -> None:
    while_marks = {
        mark.next: mark for mark in instrs if mark.op == "MARK" and mark.next.offset > mark.offset
    }
    for instr, following, after in zip(instrs, instrs[1:], [*instrs[2:], None], strict=False):
        # A conditional jump cannot go backwards, so it is inverted to hop over one that can.
        hops = instr.op == "BRANCH" and following.op == "JUMP" and instr.target is after
        if hops and following.next.offset <= instr.offset and following.span == instr.span:
            instr.arg, instr.next, instr.target = not instr.arg, instr.target, following
    for instr in instrs:
        # The bottom of `while True` repeats its test, which is nothing, and jumps past the top.
        if instr.op in ("JUMP", "MARK") and instr.next.offset <= instr.offset:
            top = while_marks.get(instr.next)
            if top and top.line == instr.line and top is not instr:
                instr.become_skip(top)


def _remove_padding(nodes: list[Instr]) -> None:
    end = None
    for node in nodes:
        if node.op == "NOP":
            node.op = "SKIP"
        elif node.op == "END":
            if end:
                node.become_skip(end)
            end = end or node
    for node in nodes:
        if node.op == "JUMP":
            # An empty endless loop must keep one node.
            node.op, node.arg = "MARK" if resolve(node.next) is node else "SKIP", True
