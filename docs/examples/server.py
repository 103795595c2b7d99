"""Serve sentence embeddings, and search them, over HTTP, on 127.0.0.1.

python docs/examples/server.py
curl -d '{"texts": ["Hello, world."]}' http://127.0.0.1:8000/embed
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import math
import sys

import anyio
import numpy as np

import asyncexec as ae

try:
    import minilm
    import prometheus_client as prometheus
    import uvicorn
    from starlette.applications import Starlette
    from starlette.exceptions import HTTPException
    from starlette.requests import ClientDisconnect
    from starlette.responses import JSONResponse, Response
    from starlette.routing import Route
except ImportError as error:
    sys.exit(f"This example needs the extra 'server' ({error.__cause__ or error}). Run: pip install -U '.[server]'")

MAX_ITEMS = 32  # texts or vectors in one request
MAX_BODY_BYTES = 2**20
MAX_TOP = 100
WIDTH = 384
# A request with more text than this gains nothing from a batch, and would hold up the others in it.
BATCHED_CHARACTERS = 1000
# One forward pass takes at most this many tokens, padding included, which bounds its memory.
PASS_TOKENS = 2048
# Requests are admitted while less than half of this is pending. A forward pass is about 460 nodes, and a request
# that waits for its batch counts as one.
MAX_PENDING_NODES = 4000
EXPECTED = 'Send JSON such as {"texts": ["Hello, world."]}.'
GAUGES = ("pending_nodes", "pending_bytes", "waiting_requests")
COUNTERS = ("submitted", "completed", "failed", "cancelled", "dropped", "rejected_requests")


class Embedder:
    def __init__(self, model):
        # No copy, so the workers of a server that forks share the weights.
        self.model = model.convert(lambda array: ae.asarray(array, copy=False))

    async def embed(self, texts):
        """A vector for each text, and the positions of the texts that were cut."""
        if sum(map(len, texts)) <= BATCHED_CHARACTERS:
            return await self.embed_together(texts)
        return await ae.to_thread(self.embed_texts, texts)

    @ae.batched(max_batch_size=32)
    def embed_together(self, requests):
        vectors, cut = self.embed_texts([text for texts in requests for text in texts])
        return [
            (vectors[start:end], [position - start for position in cut if start <= position < end])
            for start, end in itertools.pairwise(itertools.accumulate(map(len, requests), initial=0))
        ]

    def embed_texts(self, texts):
        rows, cut = self.model.tokenize(texts)
        vectors = np.empty((len(rows), WIDTH), np.float32)
        for positions in passes([len(row) for row in rows]):
            ids, mask = minilm.pad([rows[position] for position in positions])
            vectors[positions] = self.model(ae.asarray(ids), ae.asarray(mask)).resolve()
        return vectors, cut


def passes(lengths):
    """Lists of positions. Texts of like length share a forward pass, so that little of it is padding."""
    positions = []
    for position in sorted(range(len(lengths)), key=lengths.__getitem__):
        padded = (len(positions) + 1) * lengths[position]
        if positions and (padded > PASS_TOKENS or lengths[position] > 2 * lengths[positions[0]]):
            yield positions
            positions = []
        positions.append(position)
    yield positions


class Index:
    """Vectors, searched by their dot product with a query."""

    def __init__(self, capacity):
        self.table = ae.Variable(np.zeros((capacity, WIDTH), np.float32))
        self.count = 0

    async def insert(self, vectors):
        start, end = self.count, self.count + len(vectors)
        if end > len(self.table):
            raise HTTPException(507, f"The table has room for {len(self.table) - start} more vectors.")
        # The rows are taken from here on, so they must be written even if this request's client leaves.
        with ae.group(shield=True):
            written = self.table.assign_at(slice(start, end), vectors)
        self.count = end
        await written
        return list(range(start, end))

    @ae.batched(max_batch_size=32)
    def search(self, requests):
        """For each request's ``(queries, top)``, a list of matches for each query."""
        count = self.count  # read first: the writes of these rows were called before the product below is
        queries = np.concatenate([queries for queries, _ in requests])
        scores = iter((self.table @ queries.T).resolve()[:count].T)
        return [[best(next(scores), top) for _ in queries] for queries, top in requests]


