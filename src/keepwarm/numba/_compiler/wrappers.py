"""Caches the loops that Numba compiles around the kernel of a ufunc or a gufunc."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba.core.caching import NullCache
from numba.np.ufunc import ufuncbuilder, wrappers

from keepwarm._engine import Job, Payload, run
from keepwarm._fingerprint import Parts, digest_of_text
from keepwarm._native.processor import lower_levels
from keepwarm.numba._compiler.result import CompileJob
from keepwarm.numba._entry import BITCODE, Header
from keepwarm.numba._environment import with_processor
from keepwarm.numba._internals import hooks, library, unwatched


def declare_hooks() -> None:
    hooks.replace(ufuncbuilder, "build_ufunc_wrapper", _ufunc_loop)
    hooks.replace(wrappers._GufuncWrapper, "build", _gufunc_loop)


def follow(result: Any, job: CompileJob) -> None:
    """Note that the loops around this result are keepwarm's to cache."""
    result.library._keepwarm_objects = job.walk.objects if job.is_stored else None


class _LoopJob(Job[Any]):
    backend = "numba"

    def __init__(self, result: Any, layout: object, compile: Callable[[], Any]) -> None:
        self.name = f"{result.fndesc.modname}.{result.fndesc.qualname} (loop)"
        self._result = result
        self._layout = layout
        self._compile = compile

    def parts(self) -> Parts:
        parts = Parts()
        # The symbol has a random number in it, so it stands for one compilation.
        parts.digests["kernel"] = digest_of_text(self._result.fndesc.mangled_name)
        parts.digests["layout"] = digest_of_text(repr(self._layout))
        return with_processor(parts)

    def substitutes(self) -> list[dict[str, bytes]]:
        return lower_levels()

    def build(self) -> Any:
        # Loading the kernel did not bring in what the code generator needs.
        self._result.target_context.refresh()
        return self._compile()

    def dump(self, value: Any) -> Payload:
        header, code, bitcode = library.dump(
            self._result, value.library, self._result.library._keepwarm_objects
        )
        segments = [header._replace(wrapper=value.name).encode(), code, bitcode]
        return Payload(unwatched.with_unique_symbols(segments, header.defined))

    def load(self, segments: list[memoryview]) -> Any:
        header = Header.decode(segments)
        code = library.load(header, segments, self._result.library._keepwarm_objects)
        return wrappers._wrapper_info(code, self._result.environment, header.wrapper)

    def matches(self, segments: list[memoryview], value: Any) -> bool:
        return library.same_code(bytes(segments[BITCODE]), value.library)


def _loop(result: Any, layout: object, compile: Callable[[], Any]) -> Any:
    if getattr(result.library, "_keepwarm_objects", None) is None:
        return compile()
    return run(_LoopJob(result, layout, compile))


def _ufunc_loop(
    original: Any, library: Any, context: Any, name: str, signature: Any, objmode: bool, cres: Any
) -> Any:
    def compile() -> Any:
        loop = original(library, context, name, signature, objmode, cres)
        loop.library.enable_object_caching()
        return loop

    return _loop(cres, signature, compile)


def _gufunc_loop(original: Any, builder: Any) -> Any:
    if hasattr(builder.cres.library, "_keepwarm_objects"):
        builder.cache = NullCache()  # It would give the loop around another compilation.
    layout = builder.sin, builder.sout
    return _loop(builder.cres, layout, lambda: original(builder))
