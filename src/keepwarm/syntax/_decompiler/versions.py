"""Everything that differs between versions of CPython.

To support a new version, add it to SUPPORTED and give each new instruction a rule. The
round-trip benchmark names any instruction that has none.
"""

from __future__ import annotations

import ast
import opcode
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import CodeType

from keepwarm.syntax._decompiler.cursor import Cursor

VERSION = sys.version_info[:2]
SUPPORTED = ((3, 11), (3, 12), (3, 13), (3, 14), (3, 15))

HANDLERS_COME_LAST = VERSION >= (3, 12)
# Constants are folded only after the code has been laid out.
FOLDS_LATE = VERSION >= (3, 14)
# What is left of a constant in a condition has the position of the whole statement.
CONSTANTS_LEAVE_NO_MARK = VERSION < (3, 12)
# What a `for` keeps on the stack, and what the handler of a `with` finds there.
ITERATOR_SLOTS = 2 if VERSION >= (3, 15) else 1
WITH_SLOTS = 3 if VERSION >= (3, 14) else 2

# What the compiler stores before a class's own statements, and after them.
CLASS_PROLOGUE = (
    *("__module__", "__qualname__", "__firstlineno__", "__type_params__", "__classdict__"),
    "__conditional_annotations__",
)
CLASS_EPILOGUE = "__static_attributes__", "__classdictcell__", "__classcell__"

_ATTR_SHIFT = 1 if VERSION >= (3, 12) else 0
_COMPARE_SHIFT = {(3, 11): 0, (3, 12): 4}.get(VERSION, 5)
_IMPORT_SHIFT = 2 if VERSION >= (3, 15) else 0
_CO_HAS_DOCSTRING = 0x4000000

# For the check: instructions that do nothing, and those that stand for others. Which of these
# the compiler emits depends on the layout of the source in lines.
PADDING = frozenset({"NOP", "NOT_TAKEN"})
ALIASES = {"LOAD_FAST_BORROW": "LOAD_FAST"}
FUSED = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}


def name_shift(name: str) -> int:
    """How many low bits of the argument are flags, in an instruction that takes a name."""
    shifts = {"LOAD_ATTR": _ATTR_SHIFT, "IMPORT_NAME": _IMPORT_SHIFT}
    return {"LOAD_GLOBAL": 1, "LOAD_SUPER_ATTR": 2, **shifts}.get(name, 0)


def docstring(code: CodeType) -> str | None:
    first = code.co_consts[0] if code.co_consts else None
    present = VERSION < (3, 14) or code.co_flags & _CO_HAS_DOCSTRING
    return first if present and isinstance(first, str) else None


# How the handlers begin that no statement stands for: those of generators, `await` and
# `async for`, and the one that restores what an inlined comprehension hid.
MACHINERY = frozenset({"SKIP", "SWAP"})

Rule = Callable[["Cursor", int], object]
RULES: dict[str, Rule] = {}


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


@dataclass(frozen=True, slots=True)
class Plain:
    """The rule for an instruction that only changes its name."""

    op: str
    table: int  # which of `Cursor.operands` its argument indexes; 0 for none
    value: object = None

    def __call__(self, t: Cursor, arg: int) -> None:
        t.emit(self.op, t.operands[self.table][arg] if self.table else self.value)


def _fixed(op: str, value: object = None) -> Rule:
    return Plain(op, 0, value)


_renamed, _constant, _named, _variable = (partial(Plain, table=table) for table in (1, 2, 3, 4))

# Instructions that every version has, or that need no more than a name.

for _name in """
    BUILD_CONST_KEY_MAP BUILD_INTERPOLATION BUILD_LIST BUILD_MAP BUILD_SET BUILD_SLICE BUILD_STRING
    BUILD_TEMPLATE BUILD_TUPLE CHECK_EG_MATCH CHECK_EXC_MATCH COPY DELETE_SUBSCR DICT_MERGE
    DICT_UPDATE GET_LEN IMPORT_STAR LIST_APPEND LIST_EXTEND LIST_TO_TUPLE LOAD_LOCALS MAP_ADD
    MATCH_CLASS MATCH_KEYS MATCH_MAPPING MATCH_SEQUENCE NOP POP_EXCEPT PREP_RERAISE_STAR RERAISE
    SET_ADD SET_UPDATE SETUP_ANNOTATIONS STORE_SUBSCR SWAP UNPACK_EX UNPACK_SEQUENCE
    WITH_EXCEPT_START
""".split():  # noqa: SIM905
    RULES[_name] = _renamed(_name)

