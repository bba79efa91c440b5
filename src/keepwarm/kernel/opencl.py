"""What an explicit OpenCL kernel can ask and do. Start one with `kernel.launch`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from keepwarm.kernel._errors import KernelError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

__all__ = [
    "barrier",
    "global_id",
    "global_size",
    "group_id",
    "local_array",
    "local_id",
    "local_size",
    "num_groups",
]


def global_id(axis: int = 0) -> int:
    """This work-item's place in the whole launch."""
    _outside("global_id")


def local_id(axis: int = 0) -> int:
    """This work-item's place in its work-group."""
    _outside("local_id")


def group_id(axis: int = 0) -> int:
    """This work-group's place in the launch."""
    _outside("group_id")


def global_size(axis: int = 0) -> int:
    """The number of work-items in the launch."""
    _outside("global_size")


def local_size(axis: int = 0) -> int:
    """The number of work-items in a work-group."""
    _outside("local_size")


def num_groups(axis: int = 0) -> int:
    """The number of work-groups in the launch."""
    _outside("num_groups")


def local_array(shape: int | tuple[int, ...], dtype: DTypeLike = float) -> NDArray[Any]:
    """An uninitialised array that the work-items of a work-group share."""
    _outside("local_array")


def barrier() -> None:
    """Wait for the whole work-group, and see all that it has written. Each must reach it."""
    _outside("barrier")


def _outside(name: str) -> NoReturn:
    raise KernelError(f"{name}() works only in an OpenCL kernel that is started with .launch()")
