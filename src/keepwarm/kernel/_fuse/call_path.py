"""The call path of a function whose arrays are all used whole, element by element."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from keepwarm._engine import Job
from keepwarm._fingerprint import Parts
from keepwarm._introspection import defaults_of
from keepwarm._native.host import digest_of_folder
from keepwarm.kernel._annotations import Declared
from keepwarm.kernel._arguments import (
    TypedArguments,
    bind,
    is_array,
    kind_of,
    on_device,
    parameters_of,
    refuse_subclass,
)
from keepwarm.kernel._errors import KernelError, Refusal
from keepwarm.kernel._fuse.columns import ColumnEntry, array_of, columns_in, is_column
from keepwarm.kernel._fuse.recipe import check_out
from keepwarm.kernel._reach import KernelDependencies, Options, Request
from keepwarm.kernel._specialised import Entry, Specialised, identity_of
from keepwarm.kernel._types import Array, Frozen, Kind, Random, Signature, Struct, Tuple, element_of

if TYPE_CHECKING:
    import ast


class _FusedDependencies(KernelDependencies):
    def declared(self, function: FunctionType) -> dict[str, Declared]:
        return {}  # NumPy takes no notice of annotations.

    def parts(self) -> Parts:
        parts = super().parts()
        parts.digests["fuse compiler"] = digest_of_folder(os.path.dirname(__file__))
        return parts


class _ForColumns(NamedTuple):
    target: str


class FusedCore(Specialised):
    """All of a fused function, or what staging.py has left of one."""

    _reach_type = _FusedDependencies

    def __init__(
        self, function: FunctionType, options: Options, tree: ast.FunctionDef | None = None
    ) -> None:
        """`tree` is for a function that was made from one."""
        super().__init__(function, options)
        self._tree = tree

    def _resolve(self, /, *args: Any, **kwargs: Any) -> Any:
        named = {name: value for name, value in kwargs.items() if name != "out"}
        call, out = self._bind(args, named), kwargs.get("out")
        check_out(out)
        if next(columns_in(call.values), None) is not None:
            return self._with_columns(call, out)
        reach, entry = self._entry(call, self._target(call, out))
        places = [k for k, (_, kind) in enumerate(call.signature) if isinstance(kind, Frozen)]
        if call.order is not None and len(places) == len(call.frozen) and not on_device([out]):
            given = [*[""] * len(args), *kwargs]
            others = [k for k, name in enumerate(given) if name != "out"]
            order = *(others[k] for k in call.order), given.index("out") if "out" in kwargs else -1
            self._guard(reach.guards)
            target = self._checking(entry, call, places) if places else entry
            self._remember(target, order, *args, **kwargs)
        return entry(*call.values, out)

    def _with_columns(self, call: TypedArguments, out: Any) -> Any:
        """The dispatcher cannot tell columns of different dtypes apart, so it is left out."""
        if on_device([*call.values, out]):
            raise KernelError(
                "this call has both a pandas column and an array on a device\nPass x.to_numpy()."
            )
        code = self.__wrapped__.__code__

        def plain(*values: Any) -> Any:
            given = defaults_of(self.__wrapped__)
            given |= {name: value for (name, _), value in zip(call.signature, values, strict=True)}
            names = parameters_of(self.__wrapped__)
            named, end = names[code.co_argcount :], code.co_kwonlyargcount
            args = [given[name] for name in names[: code.co_argcount]]
            args += given.get(named[end], ()) if named[end:] else ()
            return self.__wrapped__(*args, **{name: given[name] for name in named[:end]})

        entry = self._entry(call, _ForColumns(self._target(call, out)))[1]
        return entry(plain, call.values, out)

    def _checking(self, entry: Entry, call: TypedArguments, places: list[int]) -> Entry:
        """The dispatcher goes by types, and what is compiled in must be the very same."""
        names, frozen = [name for name, _ in call.signature], call.frozen
        expected = list(zip(places, frozen, strict=True))

        def checked(*values: Any) -> Any:
            for place, constant in expected:
                given = values[place]
                if given is not constant and identity_of(given) != identity_of(constant):
                    return self._with_other_constants(names, values)
            return entry(*values)

        return checked

    def _with_other_constants(self, names: list[str], values: Sequence[Any]) -> Any:
        *given, out = values
        frozen: list[Any] = []
        signature = tuple((n, self._kind_of(v, frozen)) for n, v in zip(names, given, strict=True))
        call = TypedArguments(signature, given, frozen, None)
        return self._entry(call, self._target(call, out))[1](*values)

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> TypedArguments:
        return bind(self.__wrapped__, args, kwargs, self._kind_of)

    def _kind_of(self, value: Any, frozen: list[Any]) -> Kind:
        """Of an array, only the dtype counts. A flag is compiled in, since it may decide one."""
        if is_column(value):
            value = array_of(value)
        if isinstance(value, np.ndarray):
            refuse_subclass(value)
        if is_array(value):
            dtype = value.dtype
            element = element_of(dtype if dtype.isnative else dtype.newbyteorder())
            if isinstance(element, Struct):
                raise Refusal("a structured array has no arithmetic", "Take its fields: x['a'].")
            return Array(element, 1, "any")
        if isinstance(value, tuple):
            members = tuple(self._kind_of(member, frozen) for member in value)
            return Tuple(members, getattr(value, "_fields", ()))
        if isinstance(value, bool | type) or (self._tree and isinstance(value, list | dict)):
            frozen.append(value)
            return Frozen(len(frozen) - 1)
        kind = kind_of(value, frozen, "c")
        if isinstance(kind, Random):
            raise Refusal("a fused function draws no random numbers", "Pass an array of them.")
        return kind

    def _target(self, call: TypedArguments, out: Any) -> str:
        is_on_device = on_device([*call.values, out])
        if is_on_device and self._options.target == "c":
            raise KernelError(
                'an array is on an OpenCL device, and the target is "c"\n'
                "Leave target= out, or pass x.get()."
            )
        return self._options.target or ("opencl" if is_on_device else "c")

    def _load(
        self, reach: KernelDependencies, signature: Signature, target: str | _ForColumns
    ) -> Any:
        request = Request(reach, signature)
        if isinstance(target, str):
            return self._entry_on(target, request)
        runtime, held = _runtime(target.target), [each.array for each in reach.arrays]
        entry = self._entry_on(target.target, request)
        return ColumnEntry(entry, runtime.recipe_for(request, self._obtain), held)

    def _entry_on(self, target: str, request: Request) -> Any:
        if target == "c":
            return _runtime(target).entry_for(request, self._obtain)
        return _runtime(target).entry_for(request, self._obtain, _converter())

    def __keepwarm_job__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Job[Any]:
        call = self._bind(args, kwargs)
        request = Request(_FusedDependencies(self, call.frozen), call.signature)
        job: Job[Any] = _runtime(self._target(call, out)).job_for(request, [*call.values, out])
        return job


def _runtime(target: str) -> Any:
    if target == "c":
        from keepwarm.kernel._fuse import on_c

        return on_c
    from keepwarm.kernel._fuse import on_opencl

    return on_opencl


@functools.cache
def _converter() -> FusedCore:
    def convert(array: Any, dtype: Any) -> Any:
        return array.astype(dtype)

    return FusedCore(convert, Options("opencl", True, {}))  # type: ignore[arg-type]
