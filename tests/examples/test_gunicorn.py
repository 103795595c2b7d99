"""docs/examples/server.py under ``gunicorn --preload``."""

import os
import signal

import httpx
import numpy as np
import pytest

from tests.support.examples import import_example, load_model
from tests.support.preloaded_server import preloaded_server
from tests.support.stall import PATIENCE

TEXTS = ["The cat sat on the mat."]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX")
def test_each_forked_worker_answers_with_the_weights_that_its_parent_loaded():
    model = load_model()
    expected = model(*import_example("minilm").pad(model.tokenize(TEXTS)[0]))
    with preloaded_server(workers=2) as (address, workers):
        for paused in workers:  # so that the other one must answer
            os.kill(paused, signal.SIGSTOP)
            try:
                response = httpx.post(f"{address}/embed", json={"texts": TEXTS}, timeout=PATIENCE, trust_env=False)
            finally:
                os.kill(paused, signal.SIGCONT)
            np.testing.assert_allclose(response.raise_for_status().json()["embeddings"], expected, atol=1e-6)
