import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, dask_workers
from tests.support.backends import loopback_cluster
from tests.support.examples import EXAMPLES, import_example
from tests.support.processes import run_python

pytest.importorskip("distributed")


def test_the_script_starts_a_cluster_and_agrees_with_numpy():
    result = run_python(EXAMPLES / "neighbours.py")
    assert result.returncode == 0, result.stderr
    assert "50,000 points on /job:worker/replica:0/task:1/device:CPU:0" in result.stdout
    assert "The same as NumPy's: True" in result.stdout


def test_a_search_moves_only_the_queries_and_the_best_few():
    rng = np.random.default_rng(1)
    points, queries = rng.normal(size=(10_001, 8)), rng.normal(size=(3, 8))
    with loopback_cluster() as client, ae.Executor([Cpu(1), *dask_workers(client)]) as executor:
        index = import_example("neighbours").Index(points, executor.devices[1:])
        ae.sync.drain()
        before = executor.stats().copied_bytes
        found = index.search(queries, 4).resolve()
        assert executor.stats().copied_bytes - before == 2 * (queries.nbytes + 2 * found.nbytes)
    assert found.tolist() == [np.argsort(((points - query) ** 2).sum(1))[:4].tolist() for query in queries]
