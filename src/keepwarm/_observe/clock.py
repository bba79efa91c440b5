"""Tells whether a reading of the clock can get into a result.

It cannot if the code only prints or logs it, or takes it from another reading to time a step. If
only the date is used, that is an input like any other. All else is the time of day.
"""

from __future__ import annotations

import ast
import datetime
import functools
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from keepwarm._introspection import code_of, codes_in, original_codes, parameter_names
from keepwarm._observe import callers
from keepwarm._observe.housekeeping import words
from keepwarm._observe.reach import ReachableCode

NAMES = words(
    "asctime clock_gettime clock_gettime_ns ctime gmtime localtime now strftime time time_ns "
    "today utcnow uuid1 uuid6 uuid7"
)
_WORDS = ("now", "today")
_READERS = (time.time, time.time_ns, datetime.datetime.now, datetime.date.today)
# They read the clock only for a default that the user gave them.
_ON_THE_USERS_BEHALF = ("pydantic",)
_COMPILERS = ("keepwarm.jax", "keepwarm.numba")
_OF_THE_DATE = words(
    "date day dayofweek dayofyear isocalendar isoweekday month normalize quarter tm_mday tm_mon "
    "tm_wday tm_yday tm_year toordinal weekday year"
)
_DATE_FORMAT = re.compile(r"([^%]|%[-_]?[aAbBCdDeFgGhjmuUVwWxyY%])+")
_OUTPUTS = words(
    "critical debug echo error exception info log pprint print set_description set_postfix "
    "set_postfix_str success warn warning"
)
_COLLECTORS = ("append", "add", "extend", "insert", "update")

HARMLESS, DATE, TIME_OF_DAY = 0, 1, 2


