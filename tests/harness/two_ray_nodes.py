"""Runs runbenchmark.py with these arguments on two nodes, and kills one once both have worked."""

import json
import sys
from pathlib import Path

from harness_support import start, wait_until
from ray.cluster_utils import Cluster


def busy_workers():
    logs = Path("results").glob("*/logs/*.log")
    return {json.loads(log.read_text().removeprefix("seen:"))["pid"] for log in logs}


small = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80 * 2**20}
impatient = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
cluster = Cluster()
try:
    cluster.add_node(include_dashboard=False, _system_config=impatient, **small)
    doomed = cluster.add_node(**small)
    with start(*sys.argv[1:], "--ray", cluster.address) as driver:
        wait_until(lambda: len(busy_workers()) == 2 or driver.poll() is not None)
        cluster.remove_node(doomed, allow_graceful=False)
        print(driver.communicate()[0])
finally:
    cluster.shutdown()
sys.exit(driver.returncode)
