"""Rules for libraries that only log and show progress, which a hit skips."""

from __future__ import annotations

from keepwarm._fingerprint.base_walk import Rule
from keepwarm._fingerprint.rules.standard import inert

RULES: dict[type | str, Rule] = {
    "loguru._logger.Logger": inert,
    "rich.console.Console": inert,
    "rich.progress.Progress": inert,
    "tqdm.std.tqdm": lambda bar, walk: (type(bar), bar.iterable, bar.total),
}
