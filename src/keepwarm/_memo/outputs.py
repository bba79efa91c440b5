"""Files that a call writes, and that are stored with its result."""

from __future__ import annotations

import os
import pickle
import stat
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from keepwarm._engine import UnusableEntryError
from keepwarm._errors import UncacheableError
from keepwarm._memo.effects import KEPT, File, as_written
from keepwarm._observe import files

# After the digest in a condition: whether the call would write the file if another were there.
_OVERWRITES, _ONLY_CREATES = "overwrites", "creates"


class Outputs:
    def __init__(self, paths: Sequence[str]) -> None:
        self._folders = [os.path.join(os.path.abspath(each), "") for each in paths]

    def _has(self, path: str) -> bool:
        """Whether a path is one of them, or lies in one."""
        return os.path.join(os.path.abspath(path), "").startswith(tuple(self._folders))

    def take(
        self, conditions: Mapping[str, str], found_missing: Collection[str]
    ) -> tuple[dict[str, str], list[File]]:
        """After the call: those that it wrote, and its conditions once a hit can bring them."""
        rest, kept = dict(conditions), []
        for name, state in conditions.items():
            kind, _, path = name.partition(" ")
            if kind == "output" and self._has(path) and os.path.isfile(path):
                with open(path, "rb") as file:
                    mode = stat.S_IMODE(os.fstat(file.fileno()).st_mode)
                    kept.append(File(path, mode, pickle.PickleBuffer(file.read())))
                if files.content_of(path) != state:
                    raise UncacheableError(f"{path} changed as it was being stored")
                may_skip = os.path.abspath(path) in found_missing
                rest[KEPT + path] = f"{rest.pop(name)} {_ONLY_CREATES if may_skip else _OVERWRITES}"
        for name, state in conditions.items() if kept else ():
            kind, _, path = name.partition(" ")
            inside = os.path.join(os.path.abspath(path), "")
            holds_one = any(os.path.abspath(each.path).startswith(inside) for each in kept)
            if kind in ("made", "output", "path") and state == files.FOLDER and holds_one:
                del rest[name]  # A hit makes the folder.
        return rest, kept

    def left_to_check(self, conditions: Mapping[str, str]) -> dict[str, str]:
        """An entry's conditions. A file that may not be put back has to be there."""
        return as_written(
            {
                name: state
                for name, state in conditions.items()
                if not (
                    name.startswith(KEPT) and self._may_put_back(name.removeprefix(KEPT), state)
                )
            }
        )

    def _may_put_back(self, path: str, state: str) -> bool:
        is_replaceable = (
            state.endswith(_OVERWRITES) and os.path.isfile(path) and os.access(path, os.W_OK)
        )
        return self._has(path) and (is_replaceable or not os.path.lexists(path))

    def put_back(self, kept: Sequence[File]) -> None:
        """Each is written beside its place first, so that none is ever seen in part."""
        drafts = []
        try:
            for path, mode, content in kept:
                if self._has(path) and not _holds(target := os.path.realpath(path), content):
                    os.makedirs(folder := os.path.dirname(target), exist_ok=True)
                    descriptor, draft = tempfile.mkstemp(dir=folder, prefix=".keepwarm-")
                    drafts.append((draft, target))
                    with open(descriptor, "wb") as file:
                        file.write(content)
                    os.chmod(
                        draft,
                        stat.S_IMODE(os.stat(target).st_mode) if os.path.exists(target) else mode,
                    )
            for draft, target in drafts:
                os.replace(draft, target)
        except OSError as fault:
            for draft, _ in drafts:
                with suppress(OSError):
                    os.unlink(draft)
            raise UnusableEntryError(f"its files cannot be put back ({fault})") from None


def _holds(path: str, content: bytes) -> bool:
    if not os.path.isfile(path) or os.path.getsize(path) != memoryview(content).nbytes:
        return False
    with open(path, "rb") as file:
        return file.read() == content
