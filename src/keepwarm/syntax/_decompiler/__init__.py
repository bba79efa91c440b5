"""Bytecode to syntax tree.

    bytecode     raw instructions and exception tables, as any CPython lays them out
    versions     each version's instructions in one vocabulary (`instructions`, `translation`)
    graph        a flow graph with the optimiser's work undone (`marks`, `idioms`, `copies`)
    reader       the state of one reading of one graph, shared by:
        machine, values                       straight-line code, run on a stack of trees
        operations, displays, strings,
        calls, assignments, folding           what each instruction does to that stack
        conditions, negation, comprehensions  expressions that branch
        statements, branches, loops, exits    control flow
        handlers, patterns, subjects          try, with and match
        definitions, scopes, annotations,
        private_names                         functions, classes and modules
    check        the comparison of recompiled code with the original
    search       read, recompile, compare; on a difference, revisit the doubtful choices

Nothing before `check` has to be right for the result to be: a wrong reading is refused.
"""

import sys
from types import CodeType
from typing import Any

from keepwarm.syntax._decompiler import versions
from keepwarm.syntax._errors import refusal


def decompile_code(code: CodeType) -> Any:
    """The checked tree of a function, a lambda or a module."""
    if sys.implementation.name != "cpython" or versions.VERSION not in versions.SUPPORTED:
        running, first, last = (
            ".".join(map(str, version))
            for version in (versions.VERSION, versions.SUPPORTED[0], versions.SUPPORTED[-1])
        )
        reason = f"the decompiler knows the bytecode of CPython {first} to {last}"
        raise refusal(code, f"{reason}, and this is {sys.implementation.name} {running}")
    # Only now, since the rest may not even import on a Python that it does not know.
    from keepwarm.syntax._decompiler.search import find_tree

    return find_tree(code)
