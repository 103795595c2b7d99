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

import asyncexec as ae
from tests.support.checks import assert_same_bits
from tests.support.examples import EXAMPLES, import_example, load_model
from tests.support.processes import environment
from tests.support.stall import PATIENCE

server = import_example("server")
minilm = import_example("minilm")
TEXTS = ["The cat sat on the mat.", "Un café, s'il vous plaît."]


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
    async def serve(timeout=PATIENCE, max_wait=PATIENCE):
        app = server.create_app(model, timeout=timeout, max_wait=max_wait)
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


def assert_embeds(response, texts=TEXTS):
    assert response.status_code == 200, response.text
    expected = load_model()(*minilm.pad(load_model().tokenize(texts)[0]))
    assert_same_bits(np.array(response.json()["embeddings"], np.float32), expected)


async def assert_cancelled_then_release(client, model):
    with pytest.raises(ae.NodeCancelledError):
        await asyncio.wait_for(model.results[0], PATIENCE / 2)
    stats = (await client.get("/stats")).json()
    assert stats["pending_nodes"] == 1  # the kernel that had started
    assert stats["cancelled"] + stats["dropped"] > 300
    model.release.set()


async def send_raw(client, body, length):
    reader, writer = await asyncio.open_connection("127.0.0.1", client.base_url.port)
    writer.write(b"POST /embed HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n%s" % (length, body))
    await writer.drain()
    return reader, writer


async def test_concurrent_requests_each_get_numpys_bits(serve, model):
    model.release.set()
    requests = [[f"Request number {number}."] * (1 + number % 3) for number in range(8)]
    async with serve() as client:
        responses = await asyncio.gather(*(post(client, texts) for texts in requests))
    for response, texts in zip(responses, requests, strict=True):
        assert_embeds(response, texts)


async def test_a_text_that_was_cut_is_reported(serve, model):
    model.release.set()
    async with serve() as client:
        response = await post(client, ["Short.", "long " * 1000])
    assert response.json()["truncated"] == [1]


async def test_a_timeout_cancels_the_work(serve, model):
    async with serve(timeout=1) as client:
        response = await post(client)
        assert response.status_code == 504
        assert "not ready in 1 s" in response.json()["error"]
        await assert_cancelled_then_release(client, model)


async def test_a_disconnect_cancels_the_work(serve, model):
    async with serve() as client:
        body = json.dumps({"texts": TEXTS}).encode()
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
        assert (await reader.read()).startswith(b"HTTP/1.1 408")
        stays.close()


async def test_overload_is_shed_and_the_admitted_are_answered(serve, model):
    async with serve(max_wait=0.3) as client:
        requests = [post(client) for _ in range(10)]
        await until(lambda: sum(request.done() for request in requests) + len(model.results) == 10)
        assert len(model.results) == 3
        for shed in [request for request in requests if request.done()]:
            assert (shed.result().status_code, shed.result().headers["Retry-After"]) == (503, "1")
        assert (await client.get("/stats")).json()["pending_nodes"] < server.MAX_PENDING_NODES

        admitted = [request for request in requests if not request.done()]
        model.release.set()
        for response in await asyncio.gather(*admitted):
            assert_embeds(response)
        assert_embeds(await post(client))


BAD_BODIES = [
    (b"", 400, "not JSON"),
    (b"texts=hello", 400, "not JSON"),
    ('{"texts": ["café"]}'.encode("cp1252"), 400, "not JSON in UTF-8"),
    (b"[" * 500_000, 400, "not JSON"),
    (b'["hello"]', 422, '"texts" must be a list'),
    (b'{"text": "hello"}', 422, '"texts" must be a list'),
    (b'{"texts": "hello"}', 422, '"texts" must be a list'),
    (b'{"texts": []}', 422, "at least one"),
    (b'{"texts": ["a", null]}', 422, "texts[1] is not a string"),
    (b'{"texts": [["a", "b"]]}', 422, "texts[0] is not a string"),
    (b'{"texts": [" "]}', 422, "texts[0] is blank"),
    (rb'{"texts": ["\ud83d"]}', 422, "surrogate"),
    (json.dumps({"texts": ["a"] * 33}).encode(), 413, "33 texts"),
    (json.dumps({"texts": ["a" * 2**20]}).encode(), 413, "The body is over"),
]


async def test_bad_input_gets_a_4xx_that_names_the_cause(serve, model):
    async with serve() as client:
        for body, status, message in BAD_BODIES:
            response = await client.post("/embed", content=body)
            assert response.status_code == status, body[:40]
            assert message in response.json()["error"]
        assert (await client.get("/embed")).status_code == 405
        assert (await client.get("/")).json() == {"error": "Not Found"}
        assert not model.results
        model.release.set()
        assert_embeds(await client.post("/embed", content=json.dumps({"texts": TEXTS}).encode("utf-8-sig")))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
async def test_the_command_answers_what_is_in_flight_and_then_stops(stop):
    command = [sys.executable, EXAMPLES / "server.py", "--port", "0"]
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
    assert b"Application shutdown complete" in log
    assert not re.search(rb"Traceback|ERROR", log), log.decode()
