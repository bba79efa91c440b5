"""A call's events, and the state of the process as the call found it."""

from __future__ import annotations

import os
import sys
import time
from time import time as now
from typing import Any

from keepwarm._fingerprint import Walk
from keepwarm._observe import context, libraries
from keepwarm._observe.context import Scope
from keepwarm._observe.policy import ReadPolicy


class Recording(Scope):
    events: list[Any]

    def __init__(self, walk: Walk | None, policy: ReadPolicy) -> None:
        from keepwarm._observe.file_facts import working_folder
        from keepwarm._observe.generators import GeneratorWatch
        from keepwarm._observe.reach import ReachableCode

        super().__init__(policy)
        self.events = []
        self.reach = ReachableCode(walk) if walk else None
        self.is_worker = walk is None
        self.own = walk.own if walk else self.own
        self.generators = GeneratorWatch()
        # As the call found them.
        self.created = time.time() if policy.ttl else now()
        self.folder = working_folder()
        self.arguments = list(map(str, sys.argv))
        self.settings = self.current_settings()
        self._set_by_imports: dict[str, dict[str, str]] = {}
        self._raw_environment = dict(vars(os.environ)["_data"])
        self._environment: dict[str, str] | None = None

    @property
    def environment(self) -> dict[str, str]:
        if self._environment is None:
            pairs = self._raw_environment.items()
            self._environment = {os.fsdecode(name): os.fsdecode(value) for name, value in pairs}
        return self._environment

    @property
    def stdin(self) -> tuple[int, int] | None:
        try:
            return (status := os.fstat(0)).st_dev, status.st_ino
        except OSError:
            return None

    def current_settings(self) -> dict[str, dict[str, str]]:
        return {
            name: libraries.settings_of(name)
            for name in libraries.WITH_SETTINGS
            if name in sys.modules
        }

    def pass_over_settings(self, before: dict[str, dict[str, str]]) -> None:
        """What an import sets is the library's own business."""
        for library, current in self.current_settings().items():
            if self._expected_settings(library) == before.get(library, {}):
                self._set_by_imports[library] = current

    def _expected_settings(self, library: str) -> dict[str, str]:
        return self._set_by_imports.get(library, self.settings.get(library, {}))


def current_recordings() -> list[Recording]:
    """Those of the calls that this task or thread works for, innermost first."""
    return [each for each in context.current_scopes() if isinstance(each, Recording)]
