"""The imports inside a function, and what it then reads from them."""

from __future__ import annotations

from types import CodeType
from typing import NamedTuple

from keepwarm._fingerprint.opcodes import IMPORT_NAME
from keepwarm._introspection import codes_in


class Import(NamedTuple):
    module: str
    level: int
    members: tuple[str, ...]
    """The names after `from module import`."""
    paths: list[list[str]]
    """The attributes read, from what `__import__` returns. An empty path stands for all."""


def imports_of(code: CodeType, free_uses: list[list[str]]) -> list[Import]:
    """`free_uses` holds what this code and its nested functions read from cells."""
    import dis

    instructions = [
        (instruction.opname, instruction.argval)
        for instruction in dis.get_instructions(code)
        if instruction.opname not in ("EXTENDED_ARG", "NOP")
    ]
    # Since 3.13 a cell is handed to a nested function by LOAD_FAST, which is no use of it.
    uses = [use for use in _local_uses(instructions) if use[0] not in code.co_cellvars] + free_uses
    found: list[Import] = []
    path: list[str] | None = None

    for index, (name, value) in enumerate(instructions):
        if name == "IMPORT_NAME":
            (_, level), (_, members) = instructions[index - 2 : index]
            found.append(Import(value, level, members if isinstance(members, tuple) else (), []))
            path = []
        elif name == "IMPORT_FROM":
            # `from a import b, c` starts afresh for each name; `import a.b.c as d` descends.
            path = [value] if found[-1].members else [*(path or ()), value]
        elif name.startswith("STORE_") and path is not None:
            variable = value[0] if isinstance(value, tuple) else value
            if name in ("STORE_GLOBAL", "STORE_NAME"):
                found[-1].paths.append(path)
            else:
                found[-1].paths.extend(path + use[1:] for use in uses if use[0] == variable)
            path = None
    return found


def has_imports(code: object) -> bool:
    if type(code) is not CodeType:
        return False
    nests = CodeType in map(type, code.co_consts)
    return IMPORT_NAME in code.co_code[::2] or (nests and any(map(has_imports, code.co_consts)))


def modules_imported_by(code: CodeType) -> set[str]:
    """What the absolute imports in this code and in its nested functions may load."""
    importing = (each for each in codes_in(code) if IMPORT_NAME in each.co_code[::2])
    found: set[str] = set()
    for module, level, members, _ in (one for each in importing for one in imports_of(each, [])):
        found.update(() if level else (module, *(f"{module}.{name}" for name in members)))
    return found


def _local_uses(instructions: list[tuple[str, object]]) -> list[list[str]]:
    uses: list[list[str]] = []
    open_use = False
    for name, value in instructions:
        if "LOAD_FAST" in name:
            variables = value if isinstance(value, tuple) else (value,)
            uses += ([str(each)] for each in variables[name.startswith("STORE_") :])
            open_use = True
        elif open_use and name in ("LOAD_ATTR", "LOAD_METHOD"):
            uses[-1].append(str(value))
        else:
            open_use = False
    return uses
