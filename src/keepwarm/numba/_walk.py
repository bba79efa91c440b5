"""The walk as Numba's compiler would make it."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import Rule, Walk
from keepwarm._fingerprint.modules import is_plain_data
from keepwarm._fingerprint.packages import Package
from keepwarm._fingerprint.rules import Constant
from keepwarm._fingerprint.rules.numba_registries import (
    NATIVE,
    follow_registrations,
    installed_plugins,
)
from keepwarm._introspection import home_namespace
from keepwarm._observe.context import unobserved
from keepwarm.numba._entry import JITCLASS_INSTANCE, UFUNC
from keepwarm.numba._environment import add_environment

# Numba copies smaller contiguous arrays into the code, and points at all others.
LARGEST_COPIED_ARRAY = 10**6

_COMPILED_IN = (BaseException, enum.Enum, tuple)


class NumbaWalk(Walk):
    """Follows installed packages too: their globals are frozen into the code like any others."""

    reads_installed_data = travels = True
    _is_in_extensions = False

    @classmethod
    @unobserved  # It lists the environment, and may run inside the compilation of a caller.
    def around(
        cls,
        function: object,
        options: dict[str, Any],
        signature: object = None,
        caller: NumbaWalk | None = None,
    ) -> NumbaWalk:
        """For a callee whose signature is not known, the types are those of its `caller`."""
        walk = cls()
        walk.extensions["jitclasses"] = walk._add_jitclasses
        follow_registrations(walk, knows_type=(caller or walk)._may_meet)
        walk.bind("function", function)
        walk.bind("signature", signature)
        for name, value in options.items():
            walk.bind(f"option {name}", value)
        walk.finish()
        add_environment(walk)
        if options.get("debug") or any("DEBUGINFO" in part for part in walk.parts.digests):
            codes = [f.__code__ for f in walk.objects.values() if isinstance(f, FunctionType)]
            lines = [(code.co_filename, code.co_firstlineno, code.co_linetable) for code in codes]
            walk.bind("line numbers", lines)
        walk.finish()
        return walk

    @functools.cached_property
    def _first_at(self) -> dict[int | None, str]:
        """Two objects at one address share one variable in the code."""
        return {}

    @functools.cached_property
    def _plugins(self) -> frozenset[Package]:
        return frozenset(installed_plugins())

    @functools.cached_property
    def _compiled(self) -> set[int]:
        """The ids of the functions behind dispatchers."""
        return set()

    @functools.cached_property
    def _followed(self) -> set[Package]:
        return set()

    @functools.cached_property
    def _new_jitclasses(self) -> list[Any]:
        return []

    def follows(self, package: Package) -> bool:
        self._followed.add(package)
        return package.name not in NATIVE

    def runs_compiled(self, holder: object, function: object, code: Callable[[], object]) -> None:
        self._compiled.add(id(function))

    def _visit(self, name: str, obj: Any) -> None:
        if not (package := self._package_standing_for(obj)):
            super()._visit(name, obj)
            return
        self.depend_on(package)
        members = vars(obj).items()
        data = {key: value for key, value in members if key[:2] != "__" and is_plain_data(value)}
        self.bind(f"data of {name}", data)

    def _package_standing_for(self, obj: Any) -> Package | None:
        """Installed classes, and a plugin's Python, are not compiled and may lead very far."""
        if not isinstance(obj, type | FunctionType) or id(obj) in self._compiled:
            return None
        namespace = home_namespace(obj)
        package = self.package_of(namespace) if namespace.get(obj.__qualname__) is obj else None
        if package is None or package.name in NATIVE:
            return None
        if isinstance(obj, type):
            return None if issubclass(obj, _COMPILED_IN) else package
        return package if package in self._plugins else None

    def _may_meet(self, kind: type, package: Package | None) -> bool:
        """Whether the compiler may come upon this class. A package makes its types out of sight."""
        if package is None or self.name_of(kind):
            return self.name_of(kind) is not None
        return package in self._followed or f"package {package.name}" in self.parts.digests

    def token(self, value: object, place: str) -> bytes:
        try:
            return super().token(value, place)
        except UncacheableError:
            # An installed extension may read its package's registries, locks and the like.
            package = self._package_of_extension() if place.startswith("global ") else None
            if package is None:
                raise
            self.depend_on(package)
            return super().token(package.name, place)

    def _package_of_extension(self) -> Package | None:
        """For a function that is being visited, and that only a registration leads to."""
        function = self.objects.get(self._visiting)
        if self._is_in_extensions and isinstance(function, FunctionType):
            return self.package_of(function.__globals__)
        return None

    def bind(self, name: str, value: object) -> str:
        self._is_in_extensions |= name.startswith("registration ")
        return super().bind(name, value)

    def rule_for(self, kind: type) -> Rule:
        bases = {f"{base.__module__}.{base.__name__}" for base in kind.__mro__}
        if "numba.core.types.misc.ClassType" in bases:
            return lambda ty, walk: Constant((self._jitclass(ty),))
        if "numba.core.types.misc.ClassInstanceType" in bases:
            return lambda ty, walk: Constant((kind, self._jitclass(ty.class_type)))
        if "_ctypes.CFuncPtr" in bases:
            return lambda f, walk: self._c_function(f, *map(_c_type, (f.restype, f.argtypes)))
        rule = super().rule_for(kind)
        if "_cffi_backend._CDataBase" in bases:
            return lambda data, walk: self._cffi_data(data) or rule(data, walk)
        if "numba.np.ufunc.ufunc_base.UfuncBase" in bases:
            return lambda f, walk: Constant((rule(f, walk), self.name(f, UFUNC + f.__name__)))
        if "numba.core.types.abstract.Type" in bases and not kind.__module__.startswith("numba."):
            return lambda ty, walk: Constant((rule(ty, walk), *self._name_objects_in(ty)))
        if "numpy.ndarray" in bases:
            return lambda array, walk: self._array(array, rule(array, walk))
        return rule

    def _name_objects_in(self, numba_type: Any) -> list[str]:
        """An extension's type may hold the very object that its code hands back to Python."""
        held = (value for _, value in sorted(vars(numba_type).items()))
        return [self.name(each, "object in a type") for each in held if _is_instance(each)]

    def _array(self, array: Any, content: object) -> object:
        # Strides are compiled in, and an address has to be found again at load.
        if array.nbytes <= LARGEST_COPIED_ARRAY and array.flags.forc:
            return content, array.strides
        name = self.name(array, "array")
        return content, array.strides, name, self._first_at.setdefault(array.ctypes.data, name)

    def _c_function(self, function: Any, *signature: object) -> object:
        """The code holds only its address, which is taken from the live object at each load."""
        from keepwarm.numba._internals.pointers import function_address

        name = self.name(function, "C function")
        first = self._first_at.setdefault(function_address(function), name)
        return Constant((name, first, getattr(function, "_flags_", None), *signature))

    def _cffi_data(self, data: Any) -> object:
        from numba.core.typing import cffi_utils

        if not cffi_utils.is_cffi_func(data):
            return None
        return self._c_function(data, cffi_utils.make_function_type(data, True).sig)

    def _jitclass(self, class_type: Any) -> str:
        """Its name. What it holds is added later, as that may lead back to it."""
        if not self.name_of(class_type):
            self._new_jitclasses.append(class_type)
            self.name(class_type.instance_type, JITCLASS_INSTANCE + class_type.class_name)
        return self.name(class_type, f"jitclass {class_type.class_name}")

    def _add_jitclasses(self) -> None:
        while self._new_jitclasses:
            ty = self._new_jitclasses.pop(0)
            members = ty.jit_methods, ty.jit_props, ty.jit_static_methods
            self.bind(str(self.name_of(ty)), (type(ty), list(ty.struct.items()), members))


def _is_instance(value: object) -> bool:
    """Whether it is a plain object, which the walk hashes and would not name."""
    modules = {base.__module__.partition(".")[0] for base in type(value).__mro__[:-1]}
    return bool(modules) and modules.isdisjoint(NATIVE)


def _c_type(kind: Any) -> object:
    """A ctypes type, or several, as plain data."""
    if isinstance(kind, list | tuple):
        return tuple(map(_c_type, kind))
    if isinstance(kind, type) and hasattr(kind, "_type_"):
        return kind.__name__, _c_type(kind._type_)
    return kind
