"""The middleware: on bare ASGI messages under both loops, and around FastAPI under uvicorn on 127.0.0.1."""

import asyncio
import contextlib
import json
import logging
import threading
import time

import anyio
import httpx
import numpy as np
import pytest
import uvicorn
from fastapi import BackgroundTasks, FastAPI, Request
from fastapi.responses import StreamingResponse

import asyncexec as ae
from asyncexec.asgi import RequestMiddleware
from tests.support.stall import PATIENCE
from tests.support.tasks import until

pytestmark = pytest.mark.usefixtures("executor")
on_both_loops = pytest.mark.parametrize("backend", ["asyncio", "trio"])
START = {"type": "http.response.start", "status": 200, "headers": []}
END = {"type": "http.response.body", "body": b"done"}


class Spinner:
    """Ops without end, until they are cancelled."""

    def __init__(self):
        self.running, self.stopped = threading.Event(), threading.Event()

    def __call__(self):
        x, give_up = ae.asarray(np.ones(4)), time.monotonic() + PATIENCE
        self.running.set()
        try:
            while time.monotonic() < give_up:
                x + 1
                time.sleep(0.001)
        except ae.Cancelled:
            self.stopped.set()
            raise


class Client:
    """The server's side of one exchange."""

    def __init__(self, parts=(b"",), path="/", headers=()):
        self.scope = {"type": "http", "method": "GET", "path": path, "headers": list(headers)}
        self.parts, self.read, self.sent, self.has_left = parts, 0, [], False

    async def receive(self):
        if self.read == len(self.parts):
            await until(lambda: self.has_left)
            return {"type": "http.disconnect"}
        self.read += 1
        return {"type": "http.request", "body": self.parts[self.read - 1], "more_body": self.read < len(self.parts)}

    async def send(self, message):
        self.sent.append(message)

    async def ask(self, app, leave_when=None, **options):
        async def leave():
            await until(leave_when)
            self.has_left = True

        async with anyio.create_task_group() as tasks:
            if leave_when is not None:
                tasks.start_soon(leave)
            await RequestMiddleware(app, **options)(self.scope, self.receive, self.send)
        return self.sent[0]["status"]


@on_both_loops
@pytest.mark.parametrize("to_thread", [ae.to_thread, anyio.to_thread.run_sync])
@pytest.mark.parametrize("status", [499, 504])
def test_a_timeout_or_a_client_that_leaves_stops_calls_and_def_handlers(backend, to_thread, status):
    spinner = Spinner()

    async def app(scope, receive, send):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(to_thread, spinner)

    options = {"timeout": 0.3} if status == 504 else {"leave_when": spinner.running.is_set}
    assert anyio.run(lambda: Client().ask(app, **options), backend=backend) == status
    assert spinner.stopped.wait(PATIENCE)


@on_both_loops
def test_a_client_that_leaves_ends_waits_for_the_executor_and_no_others(backend, stall):
    client, steps, source = Client(), [], stall()

    async def app(scope, receive, send):
        steps.append("began")
        with pytest.raises(ae.NodeCancelledError):
            await (source + 1)
        await anyio.sleep(0.01)
        steps.append("committed")
        for refused in ae.to_thread(int), ae.batched(list)(0), anext(ae.stream(iter, "a")):
            with pytest.raises(ae.NodeCancelledError):
                await refused
        with ae.group(shield=True):
            steps.append(await ae.to_thread(str, "shielded"))
        await send(START)
        await send(END)
        steps.append(await ae.to_thread(str, "in the background"))

    anyio.run(client.ask, app, lambda: steps, backend=backend)
    assert steps == ["began", "committed", "shielded", "in the background"]


@pytest.mark.parametrize("status", [499, 504])
async def test_a_shielded_task_outlives_the_request_that_began_it(status):
    running, release, tasks = threading.Event(), threading.Event(), []

    def load():
        running.set()
        release.wait(PATIENCE)
        return ae.asarray(np.ones(4)).sum()

    async def app(scope, receive, send):
        tasks.append(asyncio.create_task(ae.to_thread(load)))
        await asyncio.gather(asyncio.shield(tasks[0]), ae.to_thread(Spinner()))

    options = {"timeout": 0.3} if status == 504 else {"leave_when": running.is_set}
    assert await Client().ask(app, **options) == status
    release.set()
    assert await tasks[0] == 4


@on_both_loops
def test_overload_gives_503_and_the_handler_never_starts(backend, use_executor, stall):
    use_executor(max_pending_nodes=2)
    stall()
    client = Client()
    assert anyio.run(lambda: client.ask(None, max_wait=0), backend=backend) == 503
    assert (b"retry-after", b"1") in client.sent[0]["headers"] and "busy" in json.loads(client.sent[1]["body"])["error"]
    assert client.read == 0


@on_both_loops
def test_the_timeout_ends_when_the_response_starts(backend):
    async def app(scope, receive, send):
        await send(START)
        await anyio.sleep(0.25)
        await anyio.to_thread.run_sync(lambda: float(ae.asarray(1.0) + 1))
        await send(END)

    client = Client()
    anyio.run(lambda: client.ask(app, timeout=0.2), backend=backend)
    assert client.sent == [START, END]


