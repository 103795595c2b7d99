"""docs/examples/server.py, over real HTTP on 127.0.0.1."""

import asyncio
import contextlib
import json
import logging
import re
import signal
import sys
import threading

import httpx
import numpy as np
import pytest
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

import asyncexec as ae
from tests.support.checks import assert_same_bits, is_set_aside
from tests.support.examples import EXAMPLES, import_example, load_model
from tests.support.processes import environment
from tests.support.stall import PATIENCE

server = import_example("server")
minilm = import_example("minilm")
TEXTS = ["The cat sat on the mat.", "Un café, s'il vous plaît."]
LONG_TEXTS = ["word " * 150] * 2  # too much for a batch


class HeldModel:
    """The real model, whose input waits for ``release``: requests stay in flight for as long as a test needs."""

    def __init__(self):
        self.release = threading.Event()
        self.results = []  # held, so that only a cancellation can end their nodes

    def convert(self, function):
        self.model = load_model().convert(function)
        self.tokenize = self.model.tokenize
        return self

    def __call__(self, ids, mask):
        def hold(x):
            assert self.release.wait(PATIENCE)
            return x

        self.results.append(self.model(ae.op(hold, infer=lambda x: x)(ids), mask))
        return self.results[-1]


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.005)


def connect(port):
    return httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE, trust_env=False)


@pytest.fixture
def model():
    return HeldModel()


@pytest.fixture
def serve(model, caplog):
    """Runs the application under uvicorn, and gives a client. It must log no problem, and close its executor."""

    @contextlib.asynccontextmanager
    async def serve(timeout=PATIENCE, max_wait=PATIENCE, **options):
        app = server.create_app(model, timeout=timeout, max_wait=max_wait, **options)
        service = uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=0, lifespan="on", log_config=None))
        running = asyncio.create_task(service.serve())
        await until(lambda: service.started)
        executor = ae.current_executor()
        try:
            async with connect(service.servers[0].sockets[0].getsockname()[1]) as client:
                yield client
        finally:
            model.release.set()
            service.should_exit = True
            await running
            ae.set_default_executor(None)
        with executor.activate(), pytest.raises(ae.ExecutorClosedError):
            ae.submit(np.ones, 1)
        assert not [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]

    return serve


def post(client, texts=TEXTS):
    return asyncio.create_task(client.post("/embed", json={"texts": texts}))


def numpys_embeddings(texts):
    return load_model()(*minilm.pad(load_model().tokenize(texts)[0]))


def assert_embeds(response, texts=TEXTS, alone=True):
    """In a batch with others, the bits depend on the batch's size."""
    assert response.status_code == 200, response.text
    found = np.array(response.json()["embeddings"], np.float32)
    if alone:
        assert_same_bits(found, numpys_embeddings(texts))
    else:
        np.testing.assert_allclose(found, numpys_embeddings(texts), atol=1e-5)


async def assert_cancelled_then_release(client, model):
    await until(lambda: is_set_aside(model.results[0]))
    model.results.clear()
    stats = (await client.get("/stats")).json()
    assert stats["pending_nodes"] == 1  # the kernel that had started
    assert stats["cancelled"] + stats["dropped"] > 300
    model.release.set()


async def send_raw(client, body, length):
    reader, writer = await asyncio.open_connection("127.0.0.1", client.base_url.port)
    writer.write(b"POST /embed HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n%s" % (length, body))
    await writer.drain()
    return reader, writer


async def test_concurrent_requests_share_a_batch_and_each_get_their_own_embeddings(serve, model):
    requests = [[f"Request number {number}."] * (1 + number % 3) for number in range(8)]
    requests[3].append("A much longer text. " * 10)
    async with serve() as client:
        first = post(client)
        await until(lambda: model.results)
        others = [post(client, texts) for texts in requests]
        await until(lambda: ae.current_executor().stats().waiting_calls == len(requests))
        model.release.set()
        assert_embeds(await first)
        for response, texts in zip(await asyncio.gather(*others), requests, strict=True):
            assert_embeds(response, texts, alone=False)
    assert len(model.results) < len(requests)


