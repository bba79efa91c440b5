"""Maps large data files, where that is safe."""

from __future__ import annotations

import functools
import mmap
import os
import sys
import weakref
from contextlib import suppress
from io import FileIO

# Each map holds a file descriptor for as long as the value lives.
_MOST_MAPS = 64
# On a network file system, a mapped file that another machine deletes kills the process.
_LOCAL = frozenset({"btrfs", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"})
_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


@functools.lru_cache(maxsize=64)
def is_local(folder: str) -> bool:
    if sys.platform != "linux":  # Windows can neither replace nor delete a file that is mapped.
        return False
    try:
        with open("/proc/self/mounts", errors="replace") as table:
            mounts = [line.split()[1:3] for line in table]
    except OSError:
        return False
    inside = os.path.join(os.path.realpath(folder), "")
    kinds = {os.path.join(point.replace("\\040", " "), ""): kind for point, kind in mounts}
    nearest = max((point for point in kinds if inside.startswith(point)), key=len, default="")
    return kinds.get(nearest) in _LOCAL


def mapped(file: FileIO, size: int, root: str) -> memoryview | None:
    """A private, writable map of a file under `root`, unless it is safer to read it."""
    if len(_maps) < _MOST_MAPS and is_local(root):
        with suppress(OSError):  # Out of descriptors or of address space.
            content = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY)
            _maps.add(content)
            return memoryview(content)
    return None