RULES |= {
    "BEFORE_WITH": _fixed("WITH", False),
    "BEFORE_ASYNC_WITH": _fixed("WITH", True),
    "BINARY_SUBSCR": _fixed("SUBSCR"),
    "CONVERT_VALUE": _renamed("CONVERT"),
    "DELETE_ATTR": _named("DELETE_ATTR"),
    "DELETE_FAST": _variable("DELETE"),
    "DELETE_NAME": _named("DELETE"),
    "GET_AWAITABLE": _fixed("AWAIT"),
    "IMPORT_FROM": _named("IMPORT_FROM"),
    "LOAD_ASSERTION_ERROR": _fixed("ASSERTION"),
    "LOAD_BUILD_CLASS": _fixed("BUILD_CLASS"),
    "LOAD_CONST": _constant("CONST"),
    "LOAD_FAST_AND_CLEAR": _variable("SAVE"),
    "LOAD_METHOD": _named("METHOD"),
    "LOAD_NAME": _named("LOAD"),
    "LOAD_SMALL_INT": _renamed("CONST"),
    "POP_TOP": _fixed("POP"),
    "RAISE_VARARGS": _renamed("RAISE"),
    "RETURN_VALUE": _fixed("RETURN"),
    "STORE_ATTR": _named("STORE_ATTR"),
    "STORE_FAST": _variable("STORE"),
    "STORE_NAME": _named("STORE"),
    "UNARY_INVERT": _fixed("UNARY", ast.Invert()),
    "UNARY_NEGATIVE": _fixed("UNARY", ast.USub()),
    "UNARY_NOT": _fixed("UNARY", ast.Not()),
    "UNARY_POSITIVE": _fixed("UNARY", ast.UAdd()),
    "YIELD_VALUE": _fixed("YIELD"),
}
_rule("LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_FAST_CHECK")(_variable("LOAD"))
_rule("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_CLOSURE")(_variable("LOAD"))
_rule("GET_ITER", "GET_AITER", "GET_YIELD_FROM_ITER")(_fixed("ITER"))
_rule("RESUME", "END_SEND", "END_ASYNC_FOR", "CLEANUP_THROW")(_fixed("SKIP"))


@_rule("PRECALL", "PUSH_NULL", "NOT_TAKEN", "ASYNC_GEN_WRAP")
@_rule("MAKE_CELL", "COPY_FREE_VARS")
def _nothing(t: Cursor, arg: int) -> None:
    pass


# Names and constants


@_rule("LOAD_COMMON_CONSTANT")
def _common_constant(t: Cursor, arg: int) -> None:
    value = vars(opcode)["_common_constants"][arg]
    if value is AssertionError:
        t.emit("ASSERTION")
    elif callable(value) and t.peek(1) == "IS_OP":
        # `any(generator)` is compiled twice: inlined for the builtin, then as a plain call.
        t.instrs.pop()
        t.jump("SKIP", None, t.argument(2))
    else:
        t.emit("CONST", value)


@_rule("LOAD_GLOBAL")
def _load_global(t: Cursor, arg: int) -> None:
    t.global_loads.add(t.emit("LOAD", t.code.co_names[arg >> 1]).arg)


@_rule("STORE_GLOBAL", "DELETE_GLOBAL")
def _change_global(t: Cursor, arg: int) -> None:
    t.global_stores.add(t.emit(t.peek(0).partition("_")[0], t.code.co_names[arg]).arg)


@_rule("STORE_DEREF", "DELETE_DEREF")
def _change_cell(t: Cursor, arg: int) -> None:
    t.cell_stores.add(t.emit(t.peek(0).partition("_")[0], t.variables[arg]).arg)


@_rule("LOAD_FROM_DICT_OR_DEREF", "LOAD_FROM_DICT_OR_GLOBALS")
def _load_through_class(t: Cursor, arg: int) -> None:
    namespace = t.instrs.pop()  # the class's
    names = t.variables if t.peek(0).endswith("DEREF") else t.code.co_names
    t.emit("LOAD", names[arg]).offset = namespace.offset


