"""Live objects to digests and guards: the one answer to "is this the same function?"."""

from keepwarm._fingerprint.base_walk import BaseWalk, Rule
from keepwarm._fingerprint.guards import Guards
from keepwarm._fingerprint.names import dotted_name
from keepwarm._fingerprint.parts import Parts, digest_of_text
from keepwarm._fingerprint.rules import register
from keepwarm._fingerprint.walk import Walk, fingerprint

__all__ = [
    "BaseWalk",
    "Guards",
    "Parts",
    "Rule",
    "Walk",
    "digest_of_text",
    "dotted_name",
    "fingerprint",
    "register",
]
