"""Arrays. Each stays the NumPy object that it is, with a memoryview beside it for its elements."""

from __future__ import annotations

from collections.abc import Sequence

from keepwarm.cython._reach import Options
from keepwarm.cython._translate.values import SIZES, UNKNOWN, IndexProver, Value, as_int, cast
from keepwarm.cython._types import (
    FLOAT64,
    INT,
    MAX_RANK,
    NUMPY_BOOL,
    NUMPY_SCALARS,
    Array,
    Scalar,
)

_DTYPES = {"float": "float64", "int": "int64", "bool": "bool", "complex": "complex128"}
_MAKERS = ("numpy.empty", "numpy.zeros", "numpy.ones")


def is_index(value: Value) -> bool:
    """A bool is none: NumPy takes it for a mask."""
    kind = (value.quick or value).kind
    return kind is not None and kind.family in "iu"


def reaches_element(array: Value, indices: Sequence[Value]) -> bool:
    if array.view is None or array.array is None:
        return False
    return len(indices) == array.array.rank and all(map(is_index, indices))


def slot(
    array: Value, indices: Sequence[Value], options: Options, bounds: IndexProver | None
) -> str:
    """The element, as something to read or to assign to."""
    axes = []
    for axis, value in enumerate(indices):
        index, size = as_int(value.quick or value), f"{array.view}.shape[{axis}]"
        wraps = index.span[0] < 0 and (options.wraparound or index.constant is not UNKNOWN)
        if (wraps or options.boundscheck) and bounds and bounds.covers(array, axis, value):
            axes.append(index.wrapped or index.text)
        elif options.boundscheck:
            axes.append(f"kw_index({index.text}, {size}, {axis}, {wraps})")
        else:
            text = index.wrapped or index.text
            axes.append(f"kw_wrap({text}, {size})" if wraps else text)
    return f"{array.view}[{', '.join(axes)}]"


def element(array: Value, text: str) -> Value:
    assert array.array
    kind = array.array.element
    if kind == NUMPY_BOOL:
        return Value(f"({text} != 0)", kind)
    return Value(text if array.array.is_writable else cast(kind.c, text), kind)


def attribute(array: Value, name: str) -> Value | None:
    if array.array is None or array.view is None:
        return None
    rank = array.array.rank
    shape = [
        Value(cast("long long", f"{array.view}.shape[{n}]"), INT, span=SIZES) for n in range(rank)
    ]
    if name == "shape":
        return Value(f"{array.text}.shape", members=tuple(shape))
    if name == "size":
        return Value(f"({' * '.join(each.text for each in shape)})", INT, span=SIZES)
    return Value(str(rank), INT) if name == "ndim" else None


def part_of(array: Array, indices: Sequence[Value | None]) -> Array | None:
    """What indexing gives, where None stands for a slice."""
    given = [each for each in indices if each]
    if len(indices) > array.rank or len(given) == array.rank or not all(map(is_index, given)):
        return None
    is_row = array.order == "C" and len(given) == len(indices)
    return array._replace(rank=array.rank - len(given), order="C" if is_row else "any")


def dtype_named(name: str) -> Scalar | None:
    """For "float" and "numpy.float32"."""
    return NUMPY_SCALARS.get(_DTYPES.get(name, name.removeprefix("numpy.")))


def made_by(function: str, first: Value, dtype: Scalar | None) -> Array | None:
    """What `np.zeros(first, dtype)` and its kin give. `dtype` is None if it is left out."""
    if function.removesuffix("_like") in _MAKERS and function.endswith("_like"):
        like = first.array
        return like and _shaped_like(like, dtype or like.element)
    if function not in _MAKERS:
        return None
    rank = 1 if is_index(first) else len(first.members or ())
    return Array(dtype or FLOAT64, rank, "C") if 0 < rank <= MAX_RANK else None


def _shaped_like(like: Array, element: Scalar) -> Array:
    return Array(element, like.rank, "C" if like.order == "C" or like.rank == 1 else "any")
