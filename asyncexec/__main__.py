"""``python -m asyncexec``: describe the installation, list the devices, or profile a script."""

from __future__ import annotations

import argparse
import atexit
import importlib.machinery
import importlib.metadata
import os
import runpy
import sys

import numpy as np

from ._devices.cores import default_workers
from ._devices.discovery import default_backends
from ._fusion.machine_code import why_unavailable
from ._profiling.profile import Profile, checked_suffix
from ._profiling.recording import Recording
from ._runtime import records
from ._runtime.blas import describe_blas
from ._runtime.executor import Executor
from ._runtime.lifetimes import close_at_exit


def _print_info() -> None:
    own_modules = [module for name, module in sys.modules.items() if name.startswith(f"{__package__}.")]
    loaders = [getattr(module, "__loader__", None) for module in own_modules]
    compiled = any(isinstance(loader, importlib.machinery.ExtensionFileLoader) for loader in loaders)
    with Executor([]) as executor:
        facts = {
            "version": importlib.metadata.version("asyncexec"),
            "numpy": np.__version__,
            "compiled": "yes" if compiled else "no",
            "jit": f"no ({reason})" if (reason := why_unavailable()) else "yes",
            "workers": executor._runtime.host.pool.capacity,
            "blas": describe_blas(),
        }
    for name, fact in facts.items():
        print(f"{name}: {fact}")


def _list_devices() -> None:
    backends = default_backends()
    with Executor(backends) as executor:
        for home, backend in zip(executor._runtime.homes, backends, strict=True):
            workers = home.pool.capacity
            print(f"{home.device}  {type(backend).__name__}, {workers} worker{'' if workers == 1 else 's'}")


def _profile_script(script: str, arguments: list[str], output: str | None) -> None:
    recording = Recording()
    records.runtime_watchers.append(recording.attach)  # the script may make executors of its own
    # At exit, so that the script's threads and its own exit handlers are recorded too, however it ends.
    atexit.register(_report, recording, output, os.getpid())
    sys.argv = [script, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    runpy.run_path(script, run_name="__main__")


def _report(recording: Recording, output: str | None, process: int) -> None:
    if os.getpid() != process:
        return  # a child that the script forked
    close_at_exit()
    profile = Profile(recording)
    try:
        if output is not None:
            profile.save(output)
    except OSError as error:
        print(f"{profile}", flush=True)
        print(f"cannot save the profile: {error}", file=sys.stderr, flush=True)
        os._exit(1)  # the only way in which an exit handler can change the status
    print(profile)


def _output_path(text: str) -> str:
    """Checked before the script runs, which may take long, and may change directory."""
    try:
        checked_suffix(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    path = os.path.abspath(text)
    if os.path.isdir(path) or not os.access(os.path.dirname(path), os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write to {text!r}")
    return path


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m asyncexec")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the versions, whether the core is compiled, and the number of workers")
    commands.add_parser("devices", help="list the devices that an executor has by default")
    profile = commands.add_parser(
        "profile", help="run a script, and print its time by op and its copies by line", usage=_PROFILE_USAGE
    )
    profile.add_argument(
        "-o", dest="output", metavar="FILE", type=_output_path, help="also save a Chrome trace (.json) or an .svg"
    )
    profile.add_argument("script", metavar="SCRIPT [ARGS]", nargs=argparse.REMAINDER, help="what to run")
    options = parser.parse_args()
    try:
        default_workers()
    except ValueError as error:
        parser.exit(2, f"{parser.prog}: error: {error}\n")
    if options.command == "info":
        _print_info()
    elif options.command == "devices":
        _list_devices()
    elif not options.script or not os.path.exists(options.script[0]):
        profile.error(f"there is no script {options.script[0]!r}" if options.script else "SCRIPT is required")
    else:
        _profile_script(options.script[0], options.script[1:], options.output)


_PROFILE_USAGE = "%(prog)s [-o FILE] SCRIPT [ARGS]"

if __name__ == "__main__":
    _main()
