"""Bytecode to syntax tree.

    bytecode     raw instructions and exception tables, as any CPython lays them out
    versions     each version's instructions in one vocabulary (`instructions`, `translation`)
    graph        a flow graph with the optimiser's work undone (`marks`, `idioms`, `copies`)
    reader       the state of one reading of one graph, shared by:
        machine, values                       straight-line code, run on a stack of trees
        operations, displays, strings,
        calls, assignments, folding           what each instruction does to that stack
        conditions, negation, comprehensions  expressions that branch
        statements, loops, exits              control flow
        handlers, patterns, subjects          try, with and match
        definitions, scopes, annotations,
        private_names                         functions, classes and modules
    check        the comparison of recompiled code with the original
    search       read, recompile, compare; on a difference, revisit the doubtful choices

Nothing before `check` has to be right for the result to be: a wrong reading is refused.
"""

from keepwarm.syntax._decompiler import calls, displays, strings  # noqa: F401  (operations)
from keepwarm.syntax._decompiler.search import decompile_code

__all__ = ["decompile_code"]
