"""Strings, dates and records, which live on the host."""

import datetime

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits
from tests.support.twins import run_twice

WORDS = np.array(["pear", "fig", "", "banana"])
DAYS = np.array(["2024-02-28", "2023-01-01", "NaT", "2024-03-01"], "M8[D]")
RECORDS = np.array([(2, 1.5, "b"), (1, 2.5, "a"), (3, 0.5, "c")], [("id", "i4"), ("score", "f8"), ("tag", "U2")])


@pytest.mark.parametrize("dtype", ["U6", "S6", np.dtypes.StringDType()])
def test_strings(any_mode, dtype):
    def program(x):
        fig = b"fig" if dtype == "S6" else "fig"
        results = [x + x, x == fig, x < x[::-1], np.sort(x), np.argsort(x), np.strings.str_len(x), x[x != fig]]
        results += [np.concatenate([x, x[:1]]), np.where(x == fig, x[::-1], x), x[[0, 0]], np.strings.isalpha(x)]
        x[0] = "a long word"
        x[2:] = x[:2]
        return results

    run_twice(program, WORDS.astype(dtype))


@pytest.mark.parametrize("dtype", ["U6", np.dtypes.StringDType()])
def test_one_string_keeps_the_dtype_of_its_array(any_mode, dtype):
    x = ae.asarray(WORDS.astype(dtype))
    for word in (x[1], np.take(x, 1)):
        assert (word.dtype, word.item(), str(word), bool(word == "fig")) == (x.dtype, "fig", "fig", True)
    assert (x[1] + "s").item() == "figs"
    assert np.strings.upper(x).tolist() == ["PEAR", "FIG", "", "BANANA"]


def test_dates(any_mode):
    def program(x):
        gaps = x - np.datetime64("2024-01-01T12")
        results = [gaps, gaps / np.timedelta64(1, "D"), gaps[:2].mean(), x.max(), np.isnat(x), np.sort(x), x + 1]
        results += [x.astype("M8[M]"), x.astype("U10").astype("M8"), x[0] - x[1], x > np.datetime64("2024")]
        x[0] = "2000-01-01"
        x[1] = datetime.date(2001, 1, 1)
        x += np.timedelta64(1, "W")
        return results

    run_twice(program, DAYS)
    assert (ae.asarray(DAYS[:2]) > datetime.date(2024, 1, 1)).tolist() == [True, False]


def test_records(any_mode):
    def program(x):
        scores, first, pair = x["score"], x[0], x[["id", "tag"]]
        ordered = np.sort(x, order="score")
        scores *= 2
        first["id"] = 9
        x[1] = (7, 7.5, "z")
        x["tag"][2] = "y"
        x[2]["score"] += 1
        return scores, first, pair, ordered, x[x["id"] > 3], x == x[::-1], np.concatenate([x, x])

    run_twice(program, RECORDS)
    with pytest.raises(ValueError, match="no field"):
        ae.asarray(RECORDS)["name"]


def test_they_stay_on_the_host_beside_an_accelerator(use_executor):
    host, _ = use_executor([Cpu(1), Emulated()]).devices
    for array in (WORDS, DAYS, RECORDS):
        result = np.sort(ae.asarray(array))
        assert result.device == host
        assert_same_bits(result, np.sort(array))
