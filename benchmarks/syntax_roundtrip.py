"""Score the decompiler by recompiling what it returns.

    python benchmarks/syntax_roundtrip.py              26 modules of the standard library
    python benchmarks/syntax_roundtrip.py --stdlib     all of it but its tests
    python benchmarks/syntax_roundtrip.py --modules NAME_FILE_OR_FOLDER ...

Every function, method and lambda, nested ones too, is decompiled with its file name hidden. The
answer is compiled in a scope like the original's, and is one of:

    exact    same signature, instructions and exception table
    differs  compiles to something else
    refused  DecompileError
    crashed  any other exception, or an answer that does not compile

The comparison is built on `dis` and shares no code with the decompiler's own check. `--oracle`
answers with the true tree instead, which checks this script.
"""

import __future__

import argparse
import ast
import bisect
import dis
import inspect
import symtable
import sys
import sysconfig
import tokenize
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType

from keepwarm.syntax import DecompileError, decompile

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

STDLIB = Path(sysconfig.get_path("stdlib"))
MODULES = """argparse ast asyncio.base_events asyncio.tasks base64 bisect calendar
colorsys configparser contextlib csv dataclasses difflib fractions functools heapq
ipaddress json.decoder json.encoder pprint random shlex statistics textwrap
tomllib._parser traceback""".split()  # noqa: SIM905
NOT_LIBRARY = {"site-packages", "test", "tests", "idle_test"}
VERDICTS = "exact", "differs", "refused", "crashed"
CONSTRUCTS = {
    "if": ast.If,
    "and, or, if-else": ast.BoolOp | ast.IfExp,
    "for": ast.For,
    "while": ast.While,
    "try": ast.Try | ast.TryStar,
    "with": ast.With | ast.AsyncWith,
    "comprehension": ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp,
    "generator": ast.Yield | ast.YieldFrom,
    "async": ast.AsyncFunctionDef,
    "match": ast.Match,
    "lambda": ast.Lambda,
    "class": ast.ClassDef,
}
SIGNATURE_FLAGS = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)
PADDING = {"NOP", "EXTENDED_ARG", "NOT_TAKEN"}
# Whether two instructions fuse depends on their being on one line.
FUSED = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}
JUMPS = {dis.opname[op] for op in dis.hasjrel}
BY_VALUE = {*dis.hasjrel, *dis.haslocal, *dis.hasfree}


@dataclass(frozen=True)
class Case:
    path: Path
    code: CodeType  # file name hidden
    node: FunctionNode  # the truth
    imported: frozenset[str]  # by the module: calls on these compile differently


def constant_key(value: object) -> object:
    """A key that tells 1 from 1.0 from True, and 0.0 from -0.0."""
    if isinstance(value, CodeType):
        return normalise(value)
    if isinstance(value, tuple | frozenset):
        return type(value)(map(constant_key, value))
    return repr(value)


def normalise(code: CodeType) -> tuple[object, ...]:
    """What `code` does, without line numbers, padding or the order of its tables."""
    rows: list[tuple[int, str, object]] = []
    for ins in dis.get_instructions(code):
        name = ins.opname.replace("_BORROW", "")
        if name in PADDING:
            continue
        if name in FUSED:
            rows += [(ins.offset, *pair) for pair in zip(FUSED[name], ins.argval, strict=True)]
        elif ins.opcode in dis.hasconst:
            rows.append((ins.offset, name, constant_key(code.co_consts[ins.arg])))
        elif ins.opcode in dis.hasname:
            rows.append((ins.offset, name, ins.argrepr))  # keeps the NULL/self bit
        else:
            rows.append((ins.offset, name, ins.argval if ins.opcode in BY_VALUE else ins.arg))
        if name == "STORE_NAME" and ins.argval == "__firstlineno__":
            rows[-2] = (rows[-2][0], "LOAD_CONST", "<line>")

    offsets = [offset for offset, _, _ in rows]
    table = dis.Bytecode(code).exception_entries

    def index(offset: int) -> int:
        return bisect.bisect_left(offsets, offset)

    def handler(offset: int) -> object:
        covering = (entry for entry in table if entry.start <= offset < entry.end)
        return next(((index(entry.target), entry.depth, entry.lasti) for entry in covering), None)

    stream = tuple(
        (name, index(arg) if name in JUMPS else arg, handler(offset)) for offset, name, arg in rows
    )
    flags = code.co_flags & SIGNATURE_FLAGS
    stars = bool(flags & inspect.CO_VARARGS) + bool(flags & inspect.CO_VARKEYWORDS)
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + stars]
    return flags, code.co_posonlyargcount, code.co_argcount, names, code.co_freevars, stream


def walk_code(code: CodeType) -> Iterator[CodeType]:
    for const in code.co_consts:
        if isinstance(const, CodeType):
            yield const
            yield from walk_code(const)


