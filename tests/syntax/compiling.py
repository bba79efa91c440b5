"""Making functions that have no source, and comparing code without the package's own check."""

import ast
import dis
from types import CodeType

_FUSED = {"LOAD_FAST_LOAD_FAST", "STORE_FAST_LOAD_FAST", "STORE_FAST_STORE_FAST"}


def define(source, **namespace):
    """The function `f`, from text or from a tree."""
    if isinstance(source, ast.Lambda):
        return eval(compile(ast.Expression(source), "<test>", "eval"), namespace)
    if isinstance(source, ast.stmt):
        source = ast.Module([source], [])
    exec(compile(source, "<test>", "exec", dont_inherit=True), namespace)
    return namespace["f"]


def tidy(source):
    return ast.unparse(ast.parse(source))


def operations(code):
    """The instructions of `code` and its nested code, but for padding and where jumps lead."""
    listing = []
    for instruction in dis.get_instructions(code):
        name, value = instruction.opname.replace("_BORROW", ""), instruction.argval
        if isinstance(value, CodeType):
            listing.append(operations(value))
        elif name in _FUSED:
            listing += zip(
                (name[: name.index("FAST") + 4], name.split("FAST_")[1]), value, strict=True
            )
        elif name not in ("NOP", "NOT_TAKEN", "EXTENDED_ARG"):
            listing.append((name, None if instruction.opcode in dis.hasjrel else value))
    return listing
