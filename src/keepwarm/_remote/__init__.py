"""Entries that leave the machine: the shared store, and bundles."""
