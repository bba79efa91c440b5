"""Whether two code objects are the same program, byte for byte. Works on any CPython."""

from types import CodeType

from keepwarm._introspection import (
    ASYNC_GENERATOR,
    COROUTINE,
    GENERATOR,
    VARARGS,
    VARKEYWORDS,
    parameter_names,
)

# The other flags tell where the code was compiled, not what it does.
_MEANINGFUL_FLAGS = VARARGS | VARKEYWORDS | GENERATOR | COROUTINE | ASYNC_GENERATOR


def identical(a: CodeType, b: CodeType) -> bool:
    return (
        a.co_code == b.co_code
        and a.co_names == b.co_names
        and a.co_varnames == b.co_varnames
        and a.co_cellvars == b.co_cellvars
        and a.co_exceptiontable == b.co_exceptiontable
        and interface(a) == interface(b)
        and same_constant(a.co_consts, b.co_consts)
    )


def interface(code: CodeType) -> tuple[object, ...]:
    """How a code object is called and what it closes over."""
    flags = code.co_flags & _MEANINGFUL_FLAGS
    return flags, code.co_posonlyargcount, code.co_argcount, parameter_names(code), code.co_freevars


def same_constant(a: object, b: object) -> bool:
    """Equality that tells 1 from 1.0 from True, and 0.0 from -0.0."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, CodeType) and isinstance(b, CodeType):
        return a.co_name == b.co_name and identical(a, b)
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(same_constant, a, b))
    if isinstance(a, frozenset) and isinstance(b, frozenset):
        return sorted(map(repr, a)) == sorted(map(repr, b))
    return a == b if isinstance(a, str | bytes | int) else repr(a) == repr(b)
