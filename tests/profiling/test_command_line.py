import importlib.metadata
import json

import numpy as np
import pytest

from tests.support.processes import run_python

SCRIPT = """\
import os, sys, threading
import numpy as np
import asyncexec as ae
from neighbour import GREETING

print(GREETING, __name__, sys.argv[1:])
os.chdir("..")
with ae.Executor([ae.devices.Emulated()]):
    np.tanh(ae.asarray(np.ones(4))).resolve()
threading.Timer(0.05, ae.submit, [np.ones, 3]).start()
sys.exit(3)
"""


def command(*arguments):
    return run_python("-m", "asyncexec", *arguments)


def test_info():
    result = run_python("-m", "asyncexec", "info", ASYNCEXEC_NUM_THREADS="3")
    facts = dict(line.split(": ") for line in result.stdout.splitlines())
    assert list(facts) == ["version", "numpy", "compiled", "jit", "workers", "blas"]
    assert (facts["version"], facts["numpy"]) == (importlib.metadata.version("asyncexec"), np.__version__)
    assert {facts["compiled"], facts["jit"].split()[0]} <= {"yes", "no"}
    assert facts["workers"] == "3"


def test_devices():
    result = command("devices")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("/job:localhost/replica:0/task:0/device:CPU:0  Cpu, ")


def test_profile_runs_a_script_as_python_would_and_sees_all_its_executors(tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "script.py").write_text(SCRIPT)
    (tmp_path / "code" / "neighbour.py").write_text("GREETING = 'hello'")
    monkeypatch.chdir(tmp_path)
    result = command("profile", "-o", "trace.json", "code/script.py", "-o", "--", "--help")
    assert (result.returncode, result.stderr) == (3, "")
    assert result.stdout.startswith("hello __main__ ['-o', '--', '--help']\nOp ")
    assert result.stdout.count("script.py:9") == 2
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sorted(event["name"] for event in events if event["ph"] == "X") == ["_Send", "_Send", "submit", "tanh"]


def test_a_script_that_fails_still_has_its_profile(tmp_path):
    (tmp_path / "script.py").write_text("import asyncexec as ae\n(ae.asarray(1) + 1).resolve()\nraise KeyError('no')")
    result = command("profile", "-o", tmp_path / "picture.svg", tmp_path / "script.py")
    assert result.returncode == 1 and "KeyError: 'no'" in result.stderr and "\nadd " in result.stdout
    assert "add" in (tmp_path / "picture.svg").read_text()


def test_an_output_that_can_no_longer_be_written(tmp_path):
    (tmp_path / "script.py").write_text(f"import os\nos.mkdir({str(tmp_path / 'trace.json')!r})")
    result = command("profile", "-o", tmp_path / "trace.json", tmp_path / "script.py")
    assert result.returncode == 1 and "cannot save the profile" in result.stderr and "No ops ran" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ([], "required"),
        (["profile"], "SCRIPT is required"),
        (["profile", "absent.py"], "no script 'absent.py'"),
        (["profile", "-o", "out.png", "script.py"], ".json"),
        (["profile", "-o", "absent/out.svg", "script.py"], "cannot write"),
    ],
)
def test_mistakes_are_named_before_the_script_runs(tmp_path, monkeypatch, arguments, text):
    (tmp_path / "script.py").write_text("print('ran')")
    monkeypatch.chdir(tmp_path)
    result = command(*arguments)
    assert (result.returncode, result.stdout) == (2, "") and text in result.stderr


@pytest.mark.parametrize(
    ("arguments", "text"), [(["info"], "many"), (["devices"], "1000000000"), (["profile", __file__], "0")]
)
def test_a_bad_number_of_threads_gives_a_message_and_no_traceback(arguments, text):
    result = run_python("-m", "asyncexec", *arguments, ASYNCEXEC_NUM_THREADS=text)
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert "ASYNCEXEC_NUM_THREADS must be a positive integer" in result.stderr
