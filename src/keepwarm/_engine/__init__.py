"""Joins the fingerprint and the store: look up, or build once and keep."""

from keepwarm._engine.explain import Explanation, explain
from keepwarm._engine.job import Job, Payload, UnusableEntryError
from keepwarm._engine.lookup import Hit, Lookup, run

__all__ = ["Explanation", "Hit", "Job", "Lookup", "Payload", "UnusableEntryError", "explain", "run"]
