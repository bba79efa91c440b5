"""What `jit` and `fuse` share: a function that is compiled for each list of argument types."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from types import FunctionType, MethodType
from typing import Any

from keepwarm._engine import Job, run
from keepwarm._fingerprint import BaseWalk, dotted_name
from keepwarm._fingerprint.rules import Constant
from keepwarm._native.dispatch import Dispatcher
from keepwarm.kernel._arguments import TypedArguments
from keepwarm.kernel._reach import KernelDependencies, Options, Request
from keepwarm.kernel._types import Signature

Entry = Callable[..., Any]

# Each keeps its constant arguments alive.
_MOST_REACHES = 64


class Specialised(Dispatcher):
    __wrapped__: Any
    _reach_type = KernelDependencies

    def __init__(self, function: FunctionType, options: Options) -> None:
        super().__init__()
        functools.update_wrapper(self, function)
        self._options = options
        self._reaches: dict[object, tuple[KernelDependencies, dict[object, Entry]]] = {}
        self._by_key: dict[object, Any] = {}

    def _load(self, reach: KernelDependencies, signature: Signature, variant: Any, /) -> Any:
        raise NotImplementedError

    def _entry(self, call: TypedArguments, variant: Hashable) -> tuple[KernelDependencies, Entry]:
        """`variant` is whatever else decides the code, and is passed on to `_load`."""
        identity = tuple(map(identity_of, call.frozen))
        known = self._reaches.get(identity)
        if known is None or not known[0].guards.hold():
            if len(self._reaches) >= _MOST_REACHES:
                self._reaches.clear()
            known = self._reaches[identity] = self._reach_type(self, call.frozen), {}
        reach, entries = known
        if (call.signature, variant) not in entries:
            entries[call.signature, variant] = self._load(reach, call.signature, variant)
        return reach, entries[call.signature, variant]

    def _obtain(self, job: Job[Any], request: Request, place: object = None) -> Any:
        """Run the job, unless this kernel has had its result before, as after undoing an edit."""
        if request.reach.fault:
            return run(job)
        key = job.parts().key(), place
        if key not in self._by_key:
            self._by_key[key] = run(job)
        return self._by_key[key]

    def __keepwarm_rule__(self, walk: BaseWalk) -> object:
        name = walk.name(self, f"{type(self).__name__.lower()} {dotted_name(self.__wrapped__)}")
        return Constant((name, self.__wrapped__, repr(self._options)))


def identity_of(constant: object) -> Hashable:
    """A text, or a method of one object, is the same however often it is made."""
    if type(constant) is MethodType:
        return id(constant.__func__), id(constant.__self__)
    return constant if type(constant) is str else id(constant)
