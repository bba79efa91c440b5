"""The peak memory of a process that stores a 1 GB result through S3, and of one that fetches it.

It starts MinIO on loopback, which must be on PATH.
"""

import sys
import tempfile
from pathlib import Path

from timing import run_python

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.remote.services import MinIO

SIZE, AT_MOST = 10**9, 1.3e9
PROGRAM = f"""
import atexit, resource

# Registered first, so that it runs after the upload.
atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024))
import numpy as np
import keepwarm

@keepwarm.memoize
def counted():
    return np.arange({SIZE // 8})

assert counted().sum() == {SIZE // 8 * (SIZE // 8 - 1) // 2}
print(keepwarm.stats().hits)
"""

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "main.py").write_text(PROGRAM)
    server = MinIO(Path(folder))
    try:
        variables = server.fresh_store() | {"KEEPWARM_SECRET": "long enough to sign"}
        for hits, step in enumerate(["compute and store", "fetch on another machine"]):
            store = f"{folder}/machine{hits}"
            seconds, printed = run_python("main.py", cwd=folder, KEEPWARM_DIR=store, **variables)
            counted, peak = map(int, printed.split())
            assert counted == hits
            verdict = "met" if peak <= AT_MOST else "MISSED"
            print(
                f"1 GB through S3, {step:<35}{peak / SIZE:7.2f}x the result in memory, "
                f"{seconds:.1f} s  at most {AT_MOST / SIZE}: {verdict}"
            )
    finally:
        server.kill()