def path_of(name: str) -> Path:
    if Path(name).exists():
        return Path(name)
    base = STDLIB.joinpath(*name.split("."))
    return base / "__init__.py" if base.is_dir() else base.with_suffix(".py")


def files_in(path: Path) -> list[Path]:
    found = sorted(path.rglob("*.py")) if path.is_dir() else [path]
    return [file for file in found if NOT_LIBRARY.isdisjoint(file.relative_to(path).parts)]


def load_cases(path: Path) -> Iterator[Case]:
    """The functions of a file. Nothing is imported or run."""
    with tokenize.open(path) as file:
        source = file.read()
    symbols = symtable.symtable(source, str(path), "exec").get_symbols()
    imported = {symbol.get_name() for symbol in symbols if symbol.is_imported()}
    # Any mention of `super` by the module turns off that name's special instruction.
    imported |= {"super"} & {symbol.get_name() for symbol in symbols}
    nodes = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, FunctionNode):
            line = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
            nodes[getattr(node, "name", "<lambda>"), line] = node
    for code in walk_code(compile(source, "<hidden>", "exec", dont_inherit=True)):
        if node := nodes.get((code.co_name, code.co_firstlineno)):
            yield Case(path, code, node, frozenset(imported))


def recompile(node: FunctionNode, case: Case) -> CodeType:
    """Compile `node` inside the classes and functions that its qualified name shows."""
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    if isinstance(node, ast.Lambda):
        name, body = "<lambda>", [ast.copy_location(ast.Expr(node), node)]
    else:
        name, node.decorator_list, body = node.name, [], [node]

    scopes = case.code.co_qualname.replace(".<locals>", "()").split(".")[:-1]
    free = list(case.code.co_freevars)
    if "__class__" in free and any(scope.isidentifier() for scope in scopes):
        free.remove("__class__")  # the class supplies it
    if free and all(scope.isidentifier() for scope in scopes):
        scopes.insert(0, "outer()")
    for scope in reversed(scopes):
        if scope.isidentifier():
            header = "class _: pass"
        else:  # a function, lambda or comprehension; the innermost binds the free variables
            header, free = f"def _({', '.join(free)}): pass", []
        wrapper = ast.parse(header).body[0]
        wrapper.name, wrapper.body = scope.removesuffix("()"), body
        body = [wrapper]

    imports = ast.parse(f"import {', '.join(case.imported)}" if case.imported else "").body
    tree = ast.Module(imports + body, [])
    flags = case.code.co_flags & __future__.annotations.compiler_flag
    return next(
        code
        for code in walk_code(compile(tree, "<hidden>", "exec", flags, dont_inherit=True))
        if code.co_name == name
        if code.co_qualname.replace(".<locals>", "").count(".") == len(scopes)
    )


def judge(case: Case, oracle: bool) -> tuple[str, str]:
    try:
        code = recompile(case.node if oracle else decompile(case.code), case)
    except DecompileError as error:
        return "refused", error.reason
    except Exception as error:
        return "crashed", repr(error)
    # Most are equal but for their positions, and `dis` is slow.
    ours, theirs = (each.replace(co_linetable=b"", co_firstlineno=1) for each in (code, case.code))
    is_exact = (ours == theirs and ours.co_exceptiontable == theirs.co_exceptiontable) or (
        normalise(code) == normalise(case.code)
    )
    return "exact" if is_exact else "differs", ""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--modules", nargs="+", default=MODULES)
    parser.add_argument("--stdlib", action="store_true")
    parser.add_argument("--oracle", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    counts = {label: Counter() for label in ["all", *CONSTRUCTS]}
    roots = [STDLIB] if args.stdlib else map(path_of, args.modules)
    for case in (case for root in roots for file in files_in(root) for case in load_cases(file)):
        verdict, detail = judge(case, args.oracle)
        if verdict != "exact":
            print(verdict, f"{case.path}:{case.code.co_firstlineno}", case.code.co_name, detail)
        kinds = {type(node) for node in ast.walk(case.node)}
        counts["all"][verdict] += 1
        for label, construct in CONSTRUCTS.items():
            counts[label][verdict] += any(issubclass(kind, construct) for kind in kinds)

    print(
        f"Python {sys.version.split()[0]:11}", *(f"{word:>9}" for word in ["functions", *VERDICTS])
    )
    for label, count in counts.items():
        if total := count.total():
            others = (f"{count[verdict]:>9}" for verdict in VERDICTS[1:])
            print(f"{label:18} {total:>9} {count['exact'] / total:>9.2%}", *others)
    sys.exit(bool(counts["all"]["differs"] or counts["all"]["crashed"]))


if __name__ == "__main__":
    main()
