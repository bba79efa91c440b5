"""Values to bytes and back."""

from keepwarm._codecs.compression import compressed, expanded
from keepwarm._codecs.pickles import dump, load

__all__ = ["compressed", "dump", "expanded", "load"]