def best(scores, top):
    ids = np.argpartition(-scores, top)[:top] if top < len(scores) else range(len(scores))
    return [{"id": int(i), "score": float(scores[i])} for i in sorted(ids, key=lambda i: (-scores[i], i))]


class Metrics:
    def __init__(self):
        self.registry = registry = prometheus.CollectorRegistry()
        self.answers = prometheus.Counter("answers", "Answers given.", ["path", "status"], registry=registry)
        self.queued = prometheus.Histogram("queued_seconds", "Waits for admission.", ["path"], registry=registry)
        self.busy = prometheus.Histogram("busy_seconds", "Time in the executor's threads.", ["path"], registry=registry)
        registry.register(self)

    def collect(self):
        stats = ae.current_executor().stats()
        families = prometheus.metrics_core
        for names, family in (GAUGES, families.GaugeMetricFamily), (COUNTERS, families.CounterMetricFamily):
            for name in names:
                yield family(f"asyncexec_{name}", f"The executor's {name}.", getattr(stats, name))


def create_app(model, *, timeout=30, max_wait=1, capacity=10_000):
    """A request has ``timeout`` seconds to be answered, of which it may spend ``max_wait`` waiting for room."""
    metrics = Metrics()

    # The executor starts here and not above, so under a server that forks each worker has its own.
    @contextlib.asynccontextmanager
    async def lifespan(app):
        async with ae.Executor(max_pending_nodes=MAX_PENDING_NODES) as executor:
            ae.set_default_executor(executor)  # handlers do not inherit this task's context
            app.state.embedder, app.state.index = Embedder(model), Index(capacity)
            yield

    async def vectors_of(state, content):
        if isinstance(content, dict) and "vectors" in content:
            return parse_vectors(content)
        return (await state.embedder.embed(parse_texts(content)))[0]

    async def embed(state, content):
        vectors, cut = await state.embedder.embed(parse_texts(content))
        return {"embeddings": vectors.tolist(), "truncated": cut}

    async def insert(state, content):
        return {"ids": await state.index.insert(await vectors_of(state, content))}

    async def search(state, content):
        top = parse_top(content)
        return {"matches": await state.index.search((await vectors_of(state, content), top))}

    async def answer(work, path, state, content):
        try:
            async with ae.request(timeout=timeout, max_wait=max_wait) as request:
                result = await work(state, content)
        except ae.OverloadError:
            return refusal(503, "The server is busy. Try again shortly.", {"Retry-After": "1"})
        except TimeoutError:
            return refusal(504, f"The answer was not ready in {timeout:g} s. Send less at a time.")
        except HTTPException as error:
            return await refuse(None, error)
        metrics.queued.labels(path).observe(request.queued_seconds)
        metrics.busy.labels(path).observe(request.busy_seconds)
        return JSONResponse(result)

    def route(path, work):
        async def endpoint(http):
            response = Response(status_code=499)  # for a client that has gone
            try:
                content = parse_json(await read_body(http, timeout))
            except HTTPException as error:
                response = await refuse(http, error)
            else:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(cancel_on_disconnect, http, tasks.cancel_scope)
                    response = await answer(work, path, http.app.state, content)
                    tasks.cancel_scope.cancel()
            metrics.answers.labels(path, response.status_code).inc()
            return response

        return Route(path, endpoint, methods=["POST"])

    async def stats(http):
        counters = ae.current_executor().stats()
        return JSONResponse({name: getattr(counters, name) for name in (*COUNTERS, *GAUGES)})

    async def scrape(http):
        return Response(prometheus.generate_latest(metrics.registry), media_type=prometheus.CONTENT_TYPE_LATEST)

    async def refuse(http, error):
        return refusal(error.status_code, error.detail, error.headers)

    routes = [route("/embed", embed), route("/insert", insert), route("/search", search)]
    routes += [Route("/stats", stats), Route("/metrics", scrape)]
    return Starlette(routes=routes, exception_handlers={HTTPException: refuse}, lifespan=lifespan)


