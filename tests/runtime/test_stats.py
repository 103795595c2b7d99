"""The snapshot of an executor's counters is plain data."""

import copy
import dataclasses
import json
import pickle

import pytest


def test_it_can_be_copied_pickled_and_written_as_json(executor):
    stats = executor.stats()
    assert copy.deepcopy(stats) == pickle.loads(pickle.dumps(stats)) == stats
    devices = json.loads(json.dumps(dataclasses.asdict(stats)))["devices"]
    assert devices == {executor.devices[0].name: {"queued": 0, "busy_seconds": 0.0}}


def test_a_handler_can_return_it(executor):
    fastapi = pytest.importorskip("fastapi")
    from fastapi.testclient import TestClient

    app = fastapi.FastAPI()
    app.get("/stats")(lambda: executor.stats())
    assert TestClient(app).get("/stats").json() == dataclasses.asdict(executor.stats())
