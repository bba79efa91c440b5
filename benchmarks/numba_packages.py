"""Unchanged packages from PyPI under `keepwarm run`, beside `python`: the second run of each.

Give names to run only those: `python numba_packages.py stumpy`.
"""

import sys
import tempfile
from pathlib import Path

from timing import Ratio, report, run_python

ROUNDS = 3
FRAME = """
import hashlib
import numpy as np
from numba.core import event

rng = np.random.default_rng(0)
with event.install_recorder("numba:compile") as recorder:
{work}
print(hashlib.sha256(np.asarray(result, float).tobytes()).hexdigest())
print(sorted({{entry.data["dispatcher"].py_func.__module__ for _, entry in recorder.buffer}}))
"""
WORK = {
    "stumpy": """
    import stumpy
    result = stumpy.stump(rng.standard_normal(2000).cumsum(), m=50)
    """,
    "umap": """
    import umap, warnings
    warnings.filterwarnings("ignore", "compatibility_layout")
    reducer = umap.UMAP(random_state=0, n_jobs=1, n_epochs=20)
    result = reducer.fit_transform(rng.standard_normal((400, 10)))
    """,
    "librosa": """
    import librosa
    sound = librosa.chirp(fmin=110, fmax=880, duration=3)
    sound += librosa.clicks(times=np.arange(6) / 2, length=len(sound))
    beats = librosa.beat.beat_track(y=sound)[1]
    pitch = librosa.yin(sound, fmin=80, fmax=1000)
    cost = librosa.sequence.dtw(*[librosa.feature.mfcc(y=part) for part in (sound, sound[::-1])])[0]
    result = np.concatenate([beats, pitch, cost[-1]])
    """,
}
SPEEDUP = {"stumpy": 10}


def compare(name):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.py").write_text(FRAME.format(work=WORK[name]))

        def run(*command):
            stores = {
                "KEEPWARM_DIR": Path(folder, "ours"),
                "NUMBA_CACHE_DIR": Path(folder, "numba"),
            }
            seconds, output = run_python(*command, "main.py", cwd=folder, **stores)
            return seconds, *output.splitlines()

        ours = ("-m", "keepwarm", "run")
        right = run()[1]
        assert run(*ours)[1] == right, "the first run's output differs"
        rounds = []
        for _ in range(ROUNDS):
            seconds, output, compiled = run(*ours)
            assert (output, compiled) == (right, "[]"), f"output differs, or compiled {compiled}"
            rounds.append((run()[0], seconds))
    label = f"{name}, second run: python / keepwarm run"
    report(Ratio(label, *zip(*rounds, strict=True), at_least=SPEEDUP.get(name, 1)))


if __name__ == "__main__":
    for package in sys.argv[1:] or WORK:
        compare(package)
