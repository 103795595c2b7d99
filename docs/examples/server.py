"""Serve sentence embeddings, and search them, over HTTP, on 127.0.0.1.

python docs/examples/server.py
curl -d '{"texts": ["Hello, world."]}' http://127.0.0.1:8000/embed
"""

import argparse
import contextlib
import itertools
import json
import math
import sys
from typing import Annotated

import numpy as np

import asyncexec as ae
from asyncexec.asgi import RequestMiddleware

try:
    import minilm
    import prometheus_client as prometheus
    import uvicorn
    from fastapi import Depends, FastAPI, Request, Response
    from fastapi.responses import JSONResponse
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
    from pydantic import BaseModel, Field, ValidationError
    from starlette.exceptions import HTTPException
    from starlette.requests import ClientDisconnect
except ImportError as error:
    sys.exit(f"This example needs the extra 'server' ({error.__cause__ or error}). Run: pip install -U '.[server]'")

MAX_ITEMS = 32  # texts or vectors in one request
MAX_BODY_BYTES = 2**20
WIDTH = 384
# A request with more text than this gains nothing from a batch, and would hold up the others in it.
BATCHED_CHARACTERS = 1000
# One forward pass takes at most this many tokens, padding included, which bounds its memory.
PASS_TOKENS = 2048
# Requests are admitted while less than half of this is pending. A forward pass is about 460 nodes, and a request
# that waits for its batch counts as one.
MAX_PENDING_NODES = 4000
GAUGES = ("pending_nodes", "pending_bytes", "set_aside", "waiting_requests", "waiting_calls", "running_calls")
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


Text = Annotated[str, Field(pattern=r"\S")]
Number = Annotated[float, Field(gt=-1e15, lt=1e15)]  # so that no score overflows
Vector = Annotated[list[Number], Field(min_length=WIDTH, max_length=WIDTH)]
Some = Field(min_length=1, max_length=MAX_ITEMS)


class Query(BaseModel, strict=True):
    texts: Annotated[list[Text], Some] = []
    vectors: Annotated[list[Vector], Some] = []
    top: Annotated[int, Field(ge=1, le=100)] = 5


async def read_query(request: Request):
    """FastAPI would read a body of any size, and would refuse the content type that ``curl -d`` sends."""
    body = bytearray()
    with contextlib.suppress(ClientDisconnect):
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, f"The body is over {MAX_BODY_BYTES} bytes.")
    try:
        return Query.model_validate(json.loads(body))
    except ValidationError as error:
        first = error.errors()[0]
        name, *positions = first["loc"] or ["The body"]
        status = 413 if first["type"] == "too_long" and not positions else 422
        raise HTTPException(status, f"{name}{''.join(f'[{i}]' for i in positions)}: {first['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON in UTF-8 ({error}).") from None


class Metrics:
    def __init__(self):
        self.registry = prometheus.CollectorRegistry()
        self.registry.register(self)
        shared = {"namespace": "asyncexec", "registry": self.registry}
        self.answers = prometheus.Counter("answers", "Answers given.", ["path", "status"], **shared)
        self.queued = prometheus.Histogram("queued_seconds", "Waits for admission and threads.", ["path"], **shared)
        self.busy = prometheus.Histogram("busy_seconds", "Time in the executor's threads.", ["path"], **shared)

    def collect(self):
        for name, value in read_stats().items():
            family = GaugeMetricFamily if name in GAUGES else CounterMetricFamily
            yield family(f"asyncexec_{name}", f"The executor's {name}.", value)

    async def observe(self, request, call_next):
        response, path = await call_next(request), request.url.path
        if path in ("/embed", "/insert", "/search"):
            self.answers.labels(path, response.status_code).inc()
            if response.status_code == 200:
                self.queued.labels(path).observe(request.scope["asyncexec.request"].queued_seconds)
                self.busy.labels(path).observe(request.scope["asyncexec.request"].busy_seconds)
        return response


def read_stats():
    stats = ae.current_executor().stats()
    return {name: getattr(stats, name) for name in (*COUNTERS, *GAUGES)}


async def refuse(request, error):
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


def create_app(model, *, timeout=30, max_wait=1, capacity=10_000):
    """A request has ``timeout`` seconds to be answered, of which it may spend ``max_wait`` waiting for room."""
    api, metrics = FastAPI(exception_handlers={HTTPException: refuse}), Metrics()
    api.add_middleware(RequestMiddleware, timeout=timeout, max_wait=max_wait)
    api.middleware("http")(metrics.observe)

    async def embed_texts(query):
        if not query.texts:
            raise HTTPException(422, 'Send JSON such as {"texts": ["Hello, world."]}.')
        return await api.state.embedder.embed(query.texts)

    async def vectors_of(query):
        return np.array(query.vectors, np.float32) if query.vectors else (await embed_texts(query))[0]

    @api.post("/embed")
    async def embed(query: Annotated[Query, Depends(read_query)]):
        vectors, cut = await embed_texts(query)
        return JSONResponse({"embeddings": vectors.tolist(), "truncated": cut})

    @api.post("/insert")
    async def insert(query: Annotated[Query, Depends(read_query)]):
        return {"ids": await api.state.index.insert(await vectors_of(query))}

    @api.post("/search")
    async def search(query: Annotated[Query, Depends(read_query)]):
        return {"matches": await api.state.index.search((await vectors_of(query), query.top))}

    # The executor starts here and not above, so under a server that forks each worker has its own.
    @contextlib.asynccontextmanager
    async def lifespan(app):
        async with ae.Executor(max_pending_nodes=MAX_PENDING_NODES) as executor:
            ae.set_default_executor(executor)  # handlers do not inherit this task's context
            api.state.embedder, api.state.index = Embedder(model), Index(capacity)
            yield

    # The figures are outside the middleware, so that they can be read during an overload.
    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.get("/stats")(read_stats)

    @app.get("/metrics")
    def scrape():
        return Response(prometheus.generate_latest(metrics.registry), media_type=prometheus.CONTENT_TYPE_LATEST)

    app.mount("/", api)
    return app


def load_app(folder=None, **options):
    """For another server: ``gunicorn --preload -k asgi 'server:load_app()'``."""
    return create_app(minilm.load(folder), **options)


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
