"""A real Dask scheduler and workers as separate processes, on loopback and with no dashboard."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

DASK = [sys.executable, "-m", "dask"]


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)


@contextmanager
def dask_cluster(folder, workers):
    """Gives the scheduler's address and the workers' processes, once all have joined."""
    from distributed import Client

    contact, processes = folder / "scheduler.json", []
    contact.unlink(missing_ok=True)
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def start(*arguments):
        with open(folder / f"dask{len(processes)}.log", "w") as log:
            processes.append(subprocess.Popen([*DASK, *map(str, arguments), *local], stdout=log, stderr=log))

    try:
        start("scheduler", "--port", 0, "--scheduler-file", contact)
        wait_until(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        for _ in range(workers):
            start("worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", folder)
        with Client(address, timeout=180, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=180)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()
