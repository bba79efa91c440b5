"""Numba's route: a compile result that is stored, and loaded into Numba itself."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

from numba.core import compiler, serialize, types
from numba.core.environment import lookup_environment
from numba.core.registry import cpu_target

from keepwarm._engine import Payload
from keepwarm._errors import UncacheableError
from keepwarm.numba import _callees, _entry
from keepwarm.numba._entry import BITCODE, RESULT, Header
from keepwarm.numba._environment import scipy_condition
from keepwarm.numba._flags import Flags
from keepwarm.numba._history import Callee
from keepwarm.numba._internals import library, unwatched
from keepwarm.numba._internals.types import kinds_of, signature_key
from keepwarm.numba._job import FunctionJob
from keepwarm.numba._kinds import Kind, Omitted


class CompileJob(FunctionJob[Any]):
    def __init__(
        self,
        function: FunctionType,
        options: dict[str, Any],
        signature: Any,
        inherited: Flags,
        compile: Callable[[CompileJob], Any],
    ) -> None:
        super().__init__(function, options, signature_key(signature), inherited)
        self._compile = compile
        self.is_stored = False
        self.was_built = False
        self.flaw: UncacheableError | None = None
        """Why the code cannot be stored."""
        self.callees: tuple[Callee, ...] = ()
        """Those of the build."""
        self.stored_callees: Sequence[_callees.StoredCallee] = ()

    def build(self) -> Any:
        self.was_built = True
        return self._compile(self)

    def dump(self, value: Any) -> Payload:
        try:
            return self._dump(value)
        except UncacheableError as cause:
            self.flaw = cause
            raise

    def _dump(self, value: Any) -> Payload:
        if self.flaw:
            raise self.flaw
        if value.objectmode or not all(each.can_cache for each in value.lifted):
            raise UncacheableError("it is compiled in object mode")
        objects, descriptor = self.walk.objects, _light(value.fndesc)
        header, code, bitcode = library.dump(value, value.library, objects)
        if value.library.get_pointer_to_function(descriptor.llvm_cpython_wrapper_name):
            header = header._replace(
                wrapper=descriptor.llvm_cpython_wrapper_name, environment=descriptor.env_name
            )
        if isinstance(self.signature, str):
            kinds = _entry.dumps(kinds_of(value.signature.args), objects, serialize.NumbaPickler)
            header = header._replace(parameters=b"" if b"numba" in kinds else kinds)
        header = header._replace(
            callees=_callees.dump(self.callees, objects, serialize.NumbaPickler)
        )
        generator = None
        if isinstance(returned := value.signature.return_type, types.Generator):
            generator = _light(value.target_context.get_generator_desc(returned))
        result = descriptor, generator, value.signature, value.reload_init
        segments = [
            header.encode(),
            code,
            bitcode,
            _entry.dumps(result, objects, serialize.NumbaPickler),
        ]
        self.is_stored = True
        unique = unwatched.with_unique_symbols(segments, header.defined)
        return self.payload(unique, scipy_condition(header.symbols, code))

    def load(self, segments: list[memoryview]) -> Any:
        result = load_result(segments, self.walk.objects, self.signature[1:])
        self.is_stored = True
        self.stored_callees = Header.decode(segments).callees
        return result

    def matches(self, segments: list[memoryview], value: Any) -> bool:
        return library.same_code(bytes(segments[BITCODE]), value.library)


def _light(descriptor: Any) -> Any:
    light = copy.copy(descriptor)
    light.typemap = light.calltypes = light.global_dict = None
    return light


def load_result(
    segments: list[memoryview], objects: Mapping[str, Any], kinds: Sequence[Kind]
) -> Any:
    header, context = Header.decode(segments), cpu_target.target_context
    descriptor, generator, signature, reload_init = _entry.loads(segments[RESULT], objects)
    # Numba tells some defaults apart by identity, which a pickled copy does not share.
    defaults = {at: kind.default for at, kind in enumerate(kinds) if isinstance(kind, Omitted)}
    arguments = [
        types.Omitted(defaults[at]) if at in defaults else ty
        for at, ty in enumerate(signature.args)
    ]
    signature = signature.replace(args=tuple(arguments))
    for initialize in reload_init or ():
        initialize()
    code = library.load(header, segments, objects)
    getattr(code, "_reload_init", set()).update(reload_init or ())
    environment = lookup_environment(descriptor.env_name)
    entry_point = context.get_executable(code, descriptor, environment) if header.wrapper else None
    if generator:
        context.insert_generator(signature.return_type, generator, [code])
    return compiler.compile_result(
        typing_context=context.typing_context,
        target_context=context,
        entry_point=entry_point,
        type_annotation="",  # Inspection compiles again.
        signature=signature,
        objectmode=False,
        lifted=(),
        fndesc=descriptor,
        library=code,
        environment=environment,
        reload_init=reload_init,
    )
