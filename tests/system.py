"""What some tests need of the machine."""

import os
import socket
import subprocess

import pytest


def missing(reason):
    """CI installs every server, so there a test that cannot run has failed."""
    (pytest.fail if "CI" in os.environ else pytest.skip)(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def unshared(*options, setup="true"):
    """The start of a command that runs the rest in new Linux namespaces."""
    command = ["unshare", *options, "sh", "-c", f'{setup} && exec "$@"', "-"]
    try:
        subprocess.run([*command, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as refusal:
        pytest.skip(f"this machine makes no such namespace: {refusal}")
    return command


def flip_a_bit(content, share=0.5):
    at = int(len(content) * share)
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :] if content else b"\1"


def cut_in_half(content):
    return content[: len(content) // 2]
