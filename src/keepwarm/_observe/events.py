"""What the log holds. The numbers up to OVERFLOW are those of recorder/recorder.h."""

from __future__ import annotations

from typing import Any, NamedTuple

Stamp = tuple[int, int, int, int, int]
"""A file's device, inode, size, and times of modification and of change."""
NO_STAMP: Stamp = (0, 0, 0, 0, 0)


class Event(NamedTuple):
    """The recorder gives plain tuples of this shape, which are quicker to make."""

    position: int
    kind: int
    text: str = ""
    """Most often a path."""
    detail: Any = ""
    """For a relative path: its folder, unless that is the call's working folder."""
    number: int = 0
    mode: int = 0
    """The file's, or 0 if there is none."""
    stamp: Stamp = NO_STAMP
    owner: int = 0
    """The number of the scope that the thread worked for, or 0."""
    flags: int = 0
    process: int = 0
    """0, unless it happened in a child."""


# The number is a checksum, if the file is so new that its times prove nothing. For a missing one
# it is 1, unless native code asked, which often tries a file before it makes it.
READ = 1
MAY_READ = 2  # Opened for update, or by native code. A USE event tells whether it was read.
DESCRIBED = 3  # fstat.
STAT = 4
LINK = 5
ACCESS = 6  # The number is the mode that was asked for.
LIST = 7  # The number is a checksum of the names.
TREE = 8
PATTERN = 9
USE = 10  # Of a descriptor.
VARIABLE = 11  # The number is 1 if the user's own code asked.
WORKING_FOLDER = 12
TIME_ZONE = 13
CLOCK = 14  # With the text "stack", the number is a key of `log.stacks()`.
ENTROPY = 15
LIBRARY = 16
PROGRAM = 17
FACT = 18  # The detail is its state, or empty for the state at the end.
STAT_FIELD = 19  # The text is "KIND DEVICE INODE", and the detail the state.
ASKED_IN_VAIN = 20  # The user's own code looked for a path that was not there.
UNCHECKED = 21  # The text is a value for accept=. The number is a token for WITHDRAWN.
MODULE = 22
WRITE = 23
APPEND = 24  # The number is 1 if the file is new.
MAKE_FOLDER = 25  # Likewise.
REMOVE = 26
MOVE_FROM = 27
MOVE_TO = 28
PIPE = 29
CONNECT = 30  # The text is a local socket's name, or empty.
FORK = 31
START = 32  # The number is a token, and odd if the program gets this process's environment.
NOT_STARTED = 33
STARTED = 34
PLACE = 35
OVERFLOW = 36
SET_VARIABLE = 37
WITHDRAWN = 38
DREW = 39  # A global random generator has moved since the last mark.
MANIFEST = 40  # The detail is a nested call's or a worker's. The stamp ends with a worker's times.
TICK = 41  # Only moves the position on.

# Flags.
IN_CHILD, IN_NATIVE_THREAD, IN_MAIN_THREAD = 1, 2, 4
# Bits of a USE event's number.
IS_STDIN, DOES_NOT_BLOCK, READS, HAS_NO_NAME, IS_GLANCE = 1, 2, 4, 8, 16

MUTED = -1
"""The owner of what is no call's business."""
SHARED = -2
"""The owner of what may be any running call's."""
