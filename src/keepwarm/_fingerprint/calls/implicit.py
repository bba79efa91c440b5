"""What a library reads from its caller's process with no instruction of the caller's to show it."""

from __future__ import annotations

import re
import sys
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType

from keepwarm._fingerprint.bytecode import ATOMS, CodeSummary
from keepwarm._fingerprint.calls.base import BaseCallWalk
from keepwarm._fingerprint.modules import read_attributes, read_global, read_namespace
from keepwarm._introspection import codes_in

_DOTTED = r"[^\W\d]\w*(?:\.\w+)*"
_QUERIES = frozenset({"eval", "query"})
_EVALUATORS = {("pandas", "eval"), ("numexpr", "evaluate")}
_FORMULA_LIBRARIES = ("patsy", "formulaic", "statsmodels")
_SQL_ENGINES = ("duckdb", "pandasql")
_RUNS_SQL = frozenset({"SQLContext", "sql"})
_PARSERS = frozenset({"parse_args", "parse_intermixed_args", "parse_known_args"})


def read_implicitly(walk: BaseCallWalk) -> None:
    """Run for each walk of a lineage, as an argument may bring either the code or the text."""
    walks = walk.lineage()
    packages = {each.name for each in walk.packages()}
    has_formulas = not packages.isdisjoint(_FORMULA_LIBRARIES)
    for function, summary in list(walk.functions.values()):
        if has_formulas:
            formulas = [text for text in summary.texts if "~" in text]
            _read_names(walk, function, rf"({_DOTTED})\(", formulas)
        if _evaluates(function, summary):
            _read_names(walk, function, f"({_DOTTED})", summary.texts)
        if not _QUERIES.isdisjoint(summary.names):
            walk.querying.append(function)
            walk.reads_by_text = True
        if not _PARSERS.isdisjoint(summary.names) and _parses_command_line(function.__code__):
            read_attributes(walk, sys, ["argv"])
        if ["sys", "modules"] in summary.global_uses and "__main__" in summary.texts:
            read_namespace(walk, vars(sys.modules["__main__"]))
        if "f_globals" in summary.names:  # Of whichever function called it.
            for caller, _ in [pair for each in walks for pair in each.functions.values()]:
                read_namespace(walk, caller.__globals__)
    if not packages.isdisjoint(_SQL_ENGINES) or (
        "polars" in packages and any(_RUNS_SQL & each.names_in_code for each in walks)
    ):
        _read_tables(walk)
    if querying := dict.fromkeys(function for each in walks for function in each.querying):
        texts = [text for text in walk.texts() if "@" in text]
        for function in querying:
            _read_names(walk, function, f"@({_DOTTED})", texts)


def _read_names(walk: BaseCallWalk, function: FunctionType, pattern: str, texts: list[str]) -> None:
    ignored = walk.ignored_by(function)
    code = function.__code__
    local = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    for dotted in sorted({found for text in texts for found in re.findall(pattern, text)}):
        use = dotted.split(".")
        if use[0] in function.__globals__ and use[0] not in local and use[0] not in ignored:
            read_global(walk, function, use)


def _read_tables(walk: BaseCallWalk) -> None:
    """A table in SQL may be a frame among the globals of the function that runs it."""
    walk.reads_by_text = True
    words = {word for text in walk.texts() for word in re.findall(r"[^\W\d]\w*", text)}
    for function, _ in [pair for each in walk.lineage() for pair in each.functions.values()]:
        namespace = function.__globals__
        for name in sorted((words & namespace.keys()).difference(walk.ignored_by(function))):
            value = namespace[name]
            if not (callable(value) or type(value) in ATOMS or type(value) is ModuleType):
                read_global(walk, function, [name])


def _evaluates(function: FunctionType, summary: CodeSummary) -> bool:
    """Whether it calls one of the evaluators that take bare names from their caller."""
    if "eval" not in summary.names and "evaluate" not in summary.names:
        return False
    for statement in summary.imports:
        if any((statement.module, *path[:1]) in _EVALUATORS for path in statement.paths):
            return True
    for name, *path in summary.global_uses:
        value = function.__globals__.get(name)
        if type(value) is FunctionType:
            home, path = str(value.__module__), [value.__name__]
        else:
            home = value.__name__ if type(value) is ModuleType else ""
        if (home.partition(".")[0], *path[:1]) in _EVALUATORS:
            return True
    return False


def _parses_command_line(code: CodeType) -> bool:
    """False where the parser is plainly given a list of its own, as in a notebook."""
    import dis

    return any(
        step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        and step.argval in _PARSERS
        and after.opname != "BUILD_LIST"
        for each in codes_in(code)
        for step, after in pairwise(dis.get_instructions(each))
    )
