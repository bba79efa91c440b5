"""Eight processes read, write, trim and clear small stores, and are killed at random.

Two local stores share one remote folder. Any wrong value or exception fails the run.
Usage: store_soak.py [SECONDS]
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

PROCESSES = 8
WORKER = """
import os, random, sys, warnings
import keepwarm
from keepwarm._remote import service
from keepwarm._store.trim import trim

service.LEASE_SECONDS = 1  # Builders die here all the time.
warnings.showwarning = lambda message, *rest: os.write(1, f"warning: {message}\\n".encode())

def content(number):
    return random.Random(number).randbytes(2 ** (number % 22))

cached, chance = keepwarm.memoize(content), random.Random(sys.argv[1])
while True:
    # Most keys are contended, and some are new, so that building never stops.
    number = chance.randrange(200) if chance.random() < 0.9 else chance.randrange(1 << 30)
    hits = keepwarm.stats().hits
    if cached(number) != content(number):
        sys.exit(f"a wrong value for {number}")
    os.write(1, b"hits\\n" if keepwarm.stats().hits > hits else b"misses\\n")
    if chance.random() < 0.02:
        trim(os.path.join(os.environ["KEEPWARM_DIR"], "v2"), chance.randrange(20 << 20))
        os.write(1, b"trims\\n")
    if chance.random() < 0.002:
        cached.cache_clear()
"""


def soak(folder, seconds):
    chance, kills = random.Random(0), 0
    shared = {"KEEPWARM_REMOTE": f"{folder}/shared", "KEEPWARM_SECRET": "long enough to sign"}
    with open(folder / "log", "ab") as log, open(folder / "errors", "ab") as errors:

        def start(slot):
            local = {"KEEPWARM_DIR": f"{folder}/local{slot % 2}", "KEEPWARM_MAX_SIZE": "20 MiB"}
            command = [sys.executable, "-c", WORKER, str(chance.random())]
            variables = os.environ | shared | local
            return subprocess.Popen(command, env=variables, stdout=log, stderr=errors)

        def kill(worker):
            worker.kill()
            return worker.wait() == -signal.SIGKILL

        workers, end = [start(slot) for slot in range(PROCESSES)], time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(chance.uniform(0, 0.6))
            slot = chance.randrange(PROCESSES)
            if not kill(workers[slot]):
                break
            workers[slot], kills = start(slot), kills + 1
        all_lived = all([kill(worker) for worker in workers])  # noqa: C419
    errors = (folder / "errors").read_text()
    if errors or not all_lived:
        sys.exit(f"soak: FAILED\n{errors}")
    return Counter((folder / "log").read_text().splitlines()) + Counter(kills=kills)


with tempfile.TemporaryDirectory() as scratch:
    duration = float(sys.argv[1]) if sys.argv[1:] else 60
    counts = soak(Path(scratch), duration)
    figures = ", ".join(f"{count:,} {what}" for what, count in counts.most_common())
    print(f"soak, {duration:g} s: no wrong value and no exception in {figures}")
