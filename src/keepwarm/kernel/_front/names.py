"""What a syntax tree does with its names."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from keepwarm.kernel._tree import Function, parameters_in

Names = frozenset[str]
Comprehension = ast.ListComp | ast.GeneratorExp

LIST_METHODS = ("append", "extend", "pop", "clear", "sort", "reverse")


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all within them, but for the insides of functions and comprehensions."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, ast.Name | Function | Comprehension):
            pending += list(ast.iter_child_nodes(node))[::-1]


def assigned_names(nodes: Iterable[ast.AST]) -> Names:
    return frozenset(
        node.id if isinstance(node, ast.Name) else node.name
        for node in own_nodes(nodes)
        if isinstance(node, ast.FunctionDef)
        or (isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load))
    )


def read_names(*nodes: ast.AST) -> Names:
    found: set[str] = set()
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if isinstance(node, Comprehension):
            own = assigned_names(each.target for each in node.generators)
            found |= read_names(*ast.iter_child_nodes(node)) - own | read_names(
                node.generators[0].iter
            )
            continue
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            found.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.add(node.target.id)
        pending += ast.iter_child_nodes(node)
    return frozenset(found)


def changed_in_place(nodes: Iterable[ast.AST], by_updates: bool = True) -> Names:
    """The names that would be changed where they are, if they were those of lists.

    `by_updates` counts `name[k] += x`, which leaves a list of arrays as it is.
    """
    found, passed_over = set(), set[ast.AST]()
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        match node:
            case ast.AugAssign(ast.Subscript() as target) if not by_updates:
                passed_over.add(target)
            case _ if node in passed_over:
                pass
            case ast.Attribute(ast.Name(name), method) if method in LIST_METHODS:
                found.add(name)
            case ast.Subscript(ast.Name(name), ctx=ast.Store()) | ast.AugAssign(ast.Name(name)):
                found.add(name)
    return frozenset(found)


def makes_list(node: ast.AST | None) -> bool:
    """Whether it is sure to be a new object, if it is a list."""
    match node:
        case ast.List() | ast.ListComp() | ast.BinOp() | ast.Subscript(slice=ast.Slice()):
            return True
        case ast.Call(ast.Name("list" | "sorted")):
            return True
    return False


def assignments_in(node: ast.AST) -> list[ast.AST]:
    """`a, b = x, y` as `a = x` and `b = y`. Any other node as it is."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            if not any(isinstance(each, ast.Starred) for each in (*targets, *values)):
                return [ast.Assign([a], b) for a, b in zip(targets, values, strict=True)]
    return [node]


def calls_that_read(body: Iterable[ast.AST], name: str) -> list[ast.expr] | None:
    """The functions that get a list as their one argument, if it is otherwise only appended to."""
    functions, reads = [], 0
    for node in (inner for outer in body for inner in ast.walk(outer)):
        match node:
            case ast.Name(read, ast.Load()) | ast.AugAssign(ast.Name(read)) if read == name:
                reads += 1
            case ast.Attribute(ast.Name(read), "append") if read == name:
                reads -= 1
            case ast.Call(function, [ast.Name(read)], []) if read == name:
                reads -= 1
                functions.append(function)
    return None if reads else functions


def is_only_name_of_list(body: Iterable[ast.AST], name: str) -> bool:
    """Whether the name gets only new lists, passes none on, and changes none in a loop over it."""
    is_made = False
    nodes = (inner for outer in body for inner in ast.walk(outer))
    for node in (each for whole in nodes for each in assignments_in(whole)):
        match node:
            case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(
                ast.Name(target), value=value
            ) if target == name:
                if not makes_list(value):
                    return False
                is_made = True
            case ast.Assign(targets, value) if name in assigned_names(
                targets
            ) or name in bare_names(value):
                return False
            case ast.AnnAssign(value=value) | ast.NamedExpr(value=value) if name in bare_names(
                value
            ):
                return False
            case ast.For(target, source, inner) if name in read_names(source) | assigned_names(
                [target]
            ):
                is_counted = (
                    isinstance(source, ast.Call) and getattr(source.func, "id", "") == "range"
                )
                resized = (
                    n
                    for s in inner
                    for n in ast.walk(s)
                    if isinstance(n, ast.Attribute | ast.AugAssign)
                )
                if not is_counted and name in changed_in_place(
                    n for n in resized if not isinstance(getattr(n, "target", None), ast.Subscript)
                ):
                    return False
    return is_made


