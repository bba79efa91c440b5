"""A folder of scripts that tests run in fresh processes."""

import os
import subprocess
import sys
import textwrap

TIMEOUT_SECONDS = 600


class Project:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def edit(self, name, old, new):
        path = self.folder / name
        text = path.read_text(encoding="utf-8")
        assert old in text
        path.write_text(text.replace(old, new), encoding="utf-8")

    def start(self, *arguments, within=(), **variables):
        """Start Python with these arguments (by default main.py) and extra variables.

        `within` is a command that runs it.
        """
        # Bytecode files would hide an edit that keeps a file's size within one second.
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
        environment.update({name: str(value) for name, value in variables.items()})
        return subprocess.Popen(
            [*within, sys.executable, *map(str, arguments or ["main.py"])],
            cwd=self.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, check=True, **variables):
        process = self.start(*arguments, **variables)
        try:
            stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            process.kill()
        assert not check or process.returncode == 0, f"exit {process.returncode}\n{stdout}{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def output(self, *arguments, **variables):
        return self.run(*arguments, **variables).stdout.strip()