async def test_a_text_that_was_cut_is_reported(serve, model):
    model.release.set()
    async with serve() as client:
        responses = await asyncio.gather(*(post(client, ["Short.", text]) for text in ("long " * 1000, "a " * 300)))
    assert [response.json()["truncated"] for response in responses] == [[1], [1]]


async def test_a_timeout_cancels_the_work(serve, model):
    async with serve(timeout=5) as client:  # by when the model must have been enqueued
        response = await post(client)
        assert response.status_code == 504
        assert "not ready in 5 s" in response.json()["error"]
        await assert_cancelled_then_release(client, model)


@pytest.mark.parametrize("texts", [TEXTS, LONG_TEXTS], ids=["batched", "alone"])
async def test_a_disconnect_cancels_the_work(serve, model, texts):
    async with serve() as client:
        body = json.dumps({"texts": texts}).encode()
        _, writer = await send_raw(client, body, len(body))
        await until(lambda: model.results)
        writer.close()
        await assert_cancelled_then_release(client, model)
        assert_embeds(await post(client))


async def test_a_body_that_never_ends_is_given_up_on(serve):
    async with serve(timeout=0.2) as client:
        _, leaves = await send_raw(client, b"{", 100)
        leaves.close()
        reader, stays = await send_raw(client, b"{", 100)
        assert (await reader.readline()).startswith(b"HTTP/1.1 504")
        stays.close()


async def test_overload_is_shed_and_counted_and_the_admitted_are_answered(serve, model, monkeypatch):
    monkeypatch.setattr(server, "MAX_PENDING_NODES", 700)  # one forward pass is over half of this
    async with serve(max_wait=0.1) as client:
        admitted = post(client)
        await until(lambda: model.results)
        for shed in await asyncio.gather(*(post(client) for _ in range(5))):
            assert (shed.status_code, shed.headers["Retry-After"]) == (503, "1")
        assert (await client.get("/stats")).json()["running_calls"] == 1
        model.release.set()
        assert_embeds(await admitted)
        assert_embeds(await post(client))
        families = text_string_to_metric_families((await client.get("/metrics")).text)
    samples = {(sample.name, *sample.labels.values()): sample.value for one in families for sample in one.samples}
    assert samples["asyncexec_answers_total", "/embed", "503"] == samples["asyncexec_rejected_requests_total",] == 5
    assert samples["asyncexec_answers_total", "/embed", "200"] == samples["asyncexec_busy_seconds_count", "/embed"] == 2
    assert all(name.startswith("asyncexec_") for name, *_ in samples)
    assert samples["asyncexec_waiting_calls",] == samples["asyncexec_running_calls",] == 0
    assert samples["asyncexec_waiting_requests",] == 0 < samples["asyncexec_busy_seconds_sum", "/embed"]


async def test_inserted_vectors_are_found_as_numpy_ranks_them(serve, model):
    model.release.set()
    vectors = np.random.default_rng(0).standard_normal((20, server.WIDTH), np.float32) / 100
    async with serve(capacity=22) as client:

        async def call(path, **content):
            return (await client.post(path, json=content)).json()

        assert await call("/search", texts=["Anything?"]) == {"matches": [[]]}
        inserted = await asyncio.gather(*(call("/insert", vectors=part.tolist()) for part in np.split(vectors, 5)))
        table = vectors[np.argsort([number for answer in inserted for number in answer["ids"]])]
        found = await asyncio.gather(*(call("/search", vectors=[row.tolist()], top=3) for row in vectors))
        for query, answer in zip(vectors, found, strict=True):
            [matches] = answer["matches"]
            assert [match["id"] for match in matches] == np.argsort(-(table @ query))[:3].tolist()
            assert matches[0]["score"] == pytest.approx(query @ query, rel=1e-5)
        assert await call("/insert", texts=TEXTS) == {"ids": [20, 21]}
        matches = (await call("/search", texts=["Coffee, please.", "A kitten on a rug."], top=100))["matches"]
        assert [(ranked[0]["id"], len(ranked)) for ranked in matches] == [(21, 22), (20, 22)]
        assert (await client.post("/insert", json={"texts": ["One more."]})).status_code == 507


