"""All that a kernel reads from outside: its part of the key, and the guards that keep it true."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import BaseWalk, Parts, Rule, Walk, dotted_name
from keepwarm._fingerprint.packages import Package, package_of
from keepwarm._fingerprint.rules import Constant
from keepwarm._native.host import digest_of_folder
from keepwarm.kernel._annotations import Declared, declarations_of
from keepwarm.kernel._arguments import kind_of_array
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._types import Array, Signature


class Options(NamedTuple):
    target: str
    boundscheck: bool
    types: Mapping[str, Declared]
    is_exact: bool = False
    """For `fuse`."""


class HeldArray(NamedTuple):
    """An array in a global or a cell. Each call passes it along, so its elements may change."""

    name: str
    kind: Array
    array: np.ndarray[Any, Any]


def is_kernel(live: object) -> bool:
    return isinstance(getattr(live, "_options", None), Options)


def function_of(live: Any) -> tuple[FunctionType, dict[str, Declared]]:
    """The code of a function or a kernel, and what `types=` says of it."""
    return (live.__wrapped__, dict(live._options.types)) if is_kernel(live) else (live, {})


class _Walk(Walk):
    reads_installed_data = travels = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.arrays: dict[int, HeldArray] = (
            self.parent.arrays if isinstance(self.parent, _Walk) else {}
        )

    def follows(self, package: Package) -> bool:
        return package.name != "numpy"

    def rule_for(self, kind: type) -> Rule:
        return _hold_array if issubclass(kind, np.ndarray) else super().rule_for(kind)


def _hold_array(array: Any, walk: BaseWalk) -> object:
    assert isinstance(walk, _Walk)
    try:
        kind = kind_of_array(array)
    except Refusal:
        return Constant(("an array that no kernel can read",))
    if id(array) not in walk.arrays:
        walk.arrays[id(array)] = HeldArray(walk.place.rpartition(".")[2].split()[-1], kind, array)
        layout = array.dtype, array.ndim, array.flags.num
        walk.guards.contents.append(lambda: (array.dtype, array.ndim, array.flags.num) == layout)
    return Constant((repr(kind), list(walk.arrays).index(id(array))))


class KernelDependencies:
    def __init__(self, kernel: Any, frozen: Sequence[Any]) -> None:
        self.kernel = kernel
        self.frozen = list(frozen)
        self.fault: UncacheableError | None = None
        """Why there is no key, if there is none. The guards hold all the same."""
        self._declared: dict[FunctionType, dict[str, Declared]] = {}
        try:
            self._walk = self._explore(tolerant=False)
        except UncacheableError as fault:
            self.fault, self._walk = fault, self._explore(tolerant=True)
        self.guards = self._walk.guards
        self.arrays = list(self._walk.arrays.values())
        self.classes = {n: each for n, each in self._walk.objects.items() if isinstance(each, type)}

    def _explore(self, tolerant: bool) -> _Walk:
        walk = _Walk.of(self.kernel.__wrapped__)
        assert isinstance(walk, _Walk)
        walk.tolerant = tolerant
        walk.add("function", self.kernel)
        if self.frozen:
            walk.add("constant arguments", tuple(self.frozen))
        for name, node in list(walk.objects.items()):
            is_followed = isinstance(node, FunctionType) and not walk.opaque_package(
                node.__globals__
            )
            if is_followed and (declared := self.declared(node)):
                walk.bind(f"annotations of {name}", repr(declared))
        walk.bind(
            "kernel compiler", (digest_of_folder(os.path.dirname(__file__), but="_fuse"), __debug__)
        )
        if numpy := package_of(vars(np)):
            walk.depend_on(numpy)
        return walk

    def declared(self, function: FunctionType) -> dict[str, Declared]:
        if function not in self._declared:
            self._declared[function] = declarations_of(function)
        return self._declared[function]

    def is_explicit(self) -> bool:
        """Whether it mentions a function that only a launched OpenCL kernel can call."""
        modules = (getattr(node, "__module__", None) for node in self._walk.objects.values())
        return "keepwarm.kernel.opencl" in modules

    def name_of(self, node: object) -> str | None:
        return self._walk.name_of(node)

    def parts(self) -> Parts:
        if self.fault:
            raise self.fault
        return self._walk.parts.copy()


class Request(NamedTuple):
    """One thing to compile."""

    reach: KernelDependencies
    signature: Signature
    is_launched: bool = False

    @property
    def options(self) -> Options:
        options: Options = self.reach.kernel._options
        return options

    @property
    def name(self) -> str:
        return dotted_name(self.reach.kernel.__wrapped__)

    def parts(self, machine: Walk) -> Parts:
        """`machine` holds what the target adds."""
        spelled = ", ".join(str(kind) for _, kind in self.signature)
        machine.add("signature", repr((self.signature, self.is_launched)), note=f"({spelled})")
        parts = self.reach.parts()
        parts.update(machine.parts)
        return parts
