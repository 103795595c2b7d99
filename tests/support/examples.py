"""The scripts under docs/examples, as modules, and the model that they share."""

import functools
import importlib
import sys

from tests.support.processes import ROOT

EXAMPLES = ROOT / "docs" / "examples"
SAMPLE = EXAMPLES / "sentences.txt"


def import_example(name):
    """The examples import each other by their bare names, as scripts in one folder do."""
    if str(EXAMPLES) not in sys.path:
        sys.path.append(str(EXAMPLES))
    return importlib.import_module(name)


@functools.cache
def load_model():
    """The real model, on NumPy arrays: ``model(ids, mask)``. ``model.convert(ae.asarray)`` is the same on handles."""
    return import_example("minilm").load()


def make_batch(sentences, tokens):
    """``ids`` and ``mask`` for that many texts of exactly that many tokens, cut from the sample file."""
    lines = SAMPLE.read_text(encoding="utf-8").splitlines()
    rows, _ = load_model().tokenize([" ".join(lines[first % len(lines) :] + lines) for first in range(sentences)])
    return import_example("minilm").pad([row[: tokens - 1] + row[-1:] for row in rows])
