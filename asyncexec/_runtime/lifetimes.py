"""The process's runtimes, and what becomes of them at exit and at a fork."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import weakref

from .._scheduler.cancellation import abandon_pure
from .runtime import Runtime, live_runtimes

# With those that rest. The callback is built in, since one in Python would swallow a Ctrl-C.
_all_runtimes: set[weakref.ref[Runtime]] = set()
# Before multiprocessing closes its queues and pools, which a kernel may be using.
_EXIT_PRIORITY = 100


def register(runtime: Runtime) -> None:
    _all_runtimes.add(weakref.ref(runtime, _all_runtimes.discard))
    _child_exit.watch()


@atexit.register
def close_at_exit() -> None:
    # Oldest first and one at a time: an impure kernel that is finishing may still use another executor.
    while live_runtimes:
        runtime = next(iter(live_runtimes.copy()), None)
        if runtime is not None:
            for call in runtime.scheduler.budget.calls.copy():
                call.cancel("the call was cancelled at interpreter exit")
            runtime.begin_close(abandon_pure)
            runtime.service.join()
            live_runtimes.pop(runtime, None)


class _ChildExit:
    """A child of multiprocessing leaves through ``os._exit``, and runs only that module's own exit handlers."""

    def __init__(self) -> None:
        self._watched_process = 0

    def watch(self) -> None:
        util = sys.modules.get("multiprocessing.util")
        if util is None or self._watched_process == os.getpid():
            return
        self._watched_process = os.getpid()
        if util.process.parent_process() is not None:
            self._add_handler()
        else:  # perhaps a child that is still importing the main module, and will clear its handlers after that
            util.register_after_fork(self, _ChildExit._add_handler)

    def _add_handler(self) -> None:
        sys.modules["multiprocessing.util"].Finalize(None, self._close, exitpriority=_EXIT_PRIORITY)

    def _close(self) -> None:
        if _threads_that_delay_exit():  # they may need the executors, and some end only after these handlers
            threading.Thread(target=self._close_last, name="asyncexec exit", daemon=False).start()
        else:
            close_at_exit()

    def _close_last(self) -> None:
        while threads := _threads_that_delay_exit():
            threads[0].join()
        close_at_exit()


def _threads_that_delay_exit() -> list[threading.Thread]:
    others = (thread for thread in threading.enumerate() if thread is not threading.current_thread())
    return [thread for thread in others if not thread.daemon and thread.is_alive() and thread.name != "asyncexec exit"]


_child_exit = _ChildExit()


def _forget_in_child() -> None:
    for reference in _all_runtimes.copy():
        runtime = reference()
        if runtime is not None and (runtime in live_runtimes or not runtime.stopped):
            runtime.closed = runtime.stopped = runtime.forked = True
            runtime.runs_inline = False
    live_runtimes.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