BAD_BODIES = [
    (b"", 400, "not JSON"),
    (b"texts=hello", 400, "not JSON"),
    ('{"texts": ["café"]}'.encode("cp1252"), 400, "not JSON in UTF-8"),
    (b"[" * 500_000, 400, "not JSON"),
    (b'["hello"]', 422, "The body: Input should be a valid dictionary"),
    (b'{"text": "hello"}', 422, 'such as {"texts"'),
    (b'{"texts": "hello"}', 422, "texts: Input should be a valid list"),
    (b'{"texts": []}', 422, "at least 1"),
    (b'{"texts": ["a", null]}', 422, "texts[1]: Input should be a valid string"),
    (b'{"texts": [["a", "b"]]}', 422, "texts[0]: Input should be a valid string"),
    (b'{"texts": [" "]}', 422, "texts[0]: String should match"),
    (rb'{"texts": ["\ud83d"]}', 422, "texts[0]: Input should be a valid string"),
    (json.dumps({"texts": ["a"] * 33}).encode(), 413, "texts: List should have at most 32"),
    (json.dumps({"texts": ["a" * 2**20]}).encode(), 413, "The body is over"),
]
BAD_SEARCHES = [
    ({"vectors": [[1, 2]]}, 422, "vectors[0]: List should have at least 384"),
    ({"vectors": [["1"] * 384]}, 422, "vectors[0][0]: Input should be a valid number"),
    ({"vectors": [[float("nan")] * 384]}, 422, "vectors[0][0]"),
    ({"vectors": [[10**400] * 384]}, 422, "vectors[0][0]"),
    ({"vectors": [[0] * 384] * 33}, 413, "vectors: List should have at most 32"),
    ({"texts": ["a"], "top": 0}, 422, "top: Input should be greater"),
]


async def test_bad_input_gets_a_4xx_that_names_the_cause(serve, model):
    async with serve() as client:
        for body, status, message in BAD_BODIES:
            response = await client.post("/embed", content=body)
            assert response.status_code == status, body[:40]
            assert message in response.json()["error"]
        for content, status, message in BAD_SEARCHES:
            response = await client.post("/search", content=json.dumps(content))
            assert response.status_code == status and message in response.json()["error"]
        assert (await client.get("/embed")).status_code == 405
        assert (await client.get("/")).json() == {"error": "Not Found"}
        assert not model.results
        model.release.set()
        assert_embeds(await client.post("/embed", content=json.dumps({"texts": TEXTS}).encode("utf-8-sig")))


SCRIPT = [EXAMPLES / "server.py", "--port", "0"]
GUNICORN = ["-m", "gunicorn", "--preload", "-k", "asgi", "--chdir", EXAMPLES, "-b", "127.0.0.1:0"]
GUNICORN += ["--no-control-socket", "server:load_app()"]


@pytest.mark.parametrize(
    ("arguments", "stop", "farewell"),
    [
        (SCRIPT, signal.SIGINT, b"Application shutdown complete"),
        (SCRIPT, signal.SIGTERM, b"Application shutdown complete"),
        (GUNICORN, signal.SIGTERM, b"Shutting down"),
    ],
    ids=["SIGINT", "SIGTERM", "gunicorn"],
)
async def test_the_command_answers_what_is_in_flight_and_then_stops(arguments, stop, farewell):
    command = [sys.executable, *arguments]
    output = {"stdout": asyncio.subprocess.DEVNULL, "stderr": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(*command, env=environment(), **output)
    try:
        log = b""
        while not (address := re.search(rb"http://127\.0\.0\.1:(\d+)", log)):
            line = await asyncio.wait_for(process.stderr.readline(), 90)
            assert line, log.decode()
            log += line
        texts = ["word " * 200] * 3
        async with connect(int(address[1])) as client:
            request = post(client, texts)
            while not (request.done() or (await client.get("/stats")).json()["pending_nodes"]):
                pass
            process.send_signal(stop)
            assert_embeds(await request, texts)
        log += (await asyncio.wait_for(process.communicate(), PATIENCE))[1]
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    # After its shutdown, uvicorn raises SIGTERM again, so that a supervisor sees what ended it.
    assert process.returncode in ([0] if stop == signal.SIGINT else [0, -stop])
    assert farewell in log
    assert not re.search(rb"Traceback|ERROR", log), log.decode()
