"""Prints the manual's table of functions."""

from keepwarm.kernel._library.registry import table

print(table())
