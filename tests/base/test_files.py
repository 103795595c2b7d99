"""Every file that the library writes replaces the old one whole or not at all."""

import json
import os
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest

import asyncexec as ae
from tests.support.harness import isolated, limited, on_linux
from tests.support.interruptions import both_kinds, each_point


def small_profile():
    with ae.profile() as profile:
        (ae.asarray(np.ones(3)) + 1).resolve()
    return profile


@on_linux
@isolated
def test_a_full_disk_leaves_the_earlier_profile_whole():
    profile = small_profile()
    for name in ("profile.json", "profile.svg"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            profile.save(path)
            before = path.read_bytes()
            with limited("RLIMIT_FSIZE", 20), pytest.raises(OSError):
                profile.save(path)
            assert path.read_bytes() == before and os.listdir(folder) == [name]


@both_kinds
@pytest.mark.filterwarnings("ignore::ResourceWarning")  # of a file whose ``open`` was interrupted as it returned
def test_an_interrupted_save_of_a_profile_leaves_one_whole_file_or_the_other(executor, tmp_path, error_type):
    profile, path = small_profile(), tmp_path / "profile.json"
    for point in each_point(error_type):
        path.write_text("{}")
        with point:
            profile.save(path)
        assert list(json.loads(path.read_text())) in ([], ["traceEvents", "displayTimeUnit"]), point


@on_linux
def test_a_profile_can_go_into_a_pipe(executor, tmp_path):
    path, received = tmp_path / "pipe.json", []
    os.mkfifo(path)
    reader = threading.Thread(target=lambda: received.append(path.read_text()), daemon=True)
    reader.start()
    small_profile().save(path)
    reader.join(30)
    assert "traceEvents" in received[0] and path.is_fifo()
