"""A nearest-neighbour search whose points are sharded over the workers of a Dask cluster.

Each shard is sent once and stays on its worker. A search sends the queries, and gets back each shard's best few.
"""

import argparse
import asyncio

import numpy as np
from distributed import Client, LocalCluster

import asyncexec as ae
from asyncexec.devices import dask_workers


def smallest(distances, rows, count):
    """The ``count`` smallest distances of each query, in order, and the rows that go with them."""
    order = np.argsort(distances, axis=1, stable=True)[:, :count]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)


class Shard:
    def __init__(self, points, rows, device):
        self.points = ae.asarray(points, device=device)
        self.rows = ae.asarray(rows, device=device)
        self.squares = (self.points**2).sum(axis=1)

    def search(self, queries, count):
        # These ops follow the points to their worker. A query's own length changes no order, and is left out.
        distances = self.squares - 2 * (queries @ self.points.T)
        return smallest(distances, np.broadcast_to(self.rows, distances.shape), count)


class Index:
    def __init__(self, points, devices):
        pieces = np.array_split(points, len(devices)), np.array_split(np.arange(len(points)), len(devices))
        self.shards = list(map(Shard, *pieces, devices))

    def search(self, queries, count):
        """A handle for the rows of each query's nearest points."""
        distances, rows = zip(*(shard.search(queries, count) for shard in self.shards), strict=True)
        with ae.device("CPU:0"):
            return smallest(np.hstack(distances), np.hstack(rows), count)[1]


async def search_on(client):
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(100_000, 32)), rng.normal(size=(8, 32))
    async with ae.Executor(dask_workers(client)) as executor:
        index = Index(points, executor.devices[1:])
        for shard in index.shards:
            print(f"{len(shard.points):,} points on {shard.points.device}")
        found = await index.search(queries, 5)
    print("Nearest to the first query:", found[0])
    expected = [np.argsort(np.linalg.norm(points - query, axis=1))[:5] for query in queries]
    print("The same as NumPy's:", np.array_equal(found, expected))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scheduler", nargs="?", help="a scheduler's address; without it, two local workers are started")
    if address := parser.parse_args().scheduler:
        with Client(address) as client:
            asyncio.run(search_on(client))
        return
    # With no dashboard the scheduler still serves HTTP, on every interface unless it is given one.
    http = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **http) as cluster,
        Client(cluster) as client,
    ):
        asyncio.run(search_on(client))


if __name__ == "__main__":
    main()
