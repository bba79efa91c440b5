"""What `jit` gives."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, ParamSpec, TypeVar, overload

from keepwarm._binding import forwarder
from keepwarm._engine import Job, run
from keepwarm._fingerprint import BaseWalk, dotted_name
from keepwarm._fingerprint.rules import Constant
from keepwarm._native.annotations import LocalAnnotations, local_annotations
from keepwarm._native.dispatch import Dispatcher
from keepwarm._wrapper import FunctionLike, reduce_wrapper
from keepwarm.cython._annotations import declarations_of, enclosing_values
from keepwarm.cython._arguments import Signature, declared_signature, signature_of
from keepwarm.cython._job import Compiled, CythonJob, compiler
from keepwarm.cython._reach import JitDependencies, Options
from keepwarm.cython._types import Declared

P = ParamSpec("P")
R = TypeVar("R")


@overload
def jit(
    fn: Callable[P, R],
    /,
    *,
    boundscheck: bool = ...,
    wraparound: bool = ...,
    force: bool = ...,
    name: str | None = ...,
) -> Jitted[P, R]: ...
@overload
def jit(
    *, boundscheck: bool = ..., wraparound: bool = ..., force: bool = ..., name: str | None = ...
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(
    fn: Any = None,
    /,
    *,
    boundscheck: bool = True,
    wraparound: bool = True,
    force: bool = False,
    name: str | None = None,
) -> Any:
    """Compile a function with Cython when it is called, and keep the result.

    Args:
        boundscheck: Whether an index beyond an array raises IndexError.
        wraparound: Whether a negative index counts from the end of an array.
        force: Compile in each process, even if the code is stored.
        name: What the store, the log and the command line call the function.
    """
    if name is not None and not (isinstance(name, str) and name):
        raise TypeError(f"name= takes a string that is not empty, not {name!r}")
    if fn is None:
        return functools.partial(
            jit, boundscheck=boundscheck, wraparound=wraparound, force=force, name=name
        )
    if isinstance(fn, staticmethod | classmethod):
        inner = fn.__func__
        return type(fn)(
            jit(inner, boundscheck=boundscheck, wraparound=wraparound, force=force, name=name)
        )
    function = fn.__wrapped__ if isinstance(fn, Jitted) else fn
    if not isinstance(function, FunctionType):
        raise TypeError(f"jit() takes a Python function, not {fn!r}")
    options = Options(bool(boundscheck), bool(wraparound))
    return Jitted(function, options, bool(force), name, local_annotations(function))


class Jitted(FunctionLike[P, R], Dispatcher):
    """A function that runs as a Cython extension. `jit` makes one."""

    __wrapped__: Any

    def __init__(
        self,
        function: FunctionType,
        options: Options,
        force: bool,
        name: str | None,
        notes: LocalAnnotations,
    ) -> None:
        super().__init__()
        functools.update_wrapper(self, function)
        self._options = options
        self._force = force
        self._name = name
        self._code: CodeType = function.__code__
        self._notes = notes
        self._enclosing = enclosing_values(function, notes)
        self._declarations: dict[str, Declared] | None = None
        self._reached: tuple[JitDependencies, dict[Signature, Callable[..., Any]]] | None = None
        self._by_key: dict[str, Compiled] = {}

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The Cython for a call with these arguments. With none, the annotations decide."""
        from keepwarm.cython._translate import translate

        return translate(*self._request(args, kwargs)).text

    def annotate(self, /, *args: Any, **kwargs: Any) -> str:
        """Cython's HTML report on `source(...)`, in which yellow lines use Python objects."""
        from keepwarm.cython._translate import translate

        report: str = compiler().report_on(translate(*self._request(args, kwargs)))
        return report

    def _request(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[JitDependencies, Signature]:
        if args or kwargs:
            return JitDependencies(self), self._bind(args, kwargs)[1]
        return JitDependencies(self), declared_signature(self.__wrapped__, self._declared())

    def _declared(self) -> dict[str, Declared]:
        function = self.__wrapped__
        if function.__code__ is not self._code:  # As IPython's autoreload does.
            self._notes, self._declarations = local_annotations(function), None
            self._code = function.__code__
        if self._declarations is None:
            self._declarations = declarations_of(function, self._notes, self._enclosing)
        return self._declarations

    def _bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], Signature]:
        values = forwarder(self.__wrapped__)(*args, **kwargs)
        return values, signature_of(self.__wrapped__, self._declared(), values)

    def _resolve(self, /, *args: Any, **kwargs: Any) -> Any:
        """Make a call whose shape is new, or before which something was rebound."""
        values, signature = self._bind(args, kwargs)
        reached = self._reached
        if reached is None or not reached[0].renew():
            reached = self._reached = JitDependencies(self), {}
        reach, entries = reached
        if signature not in entries:
            entries[signature] = self._compiled(reach, signature).entry_for(reach)
        entry = entries[signature]
        is_in_order = not kwargs and len(args) == len(values) == self._code.co_argcount
        target = entry if is_in_order else forwarder(self.__wrapped__, entry)
        self._guard(reach.guards)
        self._remember(target, None, *args, **kwargs)
        return entry(*values)

    def _compiled(self, reach: JitDependencies, signature: Signature) -> Compiled:
        job = self._job(reach, signature)
        if (key := job.parts().key()) not in self._by_key:
            self._by_key[key] = run(job)
        return self._by_key[key]

    def _job(self, reach: JitDependencies, signature: Signature) -> CythonJob:
        return CythonJob(self._name or dotted_name(self.__wrapped__), reach, signature, self._force)

    def __keepwarm_rule__(self, walk: BaseWalk) -> object:
        name = walk.name(self, f"cython {dotted_name(self.__wrapped__)}")
        declared = repr(sorted(self._declared().items()))
        return Constant((name, self.__wrapped__, repr(self._options), declared))

    def __keepwarm_job__(self, /, *args: Any, **kwargs: Any) -> Job[Any]:
        return self._job(JitDependencies(self), self._bind(args, kwargs)[1])

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A worker gets only the globals that the bytecode names, so it is told what the types are.
        declared = self._declared()
        settings = self._options, self._force, self._name, self._notes
        return reduce_wrapper(self, (self.__wrapped__, settings, declared))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        function, settings, declared = state
        Jitted.__init__(self, function, *settings)
        self._declarations = declared

    def __repr__(self) -> str:
        return f"<cython function {dotted_name(self.__wrapped__)}>"
