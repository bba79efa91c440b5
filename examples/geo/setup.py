"""Runs the warm-up as the wheel is built, and puts the compiled code into it."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

LEVELS = ("baseline", "x86-64-v3", "x86-64-v4")


class BuildWarm(build_py):
    def run(self):
        super().run()
        if self.editable_mode:
            return
        built = Path(self.build_lib).resolve()
        bundle = built / "geo" / "warm.bundle"
        bundle.unlink(missing_ok=True)  # It would serve the warm-up, which then compiles nothing.
        with tempfile.TemporaryDirectory() as store:

            def python(*arguments, **variables):
                path = os.pathsep.join(filter(None, [str(built), os.environ.get("PYTHONPATH")]))
                variables |= {"PYTHONPATH": path, "KEEPWARM_DIR": store, "KEEPWARM_MODE": "on"}
                command = [sys.executable, "-B", *arguments]
                subprocess.run(command, env=os.environ | variables, check=True)

            for level in LEVELS:
                python("warm_up.py", KEEPWARM_CPU=level)
            python("-m", "keepwarm", "export", "--package", "geo", bundle)


setup(cmdclass={"build_py": BuildWarm})