@on_both_loops
@pytest.mark.parametrize("headers", [[], [(b"expect", b"100-continue")]])
def test_at_most_one_part_is_read_ahead_and_none_is_lost(backend, headers):
    parts = [bytes([number]) for number in range(5)]
    client = Client(parts, headers=headers)

    async def app(scope, receive, send):
        for number, part in enumerate(parts):
            await anyio.sleep(0.005)
            assert client.read <= number + (number > 0 or not headers)
            assert (await receive())["body"] == part
        await send(START)
        await send(END)

    assert anyio.run(client.ask, app, backend=backend) == 200


@pytest.mark.parametrize("error", [TimeoutError(), ae.NodeCancelledError(), KeyError()], ids=repr)
async def test_a_handlers_own_errors_pass_through_unchanged(error):
    async def app(scope, receive, send):
        raise error

    client = Client()
    with pytest.raises(type(error)) as caught:
        await RequestMiddleware(app, timeout=600)(client.scope, client.receive, client.send)
    assert caught.value is error and not client.sent


@pytest.mark.parametrize("kind", ["websocket", "lifespan"])
async def test_other_kinds_of_connection_pass_through(kind):
    seen = []

    async def app(*arguments):
        seen.append(arguments)

    await RequestMiddleware(app, timeout=lambda scope: 1 / 0)({"type": kind}, print, repr)
    assert seen == [({"type": kind}, print, repr)]


async def test_options_may_be_functions_and_bad_constants_are_refused_at_once():
    async def app(scope, receive, send):
        await ae.to_thread(time.sleep, 0.02)
        await send(START)

    options = {"timeout": lambda scope: 600 if scope["path"] == "/slow" else 0, "name": lambda scope: "any"}
    slow = Client(path="/slow")
    assert (await slow.ask(app, **options), await Client().ask(app, **options)) == (200, 504)
    assert slow.scope["asyncexec.request"].busy_seconds >= 0.02
    with pytest.raises(ValueError, match="timeout"):
        RequestMiddleware(app, timeout=-1)


# Under uvicorn


@pytest.fixture(params=["alone", "among others"])
def app(request):
    """Starlette's own kind of middleware moves the handler to another task, and has a ``receive`` of its own."""

    async def pass_on(request, call_next):
        return await call_next(request)

    app = FastAPI()
    if request.param != "alone":
        app.middleware("http")(pass_on)
    app.add_middleware(RequestMiddleware, timeout=lambda scope: 0.3 if scope["query_string"] == b"hurry" else PATIENCE)
    if request.param != "alone":
        app.middleware("http")(pass_on)
    return app


@pytest.fixture
def serve(app, caplog):
    @contextlib.asynccontextmanager
    async def serve():
        server = uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=0, log_config=None))
        running = asyncio.create_task(server.serve())
        await until(lambda: server.started)
        address = f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
        try:
            async with httpx.AsyncClient(base_url=address, timeout=PATIENCE, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            await running
        assert not [record for record in caplog.records if record.levelno >= logging.WARNING], caplog.text

    return serve


async def leave_when(condition, client, path):
    _, writer = await asyncio.open_connection("127.0.0.1", client.base_url.port)
    writer.write(b"GET %s HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n" % path.encode())
    await until(condition)
    writer.close()


async def test_timeouts_and_clients_that_leave_stop_both_kinds_of_handler(app, serve):
    spinners = [Spinner() for _ in range(4)]

    @app.get("/async/{number}")
    async def awaiting(number: int):
        await ae.to_thread(spinners[number])

    @app.get("/def/{number}")
    def blocking(number: int):
        spinners[number]()

    async with serve() as client:
        for number, kind in enumerate(["async", "def"]):
            response = await client.get(f"/{kind}/{number}?hurry")
            assert (response.status_code, response.json()) == (504, {"error": "The answer was not ready in 0.3 s."})
            await leave_when(spinners[number + 2].running.is_set, client, f"/{kind}/{number + 2}")
        await until(lambda: all(spinner.stopped.is_set() for spinner in spinners))


async def test_a_large_upload_arrives_whole(app, serve):
    @app.post("/")
    async def upload(request: Request):
        return int(await ae.to_thread(np.sum, np.frombuffer(await request.body(), np.uint8)))

    data = np.random.default_rng(0).integers(0, 256, 20 * 2**20, np.uint8)
    async with serve() as client:
        assert (await client.post("/", content=data.tobytes())).json() == data.sum()


async def test_streamed_responses_and_background_tasks_outlast_the_timeout_and_the_client(app, serve):
    spinner, done = Spinner(), []

    def chunks(is_endless):
        for number in range(2):
            yield str(number)
            time.sleep(0.2)
        if is_endless:
            spinner()

    async def afterwards():
        await asyncio.sleep(0.05)
        done.append(float(await ae.to_thread(lambda: ae.asarray(1.0) + 1)))

    @app.get("/{is_endless}")
    async def streamed(is_endless: bool, background: BackgroundTasks):
        background.add_task(afterwards)
        return StreamingResponse(ae.stream(chunks, is_endless))

    async with serve() as client:
        assert (await client.get("/0?hurry")).text == "01"
        await until(lambda: done)
        await leave_when(spinner.running.is_set, client, "/1")
        await until(lambda: spinner.stopped.is_set() and len(done) == 2)
    assert done == [2, 2]
