"""Merging the code that the compiler duplicated.

It copies short blocks that leave the function into each branch that reaches them, and before
3.14 it repeats the test of a `while` at the bottom of the loop. Copies share their position.
"""

from collections.abc import Hashable

from keepwarm.syntax._decompiler.instructions import BRANCHES, EXITS, Instr

# The compiler copies up to four instructions, and some of those translate into two.
_LONGEST_TAIL = 7
# Copies of these take the position of whatever jumped to them.
_PLACELESS = frozenset({"POP_EXCEPT", "CLEAR", "RERAISE"})
_STATEMENT_ENDS = frozenset({"POP", "STORE", "STORE_ATTR", "STORE_SUBSCR", "DELETE"})
# Code that has no positions looks all alike; this keeps the search among it linear.
_CANDIDATES = 8


def resolve(node: Instr) -> Instr:
    while node.op == "SKIP":
        node = node.next
    return node


def merge_copies(postorder: list[Instr], *, tails: bool) -> bool:
    """Turn all but the first of each set of copies into a SKIP to it. Says if there were any."""
    if not _may_have_copies(postorder):
        return False
    copyable = {node for node in postorder if node.op in _PLACELESS}
    if tails:
        copyable |= _tails(postorder)
    loop_tests: set[Instr] = set()
    merged = False
    while _merge_once(postorder, copyable, loop_tests):
        merged = True
    return merged


def _may_have_copies(nodes: list[Instr]) -> bool:
    """Outside handlers, copies end in two branches or two exits that share a line."""
    last = [node for node in nodes if node.target or not node.next or node.next.op == "END"]
    return len({(node.op, node.line) for node in last}) < len(last) or any(
        node.op == "RERAISE" for node in last
    )


def _tails(postorder: list[Instr]) -> set[Instr]:
    """The instructions that are a short, straight run away from an exit."""
    distance: dict[Instr, int] = {}
    for node in postorder:
        if node.op in EXITS:
            distance[node] = 1
        elif not node.target and distance.get(node.next, _LONGEST_TAIL) < _LONGEST_TAIL:
            distance[node] = distance[node.next] + (node.op != "MARK")
    return distance.keys() - _returns_after_clauses(postorder)


def _returns_after_clauses(nodes: list[Instr]) -> set[Instr]:
    """Each `return` runs its own copy of `finally` or `__exit__`, which must stay its own."""
    ends = [node for node in nodes if node.op in _STATEMENT_ENDS and node.next.op == "RETURN"]
    unwinding = {node.next for node in nodes if node.op in ("SWAP", "POP")} if ends else set()
    return {node.next for node in ends if node not in unwinding}


def _merge_once(postorder: list[Instr], copyable: set[Instr], loop_tests: set[Instr]) -> bool:
    seen: dict[Hashable, list[Instr]] = {}
    merged = False
    for node in postorder:
        op = node.op
        if op == "SKIP":
            continue
        if op in BRANCHES:
            flow = resolve(node.successor(True)), resolve(node.successor(False))
        elif op == "FOR":  # of a comprehension in the test; its body goes with it
            flow = (resolve(node.target),) * 2
            if flow[0] not in loop_tests:
                continue
        elif node in copyable or (loop_tests and node.next and resolve(node.next) in loop_tests):
            flow = node.next and resolve(node.next), node.target
        else:
            continue
        line = node.line
        if op in _PLACELESS:  # a handler before a loop must stay apart from one inside it
            line = not flow[0] or flow[0] in copyable or line < flow[0].line
        twins = seen.setdefault((op, line, node.region, flow), [])
        twin = next((other for other in twins[-_CANDIDATES:] if _are_copies(node, other)), None)
        if twin:
            first, second = (node, twin) if node.offset < twin.offset else (twin, node)
            in_test = not loop_tests.isdisjoint(flow)
            if op in BRANCHES:  # the two tests of a loop have its body between them
                in_test |= any(first.offset < to.offset <= second.offset for to in flow)
            if in_test or op not in BRANCHES:
                _merge(first, second)
                twins[twins.index(twin)] = first
                if in_test:
                    loop_tests.add(first)
                else:
                    first.last_offset = max(first.last_offset, second.last_offset)
                merged = True
                continue
        twins.append(node)
    return merged


def _merge(first: Instr, second: Instr) -> None:
    if first.fused:
        first.span, first.fused = second.span, second.fused
    second.become_skip(first)


def _are_copies(a: Instr, b: Instr) -> bool:
    if a.op in _PLACELESS:
        return bool(a.arg == b.arg)
    has_columns = a.op == "RETURN" or not (a.fused or b.fused)
    if not a.span[0] or (has_columns and a.span != b.span):
        return False
    if a.op == "CONST":
        return a.arg is b.arg
    if a.op in BRANCHES:
        return a.operand == b.operand
    return a.op == "MARK" or a.arg == b.arg