def is_only_name_of_array(function: Function, name: str) -> bool:
    """Whether the name gets only arrays that expressions make, and passes none on."""
    if name in parameters_in(function):
        return False
    for node in ast.walk(function):
        match node:
            case (
                ast.Call(ast.Attribute(attr="append" | "extend"), [item])
                | ast.AugAssign(value=ast.List() as item)
            ) if name in bare_names(item):
                return False
        if isinstance(node, ast.Assign | ast.NamedExpr | ast.AnnAssign | ast.For):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            source = node.iter if isinstance(node, ast.For) else node.value
            given = bare_names(source)
            match source:  # These calls may give their very argument.
                case ast.Call(called, args) if not isinstance(
                    called, ast.Attribute
                ) or called.attr.startswith(("as", "atleast", "real")):
                    given = given.union(["?"], *map(bare_names, args))
            is_shared = given or len(targets) > 1
            if name in given or (is_shared and name in assigned_names(targets)):
                return False
    return True


def bare_names(node: ast.AST | None) -> set[str]:
    """The names whose very objects it may give or hold."""
    if isinstance(node, ast.Tuple | ast.List | ast.BoolOp):
        return {name for inner in ast.iter_child_nodes(node) for name in bare_names(inner)}
    if isinstance(node, ast.IfExp):
        return bare_names(node.body) | bare_names(node.orelse)
    return {node.id} if isinstance(node, ast.Name) else set()


def names_computed_with(body: Iterable[ast.AST]) -> Names:
    """The names that may reach arithmetic, where the width of an integer decides how it wraps."""
    nodes = [inner for outer in body for inner in ast.walk(outer)]
    by_value: set[ast.AST | None] = set()
    for node in nodes:
        match node:
            case ast.Compare(left, _, rights):
                by_value.update([left, *rights])
            case ast.Subscript(slice=key):
                by_value.update(key.elts if isinstance(key, ast.Tuple) else [key])
            case ast.Return(value) | ast.Assign([ast.Subscript()], value):
                by_value.update(value.elts if isinstance(value, ast.Tuple) else [value])
            case ast.Call(ast.Name("int" | "float" | "range" | "print"), arguments):
                by_value.update(arguments)
    updated = (node.target for node in nodes if isinstance(node, ast.AugAssign))
    read = (node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
    return frozenset(
        n.id for n in (*updated, *read) if isinstance(n, ast.Name) and n not in by_value
    )


def may_have_another_name(function: ast.AST, name: str) -> bool:
    def bare(node: ast.AST | None) -> list[str]:
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("asarray"):
            return [each for inner in node.args for each in bare(inner)]
        if isinstance(node, ast.Attribute) and node.attr in ("real", "imag"):
            return bare(node.value)
        if isinstance(node, ast.Tuple | ast.List | ast.IfExp | ast.Starred | ast.NamedExpr):
            return [each for inner in ast.iter_child_nodes(node) for each in bare(inner)]
        if isinstance(node, ast.Subscript):
            return bare(node.value)
        return [node.id] if isinstance(node, ast.Name) else []

    is_own = _is_assigned_first(function, name)
    for node in ast.walk(function):
        if isinstance(node, ast.arg) and node.arg == name and not is_own:
            return True
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr | ast.For):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            copied = bare(node.iter if isinstance(node, ast.For) else node.value)
            names = copied + [each for target in targets for each in bare(target)]
            if name in names and (copied or len(targets) > 1):
                return True
    return False


def _is_assigned_first(function: ast.AST, name: str) -> bool:
    """Whether something like `name = name.copy()` comes before every update of it."""
    for statement in ast.iter_child_nodes(function):
        match statement:
            case ast.Assign([ast.Name(target)]) if target == name:
                return True
        updates = (each for each in ast.walk(statement) if isinstance(each, ast.AugAssign))
        if any(getattr(each.target, "id", None) == name for each in updates):
            break
    return False
