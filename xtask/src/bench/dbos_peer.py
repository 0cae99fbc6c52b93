"""The benchmark's loop on DBOS and Postgres: a DBOS step for each step, a workflow for each child.

Usage: dbos_peer.py URL CHILDREN RUNS RUNS_AT_ONCE. It prints one line of JSON.
"""

import itertools
import json
import os
import resource
import secrets
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
from dbos import DBOS

STEPS_BEFORE, STEPS_OF_A_CHILD, STEPS_AFTER = 5, 4, 2
executed = itertools.count()


@DBOS.step()
def step() -> str:
    next(executed)
    return secrets.token_urlsafe(768)  # 1 KiB.


def steps(count: int) -> list[str]:
    return [step() for _ in range(count)]


@DBOS.workflow()
def child() -> str:
    return steps(STEPS_OF_A_CHILD).pop()


@DBOS.workflow()
def run(children: int) -> str:
    steps(STEPS_BEFORE)
    started = [DBOS.start_workflow(child) for _ in range(children)]
    for handle in started:
        # It looks once a second by default, which would be most of its time.
        handle.get_result(polling_interval_sec=0.01)
    return steps(STEPS_AFTER).pop()


def main() -> None:
    url = sys.argv[1].replace("postgres://", "postgresql://", 1)
    children, runs, at_once = (int(number) for number in sys.argv[2:])
    DBOS(config={"name": "peer", "system_database_url": url, "log_level": "WARNING"})
    DBOS.launch()

    began = time.perf_counter()
    with ThreadPoolExecutor(at_once) as threads:
        list(threads.map(run, [children] * runs))
    seconds = time.perf_counter() - began

    with psycopg.connect(url) as connection:
        durability = connection.execute("SHOW synchronous_commit").fetchall()[0][0]
    line = {
        "peer": "dbos",
        "steps": next(executed),
        "seconds": round(seconds, 3),
        "peak_rss_mib": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, 1),
        "synchronous_commit": durability,
    }
    print(json.dumps(line), flush=True)
    os._exit(0)  # DBOS's own threads would keep the process alive.


if __name__ == "__main__":
    main()
