"""What cannot be matched is refused, by name, and in bounded time."""

import dis
import pickle

import pytest

from keepwarm import KeepwarmError
from keepwarm.syntax import DecompileError, decompile, get_ast, get_source
from keepwarm.syntax._decompiler import check, machine, search, versions
from tests.syntax.compiling import define


def with_instruction_replaced(function, old, new):
    code = getattr(function, "__code__", function)
    data = bytearray(code.co_code)
    [offset] = [each.offset for each in dis.get_instructions(function) if each.opname == old]
    data[offset] = dis.opmap[new]
    return code.replace(co_code=bytes(data))


def test_bytecode_that_no_source_gives_is_refused_with_its_place():
    function = define("def f(a):\n    b = a\n    return ~b")
    with pytest.raises(DecompileError, match=r"<test>:3: cannot decompile f: ") as caught:
        decompile(with_instruction_replaced(function, "UNARY_INVERT", "GET_LEN"))
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, KeepwarmError)
    assert (error.function, error.filename, error.lineno) == ("f", "<test>", 3)


def test_handler_that_protects_itself_is_refused():
    code = define("def f(a):\n    return a + 1").__code__
    with pytest.raises(DecompileError, match="exception table is damaged"):
        decompile(code.replace(co_exceptiontable=bytes([128, 4, 1, 0])))


def test_expression_that_never_ends_is_refused():
    code = define("def f(a):\n    while True:\n        ~a").__code__
    with pytest.raises(DecompileError):
        decompile(with_instruction_replaced(code, "POP_TOP", "UNARY_NEGATIVE"))


def test_a_fault_in_the_decompiler_is_caught_by_the_check(monkeypatch):
    binary = machine.OPERATIONS["BINARY"]

    def with_operands_swapped(reader, stack, node):
        stack[-2:] = reversed(stack[-2:])
        binary(reader, stack, node)

    monkeypatch.setitem(machine.OPERATIONS, "BINARY", with_operands_swapped)
    with pytest.raises(DecompileError, match="compiles to other bytecode"):
        decompile(define("def f(a, b):\n    return a - b"))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("return 1", "return 1.0"),
        ("return 1", "return True"),
        ("return 0.0", "return -0.0"),
        ("return a in {1, 2}", "return a in {1.0, 2}"),
        ("return a.x", "return a.y"),
        ("return a < b", "return a <= b"),
        ("return lambda: 1", "return lambda: 2"),
        ("return lambda x: 1", "return lambda y: 1"),
        ("if a:\n  b()\n  a()\n b()", "if a:\n  b()\n a()\n b()"),
        ("try:\n  a()\n  b()\n except:\n  raise", "a()\n try:\n  b()\n except:\n  raise"),
    ],
)
def test_check_tells_apart(one, other):
    first, second = (define(f"def f(a, b):\n {body}").__code__ for body in (one, other))
    assert check.first_difference(first, first) is None
    assert check.first_difference(first, second) is not None


def test_constant_that_has_no_spelling_is_refused():
    code = define("def f():\n    return 'x'").__code__
    constants = tuple(object() if each == "x" else each for each in code.co_consts)
    with pytest.raises(DecompileError, match="a constant of type object"):
        decompile(code.replace(co_consts=constants))


def test_unknown_python_is_refused_while_source_still_works(monkeypatch):
    def local(x):
        return x + 1

    monkeypatch.setattr(versions, "VERSION", (3, 99))
    with pytest.raises(DecompileError, match=r"3\.11 to 3\.15, and this is cpython 3\.99"):
        decompile(local)
    assert get_source(local) == "def local(x):\n    return x + 1"


def test_five_thousand_lines_get_an_answer():
    body = "".join(f"    if a == {i}:\n        return b + {i}\n" for i in range(2500))
    assert len(decompile(define(f"def f(a, b):\n{body}")).body) == 2500


def test_five_thousand_protected_lines_get_an_answer():
    body = "".join(f"  if a == {i}:\n   return b\n" for i in range(2500))
    [statement] = decompile(define(f"def f(a, b):\n try:\n{body} finally:\n  b()")).body
    assert len(statement.body) == 2500


def test_long_function_that_fails_is_not_retried_for_long(monkeypatch):
    body = "".join(f"    if a == {i}:\n        return b + {i}\n" for i in range(2500))
    code = with_instruction_replaced(
        define(f"def f(a, b):\n{body}    return ~a"), "UNARY_INVERT", "GET_LEN"
    )
    attempts = []
    real = search._Search._try
    monkeypatch.setattr(search._Search, "_try", lambda *args: attempts.append(1) or real(*args))
    with pytest.raises(DecompileError):
        decompile(code)
    assert len(attempts) <= 4


def test_deep_nesting_is_refused_without_a_crash():
    body = "".join(f"    elif a == {i}:\n        b = {i}\n" for i in range(600))
    with pytest.raises(DecompileError, match="nested too deeply"):
        decompile(define(f"def f(a):\n    if a:\n        b = a\n{body}    print(b, b, b)"))


def test_part_of_a_function_is_refused():
    generator = (x for x in ())
    with pytest.raises(DecompileError, match="only part of a function"):
        decompile(generator.gi_code)


@pytest.mark.parametrize("thing", [len, int, 3, None, compile("", "", "exec")])
def test_what_is_not_a_python_function_is_a_type_error(thing):
    with pytest.raises(TypeError, match="expected a Python function") as caught:
        get_ast(thing)
    assert isinstance(caught.value, KeepwarmError)