class Frame(NamedTuple):
    code: CodeType
    namespace: dict[str, Any]
    instruction: int

    def span(self) -> tuple[Any, ...]:
        return next(islice(self.code.co_positions(), self.instruction // 2, None), (None,) * 4)


def _frames(stack: Sequence[Any]) -> list[Frame]:
    return [Frame(*stack[at : at + 3]) for at in range(0, len(stack), 3)]


def place_in(stack: Sequence[Any], own: frozenset[str]) -> str:
    for frame in _frames(stack):
        if callers.is_users(frame.namespace, own):
            return callers.spelled_place(frame.code.co_filename, frame.span()[0])
    return ""


class Body:
    """A function's syntax tree, with each node's parent."""

    def __init__(self, code: CodeType) -> None:
        from keepwarm.syntax import get_ast

        self.tree: ast.AST = get_ast(code)
        self.nodes = list(ast.walk(self.tree))
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self.calls = [node for node in self.nodes if isinstance(node, ast.Call)]

    def calls_at(self, span: tuple[Any, ...]) -> list[ast.Call]:
        """The call that ends there, or failing that all those on the line."""
        line, last_line, _, last_column = span
        exact = [
            c for c in self.calls if (c.end_lineno, c.end_col_offset) == (last_line, last_column)
        ]
        on_line = [c for c in self.calls if line and c.lineno <= line <= (c.end_lineno or c.lineno)]
        return exact or on_line


@functools.lru_cache(maxsize=256)
def _body_at(code: CodeType, filename: str) -> Body | None:
    from keepwarm.syntax import DecompileError

    try:
        return Body(code)
    except (DecompileError, TypeError):
        return None


def _body_of(code: CodeType) -> Body | None:
    return _body_at(original_codes.get(id(code), code), code.co_filename)


def _name_of(node: ast.AST) -> str:
    """The variable or attribute that holds a value, or the container that it lies in."""
    while isinstance(node, ast.Subscript | ast.Starred):
        node = node.value
    return f".{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _is_reading(node: ast.AST, namespace: dict[str, Any]) -> bool:
    if not isinstance(node, ast.Call):
        return False
    name = _name_of(node.func)
    if any(isinstance(each, ast.Constant) and each.value in _WORDS for each in node.args):
        return True
    if type(namespace.get(name)) is FunctionType and callers.is_users(namespace[name].__globals__):
        return False
    if any(
        type(namespace.get(name)) is type(each) and namespace[name] == each for each in _READERS
    ):
        return True
    if name == ".time" and isinstance(node.func, ast.Attribute):  # A datetime has one too.
        home = _name_of(node.func.value)
        return namespace.get(home) is time or home.strip("._") == "time"
    name = name.lstrip(".")
    if name == "strftime":  # A method of a date reads no clock.
        return (
            len(node.args) == 1
            and re.fullmatch(r"(_?time\.)?strftime", ast.unparse(node.func)) is not None
        )
    return name in NAMES and (name in ("now", "clock_gettime", "clock_gettime_ns") or not node.args)


def _formats_a_date(node: ast.AST | None) -> bool:
    if isinstance(node, ast.JoinedStr) and len(node.values) == 1:
        node = node.values[0]
    return isinstance(node, ast.Constant) and bool(_DATE_FORMAT.fullmatch(str(node.value)))


def _is_output(call: ast.Call) -> bool:
    streams = [ast.unparse(each.value) for each in call.keywords if each.arg == "file"]
    if _name_of(call.func) == ".write":
        streams = [ast.unparse(call.func).removesuffix(".write")]
    elif _name_of(call.func).lstrip(".") not in _OUTPUTS:
        return False
    return all(each.endswith(("stdout", "stderr", "tqdm")) for each in streams)


class Flow:
    """Follows one reading to wherever it goes. `frames` are the user's callers, innermost first."""

    def __init__(self, functions: list[tuple[CodeType, dict[str, Any]]]) -> None:
        self._functions = functions
        self._followed: set[tuple[int, str]] = set()
        self._durations = 0

    def of_reading(self, call: ast.Call, body: Body, frames: list[Frame]) -> int:
        spelled = ast.unparse(call.func)
        is_date = bool(re.search(r"(^|\.)date\.today$", spelled)) or (
            spelled.endswith("strftime") and _formats_a_date(call.args[0] if call.args else None)
        )
        is_date |= spelled.endswith("datetime64") and "'today'" in ast.unparse(call)
        return min(self._of(call, body, frames), DATE if is_date else TIME_OF_DAY)

    def _of(self, node: ast.AST, body: Body, frames: list[Frame]) -> int:
        parent, namespace = body.parents.get(node), frames[0].namespace
        match parent:
            case ast.BinOp(left, ast.Sub(), right) | ast.Compare(left, _, [right]) if (
                self._is_a_time(left if node is right else right, body, namespace)
            ):
                self._durations += 1
                return HARMLESS
            case ast.Compare(_, [ast.Is() | ast.IsNot()], _):
                return HARMLESS
            case ast.Attribute(_, name) if name in _OF_THE_DATE:
                return min(self._of(parent, body, frames), DATE)
            case ast.FormattedValue(_, _, spec) if _formats_a_date(spec):
                return min(self._of(parent, body, frames), DATE)
            case ast.Call():
                return self._of_call(node, parent, body, frames)
            case ast.Assign(targets, _):
                return max(self._of_target(each, body, frames) for each in targets)
            case ast.AnnAssign(target) | ast.AugAssign(target):
                subtracts = isinstance(getattr(parent, "op", None), ast.Sub)
                if subtracts and self._is_a_time(target, body, namespace):
                    return HARMLESS
                return self._of_target(target, body, frames)
            case ast.NamedExpr(target):
                return max(self._of_target(target, body, frames), self._of(parent, body, frames))
            case ast.Return() | ast.Lambda():
                return self._of_return(frames)
            case ast.Expr():
                return HARMLESS
            case ast.IfExp(test) if node is test:
                return TIME_OF_DAY
            case ast.Yield() | ast.YieldFrom():
                return TIME_OF_DAY
            case ast.expr() | ast.keyword():
                return self._of(parent, body, frames)
        return TIME_OF_DAY

    def _of_call(self, node: ast.AST, call: ast.Call, body: Body, frames: list[Frame]) -> int:
        name = _name_of(call.func)
        # A call whose value is dropped is made for what it does, such as seeding or writing.
        is_dropped = isinstance(body.parents.get(call), ast.Expr)
        if node is call.func:
            is_date = name == ".strftime" and _formats_a_date(call.args[0] if call.args else None)
            used = TIME_OF_DAY if is_dropped else self._of(call, body, frames)
            return min(used, DATE if is_date else TIME_OF_DAY)
        helper = frames[0].namespace.get(name)
        if type(helper) is FunctionType and callers.is_users(helper.__globals__):
            inner, frame = _body_of(code_of(helper)), Frame(code_of(helper), helper.__globals__, -1)
            names = parameter_names(code_of(helper))
            at = call.args.index(node) if node in call.args else len(names)
            given = [names[at]] if at < code_of(helper).co_argcount else names
            if inner is None:
                return TIME_OF_DAY
            # What it returns is followed here, whether or not the reading is in it.
            inside = max((self._of_name(each, inner, [frame]) for each in given), default=HARMLESS)
            return inside if inside or not self._returned else self._of(call, body, frames)
        if _is_output(call):
            return HARMLESS
        if isinstance(call.func, ast.Attribute) and call.func.attr in _COLLECTORS:
            return self._of_target(call.func.value, body, frames)
        return TIME_OF_DAY if is_dropped else self._of(call, body, frames)

    _returned = False

    def _of_return(self, frames: list[Frame]) -> int:
        if frames[0].instruction < 0:
            self._returned = True
            return HARMLESS
        body = _body_of(frames[1].code) if len(frames) > 1 else None
        calls = body.calls_at(frames[1].span()) if body else []
        return max(
            (self._of(call, body, frames[1:]) for call in calls if body), default=TIME_OF_DAY
        )

    def _of_target(self, target: ast.AST, body: Body, frames: list[Frame]) -> int:
        if isinstance(target, ast.Tuple | ast.List):
            return max(self._of_target(each, body, frames) for each in target.elts)
        name = _name_of(target)
        if not name.startswith("."):
            code = frames[0].code
            is_local = any(
                name in (*each.co_varnames, *each.co_cellvars) for each in codes_in(code)
            )
            return self._of_name(name, body, frames) if is_local else TIME_OF_DAY
        # The object may be in the result, so the attribute has to be there for timing.
        if (0, name) in self._followed:
            return HARMLESS
        self._followed.add((0, name))
        durations, found = self._durations, [HARMLESS]
        for code, namespace in self._users_of(name):
            user = _body_of(code)
            elsewhere = [Frame(code, namespace, 0)]
            found.append(self._of_name(name, user, elsewhere) if user else TIME_OF_DAY)
        return max(found) if self._durations > durations else TIME_OF_DAY

    def _users_of(self, attribute: str) -> Iterator[tuple[CodeType, dict[str, Any]]]:
        for code, namespace in self._functions:
            if any(attribute[1:] in each.co_names for each in codes_in(code)):
                yield code, namespace

    def _of_name(self, name: str, body: Body, frames: list[Frame]) -> int:
        if (id(body), name) in self._followed:
            return HARMLESS
        self._followed.add((id(body), name))
        uses = [
            node
            for node in body.nodes
            if isinstance(node, ast.Name | ast.Attribute)
            and isinstance(node.ctx, ast.Load)
            and _name_of(node) == name
            and not _is_being_filled(node, body)
        ]
        return max((self._of(use, body, frames) for use in uses), default=HARMLESS)

    def _is_a_time(
        self, node: ast.AST, body: Body, namespace: dict[str, Any], depth: int = 4
    ) -> bool:
        """Whether this is a reading too, perhaps with a number added."""
        if _is_reading(node, namespace):
            return True
        if not depth:
            return False
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return any(
                self._is_a_time(each, body, namespace, depth - 1)
                for each in (node.left, node.right)
            )
        if isinstance(node, ast.Call):
            helper = namespace.get(_name_of(node.func))
            inner = _body_of(code_of(helper)) if type(helper) is FunctionType else None
            returned = (
                (each.value for each in inner.nodes if isinstance(each, ast.Return))
                if inner
                else ()
            )
            return any(each and _is_reading(each, helper.__globals__) for each in returned)  # type: ignore[union-attr]
        name = _name_of(node)
        if (
            (id(body), name) in self._followed
            and isinstance(node, ast.Name)
            and _is_parameter(name, body)
        ):
            return True
        places = (
            [(_body_of(c), n) for c, n in self._users_of(name)]
            if name[:1] == "."
            else [(body, namespace)]
        )
        return bool(name) and any(
            self._is_a_time(value, each, its_namespace, depth - 1)
            for each, its_namespace in places
            if each
            for value in _values_given_to(name, each)
        )


def _is_parameter(name: str, body: Body) -> bool:
    return any(isinstance(node, ast.arg) and node.arg == name for node in body.nodes)


def _is_being_filled(node: ast.AST, body: Body) -> bool:
    parent = body.parents[node]
    if isinstance(parent, ast.Subscript):
        return node is parent.value and isinstance(parent.ctx, ast.Store)
    return isinstance(parent, ast.Attribute) and parent.attr in _COLLECTORS


def _values_given_to(name: str, body: Body) -> Iterator[ast.AST]:
    for node in body.nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if name in map(_name_of, getattr(target, "elts", [target])):
                    yield from getattr(node.value, "elts", [node.value])
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            collects = node.func.attr in _COLLECTORS and _name_of(node.func.value) == name
            yield from node.args if collects else ()


def _functions_for(
    frames: list[Frame], reach: ReachableCode | None
) -> list[tuple[CodeType, dict[str, Any]]]:
    """Where an attribute may be used. A worker has only the classes on its stack to go by."""
    found = {frame.code: frame.namespace for frame in frames}
    for frame in frames:
        owner = frame.namespace.get(frame.code.co_qualname.partition(".")[0])
        members = vars(owner).values() if isinstance(owner, type) else ()
        found |= {code_of(each): each.__globals__ for each in members if type(each) is FunctionType}
    found |= {code_of(each): each.__globals__ for each, _ in (reach.functions if reach else ())}
    return list(found.items())


def _facts_of(
    calls: list[ast.Call], body: Body, frames: list[Frame], reach: ReachableCode | None
) -> Iterator[tuple[str, str]]:
    for call in calls:
        verdict = Flow(_functions_for(frames, reach)).of_reading(call, body, frames)
        spelled = ast.unparse(call).lower()
        is_utc = "utc" in spelled or "gmtime" in spelled or "datetime64" in spelled
        has_other_zone = (
            not is_utc and spelled.partition("(")[0].endswith("now") and spelled[-2] != "("
        )
        if verdict == DATE and not has_other_zone:
            yield f"date {'utc' if is_utc else 'local'}", ""
        elif verdict:
            # A dataclass's __init__ is made from text.
            is_generated = frames[0].code.co_filename == "<string>" and len(frames) > 1
            frame = frames[is_generated]
            yield _time_of_day(frame.code, frame.span()[0] if is_generated else call.lineno)


def _time_of_day(code: CodeType, line: int | None) -> tuple[str, str]:
    return (
        "unchecked clock",
        f"{callers.spelled_place(code.co_filename, line)}\treads the time of day",
    )


def may_read(code: CodeType, namespace: dict[str, Any]) -> bool:
    for each in codes_in(code):
        values = [namespace.get(name) for name in each.co_names]
        if not NAMES.isdisjoint(each.co_names) or any(word in each.co_consts for word in _WORDS):
            return True
        if any(type(value) is type(time.time) and value in _READERS for value in values):
            return True
    return False


def facts_of_reads(
    stacks: Iterable[Sequence[Any]], reach: ReachableCode | None, own: frozenset[str]
) -> Iterator[tuple[str, str]]:
    """For the stacks under which the recorder saw the clock being read."""
    for stack in stacks:
        frames = _frames(stack)
        users = [callers.is_users(frame.namespace, own) for frame in frames]
        if True not in users:
            continue
        first = users.index(True)
        library = str(frames[0].namespace.get("__name__"))
        between = [str(each.namespace.get("__name__")) for each in frames[:first]]
        if any(module.startswith(_COMPILERS) for module in between):
            continue  # A compiler times itself, and the user's frame is only its caller.
        if any(module.startswith("keepwarm._memo") for module in between):
            if first == 1 or library.startswith("keepwarm._memo"):  # As in memoize(time.time).
                yield "unchecked clock", "\treads the time of day"
            continue
        frames = frames[first : ([*users, False]).index(False, first)]
        span = frames[0].span()
        if library.startswith(_ON_THE_USERS_BEHALF):
            yield _time_of_day(frames[0].code, span[0])
        if first and not may_read(frames[0].code, frames[0].namespace):
            continue  # A library times itself.
        while len(frames) > 1 and frames[0].code.co_name in (
            "<listcomp>",
            "<setcomp>",
            "<dictcomp>",
        ):
            del frames[0]
        body = _body_of(frames[0].code)
        if body is None:
            yield _time_of_day(frames[0].code, span[0])
            continue
        namespace = frames[0].namespace
        calls = [
            call
            for call in body.calls_at(span)
            if _is_reading(call, namespace) or (not first and _may_be_any_function(call, namespace))
        ]
        yield from _facts_of(calls, body, frames, reach)


def _may_be_any_function(call: ast.Call, namespace: dict[str, Any]) -> bool:
    """Such as `clock()` or `self.clock()`. Any other native function is taken to time itself."""
    if isinstance(call.func, ast.Attribute):
        return _name_of(call.func.value) == "self"
    name = _name_of(call.func)
    return (name not in namespace and name not in vars(__import__("builtins"))) or name.startswith(
        ("_dflt", "__")
    )


def facts_of_code(reach: ReachableCode) -> Iterator[tuple[str, str]]:
    """Where nothing saw the reads: as if every line had run."""
    for function, _ in reach.functions:
        code, namespace = code_of(function), function.__globals__
        if may_read(code, namespace):
            if body := _body_of(code):
                calls = [call for call in body.calls if _is_reading(call, namespace)]
                yield from _facts_of(calls, body, [Frame(code, namespace, 0)], reach)
            else:
                yield _time_of_day(code, code.co_firstlineno)


def calls_in(reach: ReachableCode) -> Iterator[tuple[str, bool]]:
    """What the user's code calls, as it is spelled, and whether with arguments."""
    for function, _ in reach.functions:
        body = _body_of(code_of(function))
        for call in body.calls if body else ():
            yield ast.unparse(call.func), bool(call.args or call.keywords)