def load_app(folder=None, **options):
    """For another server: ``gunicorn --preload -k asgi 'server:load_app()'``."""
    return create_app(minilm.load(folder), **options)


def refusal(status, message, headers=None):
    return JSONResponse({"error": message}, status, headers)


async def cancel_on_disconnect(request, scope):
    """Neither uvicorn nor Starlette cancels a handler whose client has gone."""
    while (await request.receive())["type"] != "http.disconnect":
        pass
    scope.cancel()


async def read_body(request, timeout):
    body = bytearray()
    try:
        async with asyncio.timeout(timeout):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise HTTPException(413, f"The body is over {MAX_BODY_BYTES} bytes.")
    except TimeoutError:
        raise HTTPException(408, f"The body did not arrive in {timeout:g} s.", {"Connection": "close"}) from None
    except ClientDisconnect:
        raise HTTPException(499, "The client has gone.") from None
    return body


def parse_json(body):
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON in UTF-8 ({error}). {EXPECTED}") from None


def parse_list(content, name, of_what):
    items = content.get(name) if isinstance(content, dict) else None
    if not isinstance(items, list) or not items:
        raise HTTPException(422, f'"{name}" must be a list of at least one {of_what}. {EXPECTED}')
    if len(items) > MAX_ITEMS:
        raise HTTPException(413, f"There are {len(items)} {name}, and a request may have {MAX_ITEMS}.")
    return items


def parse_vectors(content):
    vectors = parse_list(content, "vectors", "list of numbers")
    for position, vector in enumerate(vectors):
        if not isinstance(vector, list) or len(vector) != WIDTH or not set(map(type, vector)) <= {int, float}:
            raise HTTPException(422, f"vectors[{position}] is not a list of {WIDTH} numbers.")
        if not all(abs(number) < 1e15 for number in vector):  # so that no score overflows
            raise HTTPException(422, f"vectors[{position}] has a number that is not between -1e15 and 1e15.")
    return np.array(vectors, np.float32)


def parse_top(content):
    top = content.get("top", 5) if isinstance(content, dict) else 5
    if type(top) is not int or not 1 <= top <= MAX_TOP:
        raise HTTPException(422, f'"top" must be a whole number from 1 to {MAX_TOP}.')
    return top


def parse_texts(content):
    texts = parse_list(content, "texts", "string")
    for position, text in enumerate(texts):
        if not isinstance(text, str):
            raise HTTPException(422, f"texts[{position}] is not a string.")
        if not text.strip():
            raise HTTPException(422, f"texts[{position}] is blank.")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise HTTPException(422, f"texts[{position}] has half of a surrogate pair.") from None
    return texts


def seconds(text):
    if not 0 < (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number of seconds")
    return value


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one (default: 8000)")
    parser.add_argument("--timeout", type=seconds, default=30, help="seconds until a request gets 504 (default: 30)")
    parser.add_argument("--max-wait", type=seconds, default=1, help="seconds in line until it gets 503 (default: 1)")
    parser.add_argument("--capacity", type=int, default=10_000, help="vectors that it can hold (default: 10000)")
    parser.add_argument("--model", metavar="FOLDER", help=f"a local copy of {minilm.NAME} (default: download it)")
    arguments = parser.parse_args()
    if not 0 <= arguments.port < 2**16:
        parser.error("--port must be from 0 to 65535")
    if arguments.capacity < 1:
        parser.error("--capacity must be at least 1")
    try:
        app = load_app(
            arguments.model, timeout=arguments.timeout, max_wait=arguments.max_wait, capacity=arguments.capacity
        )
    except minilm.ModelError as error:
        sys.exit(f"error: {error}")
    uvicorn.run(app, host="127.0.0.1", port=arguments.port, lifespan="on")


if __name__ == "__main__":
    main()
