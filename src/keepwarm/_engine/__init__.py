"""Joins the fingerprint and the store: look up, or build once and keep."""

from keepwarm._engine.job import Job, Payload, UnusableEntryError, as_conditions, conditions_in
from keepwarm._engine.lookup import Hit, Lookup, refuse
from keepwarm._engine.running import look_up_or_build, run, run_step, try_lookup

__all__ = [
    "Hit",
    "Job",
    "Lookup",
    "Payload",
    "UnusableEntryError",
    "as_conditions",
    "conditions_in",
    "look_up_or_build",
    "refuse",
    "run",
    "run_step",
    "try_lookup",
]
