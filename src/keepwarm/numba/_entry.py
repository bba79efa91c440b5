"""How compiled code is stored: a header, object code, LLVM bitcode, and what Numba adds.

The first two are enough to run the code, and reading them does not import Numba.
"""

import io
import marshal
import pickle
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from keepwarm._fingerprint.parts import PLAIN_MARSHAL
from keepwarm._native.image import Layout

HEADER, OBJECT_CODE, BITCODE, RESULT = range(4)
CYCLE_PREFIX = ".numba.unresolved$"
UFUNC, JITCLASS_INSTANCE = "ufunc ", "jitclass instance "
"""These start names in `Walk.objects`."""


class Header(NamedTuple):
    """What the code needs from its process. Live objects go by their names in the walk."""

    name: str
    symbols: list[str]
    """All that the code does not define."""
    defined: list[str]
    recipes: dict[str, tuple[str, str]] | None
    """For each symbol, the table and key that give it without Numba. None if one has none."""
    environments: dict[str, bytes]
    """The pickled constants of each function's environment, by its symbol."""
    addresses: dict[str, tuple[str, str]]
    """What each variable points at: see `loader.address_of`."""
    classes: dict[str, str]
    """Classes that Numba pickled by value into the code, by the id that it tracks them under."""
    constants: dict[bytes, bytes]
    """Those pickles again with the classes by name, by the SHA-1 that the code passes."""
    wrapper: str = ""
    """The symbol of the function that Python calls, if there is one."""
    environment: str = ""
    parameters: bytes = b""
    """The pickled kinds of a declared signature's parameters, if they all have plain ones."""
    blocks: tuple[tuple[bytes, bytes], ...] = ()
    """The blocks in object mode, pickled as `constants` are."""
    callees: tuple[tuple[str, bytes, dict[str, object]], ...] = ()
    """See `_callees`."""
    layout: Layout | None = None
    """How to load the object code without LLVM, if that can be done."""

    def encode(self) -> bytes:
        return marshal.dumps(tuple(self), PLAIN_MARSHAL)

    @classmethod
    def decode(cls, segments: list[memoryview]) -> Self:
        return cls(*marshal.loads(segments[HEADER]))


def dumps(value: object, objects: Mapping[str, object], base: type = pickle.Pickler) -> bytes:
    """Pickle a value, with whatever the walk has named by that name."""
    names = {id(obj): name for name, obj in objects.items()}

    class Pickler(base):  # type: ignore[misc]
        def persistent_id(self, obj: object) -> tuple[str, bool] | None:
            wrapper = (
                vars(obj).get("_keepwarm_wrapper")
                if type(obj).__name__ == "CPUDispatcher"
                else None
            )
            name = names.get(id(wrapper or obj))
            return (name, wrapper is not None) if name else None

    stream = io.BytesIO()
    Pickler(stream, protocol=5).dump(value)
    return stream.getvalue()


class _Unpickler(pickle.Unpickler):
    objects: Mapping[str, Any]

    def persistent_load(self, reference: tuple[str, bool]) -> object:
        name, unwrapped = reference
        return self.objects[name]._dispatcher() if unwrapped else self.objects[name]


def loads(data: bytes | memoryview, objects: Mapping[str, Any]) -> Any:
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.objects = objects
    return unpickler.load()
