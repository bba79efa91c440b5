"""Gives each argument its parameter's name, so that all spellings of a call share a key."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

from keepwarm._binding import forwarder, mark_defaults
from keepwarm._introspection import VARARGS, VARKEYWORDS, parameter_names

Arguments = dict[str, Any]


class _Omitted:
    """Stands for a default that is not known to be the one that the call gets."""


class Binder:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._knows_defaults = True
        target: Any = function
        # A wrapper that takes (*args, **kwargs) has the parameters of what it wraps.
        while type(target) is FunctionType and _takes_anything(target.__code__):
            if type(inner := getattr(target, "__wrapped__", None)) is not FunctionType:
                break
            self._knows_defaults &= _passes_on_unchanged(target.__code__)
            target = inner
        self.target = target
        self._is_wrapped = target is not function
        self._echo: Any = None
        self._signature: Any = None
        if type(target) is FunctionType:
            self._code = target.__code__
            self.parameters = parameter_names(self._code)
            self.takes_any_keyword = bool(self._code.co_flags & VARKEYWORDS)
        else:
            self._from_signature()

    def _from_signature(self) -> None:
        import inspect

        try:
            self._signature = inspect.signature(self.target)
        except (TypeError, ValueError):  # Many built-ins have none.
            self._signature = inspect.signature(lambda *args, **kwargs: None)
        parameters = self._signature.parameters
        self.parameters = tuple(parameters)
        self.takes_any_keyword = any(p.kind is p.VAR_KEYWORD for p in parameters.values())

    def bind(self, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        """Raises TypeError if the function would."""
        try:
            return self._bind(args, kwargs)
        except TypeError:
            if self._is_wrapped or self._signature:  # What really runs may take other arguments.
                return {"*": args, "**": kwargs}
            raise

    def _bind(self, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        if self._signature:
            return dict(self._signature.bind(*args, **kwargs).arguments)
        target = self.target
        if self._echo is None or self._code is not target.__code__:
            self._names = parameter_names(target.__code__)  # First: another thread may be binding.
            self._echo, self._code = forwarder(target), target.__code__
        echo = self._echo
        if self._knows_defaults:
            echo.__defaults__, echo.__kwdefaults__ = target.__defaults__, target.__kwdefaults__
        else:
            mark_defaults(echo, target, _Omitted)
        return dict(zip(self._names, echo(*args, **kwargs), strict=True))

    def extra_keywords(self) -> str | None:
        """The name of the `**` parameter."""
        return self.parameters[-1] if self.takes_any_keyword else None


def _takes_anything(code: CodeType) -> bool:
    # A generated wrapper keeps what it needs in the defaults of private keywords.
    names = [name for name in parameter_names(code) if not name.startswith("__")]
    return len(names) == 2 and code.co_flags & (VARARGS | VARKEYWORDS) == VARARGS | VARKEYWORDS


def _passes_on_unchanged(code: CodeType) -> bool:
    """Whether the only use of args and kwargs is in `f(*args, **kwargs)`."""
    import dis

    args, kwargs = parameter_names(code)[-2:]
    steps = [
        str(step.argval) if "LOAD_FAST" in step.opname else f"{step.opname} {step.arg}"
        for step in dis.get_instructions(code)
    ]
    text = " ".join(steps)
    calls = text.count(f"{args} BUILD_MAP 0 {kwargs} DICT_MERGE 1 CALL_FUNCTION_EX")
    uses = sum(args in step or kwargs in step for step, _ in pairwise(steps))
    return calls > 0 and uses == 2 * calls and not {args, kwargs} & set(code.co_cellvars)
