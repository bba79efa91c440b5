"""Runs kernels on this machine's processor, as Python extensions."""
