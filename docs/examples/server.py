"""Serve sentence embeddings over HTTP, on 127.0.0.1.

python docs/examples/server.py
curl -d '{"texts": ["Hello, world."]}' http://127.0.0.1:8000/embed
"""

import argparse
import asyncio
import contextlib
import json
import math
import sys

import anyio

import asyncexec as ae

try:
    import minilm
    import uvicorn
    from starlette.applications import Starlette
    from starlette.exceptions import HTTPException
    from starlette.requests import ClientDisconnect
    from starlette.responses import JSONResponse, Response
    from starlette.routing import Route
except ImportError as error:
    sys.exit(f"This example needs the extra 'server' ({error.__cause__ or error}). Run: pip install -U '.[server]'")

MAX_TEXTS = 32
MAX_BODY_BYTES = 2**20
# A request is about 460 nodes, and throttle() admits while under half of this: three requests run at once.
MAX_PENDING_NODES = 2000
EXPECTED = 'Send JSON such as {"texts": ["Hello, world."]}.'
COUNTERS = ("submitted", "completed", "failed", "cancelled", "dropped", "pending_nodes", "pending_bytes")


def create_app(model, *, timeout, max_wait):
    """A request has ``timeout`` seconds to be answered, of which it may spend ``max_wait`` waiting for room."""

    @contextlib.asynccontextmanager
    async def lifespan(app):
        async with ae.Executor(max_pending_nodes=MAX_PENDING_NODES) as executor:
            ae.set_default_executor(executor)  # handlers do not inherit this task's context
            app.state.model = model.convert(ae.asarray)
            yield

    async def compute(model, texts):
        rows, cut = await asyncio.to_thread(model.tokenize, texts)
        ids, mask = minilm.pad(rows)
        try:
            async with asyncio.timeout(max_wait):
                await ae.throttle()
            # Nothing is awaited between throttle() and the enqueue, so this work counts before the next is admitted.
            with ae.group(), ae.no_blocking():
                vectors = await model(ae.asarray(ids), ae.asarray(mask))
        except (TimeoutError, ae.WouldBlockError):
            return refusal(503, "The server is busy. Try again shortly.", {"Retry-After": "1"})
        return JSONResponse({"embeddings": vectors.tolist(), "truncated": cut})

    async def embed(request):
        texts = parse_texts(await read_body(request, timeout))
        response = Response(status_code=499)  # for a client that has gone
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(cancel_on_disconnect, request, tasks.cancel_scope)
            try:
                async with asyncio.timeout(timeout):
                    response = await compute(request.app.state.model, texts)
            except TimeoutError:
                response = refusal(504, f"The embeddings were not ready in {timeout:g} s. Send fewer texts at a time.")
            tasks.cancel_scope.cancel()
        return response

    async def stats(request):
        counters = ae.current_executor().stats()
        return JSONResponse({name: getattr(counters, name) for name in COUNTERS})

    async def refuse(request, error):
        return refusal(error.status_code, error.detail, error.headers)

    return Starlette(
        routes=[Route("/embed", embed, methods=["POST"]), Route("/stats", stats)],
        exception_handlers={HTTPException: refuse},
        lifespan=lifespan,
    )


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


def parse_texts(body):
    try:
        content = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON in UTF-8 ({error}). {EXPECTED}") from None
    texts = content.get("texts") if isinstance(content, dict) else None
    if not isinstance(texts, list) or not texts:
        raise HTTPException(422, f'"texts" must be a list of at least one string. {EXPECTED}')
    if len(texts) > MAX_TEXTS:
        raise HTTPException(413, f"There are {len(texts)} texts, and a request may have {MAX_TEXTS}.")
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
    parser.add_argument("--model", metavar="FOLDER", help=f"a local copy of {minilm.NAME} (default: download it)")
    arguments = parser.parse_args()
    if not 0 <= arguments.port < 2**16:
        parser.error("--port must be from 0 to 65535")
    try:
        model = minilm.load(arguments.model)
    except minilm.ModelError as error:
        sys.exit(f"error: {error}")
    app = create_app(model, timeout=arguments.timeout, max_wait=arguments.max_wait)
    uvicorn.run(app, host="127.0.0.1", port=arguments.port, lifespan="on")


if __name__ == "__main__":
    main()
