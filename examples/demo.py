"""Runs the n-body example cold, warm, and after an edit to a helper, all in a scratch folder."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def run(title, project):
    variables = {
        "KEEPWARM_DIR": str(project / "cache"),
        "KEEPWARM_MODE": "on",
        "KEEPWARM_LOG": "all",
    }
    print(f"\n{title}", flush=True)
    started = time.perf_counter()
    command = [sys.executable, "simulate.py"]
    subprocess.run(command, cwd=project, env=os.environ | variables, check=True)
    print(f"=> {time.perf_counter() - started:.2f} s for the whole process")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(shutil.copytree(Path(__file__).with_name("nbody"), Path(scratch, "nbody")))
        run("1. Cold: Numba compiles.", project)
        run("2. Warm: the code is loaded, and Numba is not imported.", project)
        forces = project / "forces.py"
        forces.write_text(forces.read_text().replace("return 1.0 /", "return 0.25 /"))
        run("3. After weakening gravity in forces.py. simulate.py is untouched.", project)


if __name__ == "__main__":
    main()
