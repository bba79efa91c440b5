"""Ray workers with separate disks share what one of them computed.

pip install ray
python examples/ray_cluster.py
"""

import os
import secrets
import tempfile
import time

import ray

import keepwarm


@keepwarm.memoize
def simulate(seed):
    time.sleep(1)
    return seed**2


@ray.remote
def task(seed):  # Ray takes only plain functions as tasks, and they can call anything.
    before = keepwarm.stats().hits
    return simulate(seed), "hit" if keepwarm.stats().hits > before else "computed"


if __name__ == "__main__":
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    with tempfile.TemporaryDirectory() as scratch:
        # On a real cluster, set KEEPWARM_REMOTE and KEEPWARM_SECRET for every worker.
        os.environ.update(KEEPWARM_REMOTE=f"{scratch}/shared", KEEPWARM_SECRET=secrets.token_hex())
        with ray.init(address="local", num_cpus=2, include_dashboard=False):
            for number in range(2):
                disk = {"env_vars": {"KEEPWARM_DIR": f"{scratch}/{number}"}}
                value, how = ray.get(task.options(runtime_env=disk).remote(7))
                print(f"worker {number}: {value}, {how}")