@_rule(*FUSED)
def _fused(t: Cursor, arg: int) -> None:
    first, second = FUSED[t.peek(0)]
    RULES[first](t, arg >> 4)
    RULES[second](t, arg & 15)
    t.instrs[-1].fused = True


@_rule("LOAD_ATTR")
def _attribute(t: Cursor, arg: int) -> None:
    t.emit("METHOD" if arg & _ATTR_SHIFT else "ATTR", t.code.co_names[arg >> _ATTR_SHIFT])


@_rule("LOAD_SUPER_ATTR")
def _super_attribute(t: Cursor, arg: int) -> None:
    t.emit("SUPER", (t.code.co_names[arg >> 2], bool(arg & 2)))


@_rule("IMPORT_NAME")
def _import(t: Cursor, arg: int) -> None:
    is_lazy = bool(_IMPORT_SHIFT and arg & 1)
    t.emit("IMPORT", (t.code.co_names[arg >> _IMPORT_SHIFT], is_lazy))


# Operators

_OPERATORS = (
    *(ast.Add(), ast.BitAnd(), ast.FloorDiv(), ast.LShift(), ast.MatMult(), ast.Mult()),
    *(ast.Mod(), ast.BitOr(), ast.Pow(), ast.RShift(), ast.Sub(), ast.Div(), ast.BitXor()),
)
_TRUTH_TESTS = "POP_JUMP", "UNARY_NOT"
_COMPARISONS = ast.Lt(), ast.LtE(), ast.Eq(), ast.NotEq(), ast.Gt(), ast.GtE()
_IDENTITY, _MEMBERSHIP = (ast.Is(), ast.IsNot()), (ast.In(), ast.NotIn())

RULES |= {
    "IS_OP": lambda t, arg: t.emit("COMPARE", _IDENTITY[arg]),
    "CONTAINS_OP": lambda t, arg: t.emit("COMPARE", _MEMBERSHIP[arg]),
}


@_rule("COMPARE_OP")
def _compare(t: Cursor, arg: int) -> None:
    t.emit("COMPARE", _COMPARISONS[arg >> _COMPARE_SHIFT])
    if VERSION >= (3, 13) and arg & 16:
        _to_bool(t, 0)


@_rule("TO_BOOL")
def _to_bool(t: Cursor, arg: int) -> None:
    """Implied by a branch or a `not`; without either, it is all that is left of `not not`."""
    distance = 1
    while t.peek(distance) == "NOP":
        distance += 1
    is_needless = t.peek(-1) in ("IS_OP", "CONTAINS_OP") and not t.is_jump_target()
    if (is_needless and t.peek(0) == "TO_BOOL") or not t.peek(distance).startswith(_TRUTH_TESTS):
        t.emit("UNARY", ast.Not())
        t.emit("UNARY", ast.Not())


@_rule("FORMAT_VALUE", "FORMAT_SIMPLE", "FORMAT_WITH_SPEC")
def _format(t: Cursor, arg: int) -> None:
    if t.peek(0) != "FORMAT_VALUE":
        arg = 4 * (t.peek(0) == "FORMAT_WITH_SPEC")
    has_spec, before = bool(arg & 4), [each for each in t.instrs[-3:] if each.op != "CONVERT"]
    instr = t.emit("FORMAT", (arg & 3, has_spec))
    if not has_spec or before.pop().op == "CONST":
        instr.operand = before[-1].span


@_rule("BINARY_OP")
def _binary(t: Cursor, arg: int) -> None:
    group, index = divmod(arg, len(_OPERATORS))
    t.emit(("BINARY", "INPLACE", "SUBSCR")[group], _OPERATORS[index])


@_rule("BINARY_SLICE", "STORE_SLICE")
def _slice(t: Cursor, arg: int) -> None:
    t.emit("BUILD_SLICE", 2)
    t.emit("SUBSCR" if t.peek(0) == "BINARY_SLICE" else "STORE_SUBSCR")


@_rule("CALL_INTRINSIC_1", "CALL_INTRINSIC_2")
def _intrinsic(t: Cursor, arg: int) -> None:
    names = vars(opcode)[f"_intrinsic_{t.peek(0)[-1]}_descs"]
    name = names[arg].removeprefix("INTRINSIC_")
    if name == "STOPITERATION_ERROR":
        t.emit("SKIP")
    elif name in RULES:
        RULES[name](t, arg)
        t.consume(name == "IMPORT_STAR")  # its result is popped
    else:
        t.emit(name)


