"""docs/examples/generate.py and its model, distilgpt2."""

import numpy as np
import pytest

import asyncexec as ae
from tests.support.checks import assert_same_bits
from tests.support.examples import EXAMPLES, import_example
from tests.support.processes import run_python

gpt2 = import_example("gpt2")
generate = import_example("generate")
PROMPT = "Monday, Tuesday, Wednesday,"


@pytest.fixture(scope="module")
def model():
    return gpt2.load()


@pytest.fixture
def on_handles(model, executor):
    return model.convert(lambda array: ae.asarray(array, copy=False))


def encode(model, text):
    return list(model.tokenizer.encode(text).ids)


def test_the_cache_gives_the_scores_of_a_whole_pass_and_handles_give_the_same_bits(model, on_handles):
    ids = np.array(encode(model, "The quick brown fox jumps over the lazy"))

    def in_two_steps(model):
        cache = gpt2.new_cache(model, len(ids))
        gpt2.next_logits(model, ids[:-1], cache, 0)
        return gpt2.next_logits(model, ids[-1:], cache, len(ids) - 1)

    whole = gpt2.next_logits(model, ids, gpt2.new_cache(model, len(ids)), 0)
    np.testing.assert_allclose(in_two_steps(model), whole, atol=1e-3)
    assert_same_bits(in_two_steps(on_handles), in_two_steps(model))


@pytest.mark.parametrize("text", [PROMPT, "🙂🙂🙂🙂"])
async def test_the_streamed_text_is_that_of_the_same_code_on_arrays(model, executor, text):
    prompt, pieces = encode(model, text), []

    async def send(piece):
        pieces.append(piece)

    await generate.continue_text(model, prompt, 12, send)
    assert len(pieces) > 1
    assert "".join(pieces) == model.tokenizer.decode(list(gpt2.generate(model, prompt, 12)))


def test_the_command_continues_its_prompt():
    result = run_python(EXAMPLES / "generate.py", PROMPT, "--tokens", "3")
    assert (result.returncode, result.stdout) == (0, f"{PROMPT} Thursday, Friday\n"), result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([""], "prompt is empty"), (["a", "--tokens", "2000"], "more than 1024"), (["a", "--model", "."], "cannot load")],
)
def test_bad_arguments_are_named(arguments, message):
    result = run_python(EXAMPLES / "generate.py", *arguments)
    assert result.returncode and message in result.stderr and "Traceback" not in result.stderr
