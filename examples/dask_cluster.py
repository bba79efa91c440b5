"""Dask workers with separate disks share what one of them computed.

pip install distributed
python examples/dask_cluster.py
"""

import os
import secrets
import tempfile
import time

from distributed import Client

import keepwarm


@keepwarm.memoize
def simulate(seed):
    time.sleep(1)
    return seed**2


def task(seed):
    before = keepwarm.stats().hits
    return simulate(seed), "hit" if keepwarm.stats().hits > before else "computed"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        # On a real cluster, set KEEPWARM_REMOTE and KEEPWARM_SECRET for every worker.
        keepwarm.configure(remote=f"{scratch}/shared", secret=secrets.token_hex())
        with Client(n_workers=2, host="127.0.0.1", dashboard_address=None) as client:
            client.run(lambda: keepwarm.configure(dir=f"{scratch}/{os.getpid()}"))
            for number, worker in enumerate(client.nthreads()):
                value, how = client.submit(task, 7, workers=[worker], pure=False).result()
                print(f"worker {number}: {value}, {how}")
