"""Runs of instructions that stand for one thing, folded into one instruction."""

from itertools import pairwise

from keepwarm.syntax._decompiler import marks
from keepwarm.syntax._decompiler.copies import resolve
from keepwarm.syntax._decompiler.instructions import BRANCHES, Instr, Unstructured
from keepwarm.syntax._decompiler.versions import CLASS_EPILOGUE


def restore_returns(instrs: list[Instr]) -> None:
    """In `return a if b else 0`, a constant that was fused with its RETURN lent it its position."""
    returns = [instr for instr in instrs if instr.op == "RETURN"]
    for one, other in [*pairwise(returns), *pairwise(reversed(returns))]:
        if other.fused and not one.fused and marks.contains(one.span, other.span):
            other.span, other.line, other.fused = one.span, one.line, False
    tests = {instr.span for instr in instrs if instr.target}
    for one, other in pairwise(returns):  # return 1 if b else 0
        is_pair = one.fused and other.fused and one.line == other.line and one.span != other.span
        if is_pair and tests.isdisjoint([one.span, other.span]):
            one.span = other.span = one.line, one.line, 0, 0


def find_ends(instrs: list[Instr]) -> None:
    returns = [(value, instr) for value, instr in pairwise(instrs) if instr.op == "RETURN"]
    nones = [
        (value, instr) for value, instr in returns if value.op == "CONST" and value.arg is None
    ]
    shared: set[int] = set()
    if nones and not any(instr.span[3] for instr in instrs):
        # Without columns, lines must tell `return a if b else None` from falling off the end.
        shared = {instr.line for _, instr in set(returns) - set(nones)}
        shared |= {
            instr.line for instr in instrs if instr.op == "KEEP" and instr.target.op == "RETURN"
        }
        shared.discard(instrs[0].line)
    for constant, instr in nones:
        if constant.span == instr.span and instr.line not in shared:
            constant.become_end()


def find_class_ends(instrs: list[Instr]) -> None:
    """A class body ends by storing things of the compiler's, and may return a cell."""
    for index, instr in reversed(list(enumerate(instrs))):
        is_last = instr.op == "STORE" and instr.next.op in ("END", "RETURN")
        if is_last and instr.arg in CLASS_EPILOGUE:
            instrs[index - (2 if instr.next.op == "RETURN" else 1)].become_end()


def find_clears(instrs: list[Instr]) -> None:
    for constant, store, delete in zip(instrs, instrs[1:], instrs[2:], strict=False):
        if (
            (delete.op, store.op, constant.op, constant.arg) == ("DELETE", "STORE", "CONST", None)
            and store.arg == delete.arg
            and constant.span == store.span == delete.span
        ):
            constant.op, constant.arg, constant.next = "CLEAR", store.arg, delete.next
            store.op = delete.op = "NOP"


def restore_operators(nodes: list[Instr]) -> bool:
    """Fold `and`, `or` and chained comparisons into KEEP and CHAIN. Says if there may be any."""
    if not any(node.op == "COPY" or node.op == "KEEP" for node in nodes):
        return False
    discards: dict[Instr, Instr] = {}
    keeps = []
    for node in nodes:
        if node.op == "COPY" and node.arg == 1 and node.next.op == "BRANCH":
            branch = node.next
            if branch.next.op == "POP":
                discards[branch.next] = branch.next.next
                node.become_skip(branch)
                branch.op, branch.next = "KEEP", branch.next.next
        elif node.op == "KEEP":
            keeps.append(node)
    for keep in keeps:
        if keep.target in discards:  # threaded past another, to where that drops its value
            keep.op, keep.target = "BRANCH", discards[keep.target]
        elif keep.target.op == "POP":
            keep.target = _first_copy_of_pop(keep, nodes, discards)
    for node in nodes:
        if node.op == "SWAP" and node.next.op == "COPY" and node.arg == node.next.arg == 2:
            _restore_chain(node, node.next.next)
    return True


def _first_copy_of_pop(keep: Instr, nodes: list[Instr], discards: dict[Instr, Instr]) -> Instr:
    """The statement `a and b` drops its value once, though the compiler may copy the POP."""
    return next(
        (
            node
            for node in nodes
            if node.op == "POP" and node.next is keep.target.next and node not in discards
            if node.offset > keep.offset
        ),
        keep.target,
    )


def _restore_chain(swap: Instr, compare: Instr) -> None:
    if compare.op != "COMPARE":
        return
    branch = resolve(compare.next)
    if branch.op not in BRANCHES:
        raise Unstructured(compare)
    swap.op, swap.arg, swap.next = "CHAIN", compare.arg, branch.successor(True)
