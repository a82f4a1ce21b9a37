"""A Dask cluster on loopback, in which each worker process has a daemon of its own."""

import contextlib
from collections.abc import Iterator
from typing import Any

from daemons import Daemon
from distributed import Client, LocalCluster


@contextlib.contextmanager
def start_cluster(workers: int, threads: int) -> Iterator[tuple[Any, list[Daemon]]]:
    """Yields Dask's client, and the daemons by the number that names their worker."""
    with contextlib.ExitStack() as stack:
        options = ("--engine", "cpu", "--cpu-threads", str(threads))
        daemons = [
            stack.enter_context(contextlib.closing(Daemon(*options))) for _ in range(workers)
        ]
        cluster = LocalCluster(
            n_workers=0,
            threads_per_worker=threads,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        )
        stack.enter_context(cluster)
        for name, daemon in enumerate(daemons):
            own = {**cluster.new_spec["options"], "env": {"RANKD_ADDRESS": daemon.address}}
            cluster.worker_spec[name] = {**cluster.new_spec, "options": own}
        cluster.scale(workers)
        client = stack.enter_context(Client(cluster))
        client.wait_for_workers(workers)
        yield client, daemons
