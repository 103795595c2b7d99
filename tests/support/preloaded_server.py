"""The example server under gunicorn, which imports it once and then forks its workers."""

import contextlib
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import asyncexec as ae
from tests.support.examples import import_example, load_model, make_batch
from tests.support.processes import ROOT, environment
from tests.support.stall import PATIENCE


def create_app():
    """Runs before the fork, and leaves a default executor with threads, and the weights as its handles."""
    model = load_model().convert(ae.asarray)
    model(*map(ae.asarray, make_batch(1, 8))).resolve()
    ae.sync.drain()
    return import_example("server").create_app(model, timeout=PATIENCE, max_wait=PATIENCE)


@contextlib.contextmanager
def preloaded_server(workers):
    """Gives the server's address on 127.0.0.1, and its workers' process ids. It must end cleanly."""
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        command = [sys.executable, "-m", "gunicorn", "--preload", f"--workers={workers}", "--no-control-socket"]
        command += ["--worker-class=uvicorn.workers.UvicornWorker", f"--bind=fd://{listener.fileno()}"]
        with log.open("w") as errors:
            process = subprocess.Popen(
                [*command, f"{__name__}:create_app()"],
                cwd=ROOT,
                env=environment(),
                pass_fds=[listener.fileno()],
                stderr=errors,
            )
        try:
            deadline = time.monotonic() + 3 * PATIENCE
            while len(started := re.findall(r"\[(\d+)\].*startup complete", log.read_text())) < workers:
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}", list(map(int, started))
        finally:
            process.terminate()
            status = process.wait(2 * PATIENCE)
        assert status == 0 and "Traceback" not in log.read_text(), log.read_text()