# Calls and functions


@_rule("KW_NAMES")
def _keyword_names(t: Cursor, arg: int) -> None:
    t.keywords = t.code.co_consts[arg]


@_rule("CALL", "CALL_KW")
def _call(t: Cursor, arg: int) -> None:
    keywords = t.instrs.pop().arg if t.peek(0) == "CALL_KW" else t.keywords
    t.emit("CALL" if arg or _follows_null(t) else "APPLY", (arg, keywords))
    t.keywords = ()


def _follows_null(t: Cursor) -> bool:
    if VERSION < (3, 13):  # the NULL of a call comes before its function
        return t.instrs[-1].op != "ITER"
    fused = t.peek(-1) in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_SUPER_ATTR") and t.argument(-1) & 1
    return bool(fused) or t.peek(-1) == "PUSH_NULL"


@_rule("CALL_FUNCTION_EX")
def _call_unpacking(t: Cursor, arg: int) -> None:
    t.emit("CALL_EX", not _follows_null(t) if VERSION >= (3, 14) else bool(arg & 1))


_FUNCTION_ATTRIBUTES = {
    8: "closure",
    16: "annotate",
    4: "annotations",
    2: "keywords",
    1: "defaults",
}


@_rule("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE")
def _function(t: Cursor, arg: int) -> None:
    if t.peek(0) == "MAKE_FUNCTION":
        t.emit("FUNCTION")
    for flag, attribute in _FUNCTION_ATTRIBUTES.items():
        if arg & flag:
            t.emit("SET_FUNCTION", attribute)


@_rule("RETURN_CONST")
def _return_constant(t: Cursor, arg: int) -> None:
    t.emit("CONST", t.code.co_consts[arg])
    t.emit("RETURN").fused = True


@_rule("RETURN_GENERATOR")
def _start_generator(t: Cursor, arg: int) -> None:
    t.consume(1)


# Control flow


@_rule("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
def _jump(t: Cursor, arg: int) -> None:
    t.jump("JUMP", None, arg)


@_rule(*(name for name in opcode.opmap if name.startswith(("POP_JUMP_", "JUMP_IF_"))))
def _branch(t: Cursor, arg: int) -> None:
    name = t.peek(0)
    if name.endswith("NONE"):
        t.emit("CONST", None)
        t.emit("COMPARE", _IDENTITY[0])
    sense = "FALSE" not in name and "NOT_NONE" not in name
    t.jump("KEEP" if name.endswith("OR_POP") else "BRANCH", sense, arg)
    if VERSION == (3, 11):  # where all the branches of a statement have its position
        t.instrs[-1].operand = t.instrs[-2].span


@_rule("FOR_ITER")
def _for(t: Cursor, arg: int) -> None:
    t.jump("FOR", False, arg)


@_rule("GET_ANEXT")
def _async_for(t: Cursor, arg: int) -> None:
    t.jump("FOR", True, t.handler_offset())


@_rule("END_FOR")
def _end_for(t: Cursor, arg: int) -> None:
    t.emit("SKIP")
    t.consume(VERSION >= (3, 13))  # the iterator is popped separately


RULES["POP_ITER"] = _fixed("POP")


@_rule("SEND")
def _send(t: Cursor, arg: int) -> None:
    t.instrs.pop()  # the first value sent
    if t.instrs[-1].op == "ITER":
        t.emit("YIELD_FROM")
    elif t.instrs[-1].op == "AWAIT" and t.instrs[-2].op == "WITH":
        t.instrs.pop()
    t.jump("SKIP", None, arg)


@_rule("LOAD_SPECIAL")
def _enter(t: Cursor, arg: int) -> None:
    t.instrs[-1].op, t.instrs[-1].arg = "WITH", arg >= 2  # was the copy of the manager
    t.consume(4)  # two swaps, then __enter__ is loaded and called


@_rule("PUSH_EXC_INFO")
def _handler(t: Cursor, arg: int) -> None:
    if t.peek(1) == "COPY" or (t.peek(1), t.peek(2), t.argument(2)) == ("BUILD_LIST", "COPY", 2):
        t.emit("HANDLER", "except*")
        t.consume(3 if t.peek(1) == "COPY" else 2)  # a list to gather what the clauses raise
    else:
        t.emit("HANDLER", "with" if t.peek(1) == "WITH_EXCEPT_START" else "try")
