"""The real model: the same bits on arrays and on handles, and the same embeddings as another implementation."""

import json
import math
import shutil

import huggingface_hub
import numpy as np
import onnxruntime
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits
from tests.support.examples import SAMPLE, import_example, load_model, make_batch

minilm = import_example("minilm")
LINES = SAMPLE.read_text(encoding="utf-8").splitlines()


@pytest.fixture(scope="module")
def padded_batch():
    """Large enough for every kind of chain in the model to be fused, and NumPy's answer to it."""
    ids, mask = minilm.pad(load_model().tokenize([" ".join(LINES[:4]), *LINES[4:11]])[0])
    assert 0 < mask.mean() < 1
    return ids, mask, load_model()(ids, mask)


def on_handles(ids, mask):
    return load_model().convert(ae.asarray)(ae.asarray(ids), ae.asarray(mask))


@pytest.mark.parametrize("options", [{}, {"execution": "queued"}, {"execution": "blocking"}, {"fuse": False}], ids=repr)
def test_handles_give_the_bits_of_arrays(use_executor, padded_batch, options):
    use_executor(**options)
    ids, mask, expected = padded_batch
    assert_same_bits(on_handles(ids, mask), expected)


@pytest.mark.parametrize("tokens", [2, 16, minilm.MAX_TOKENS])
def test_one_sentence_gives_the_bits_of_arrays(executor, tokens):
    ids, mask = make_batch(1, tokens)
    assert ids.shape == (1, tokens)
    assert_same_bits(on_handles(ids, mask), load_model()(ids, mask))


def test_the_model_runs_on_an_accelerator_if_there_is_one(use_executor, padded_batch):
    use_executor([Cpu(2), Emulated()])
    ids, mask, expected = padded_batch
    result = on_handles(ids, mask)
    assert result.device.device_type == "GPU"
    assert_same_bits(result, expected)


async def test_the_forward_pass_never_waits(executor, stall, padded_batch):
    ids, mask, expected = padded_batch
    stalled = stall(ids)
    with ae.no_blocking():
        result = on_handles(stalled, mask)
    assert not result.done()
    stall.release()
    assert_same_bits(await result, expected)


def test_embeddings_match_onnxruntime(executor):
    from tokenizers import Padding, Tokenizer, Truncation

    texts = [*LINES[:10], "?", "東京 naïve 🙂", " ".join(LINES)]
    repository = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_pretrained(repository).compile()
    encodings = tokenizer.encode_batch(texts, padding=Padding(), truncation=Truncation(256))
    ids, mask = np.array([each.ids for each in encodings]), np.array([each.attention_mask for each in encodings])
    session = onnxruntime.InferenceSession(
        huggingface_hub.hf_hub_download(repository, "onnx/model.onnx"), providers=["CPUExecutionProvider"]
    )
    [states] = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
    expected = np.array([row[kept == 1].mean(axis=0, dtype=np.float64) for row, kept in zip(states, mask, strict=True)])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)

    actual = on_handles(*minilm.pad(load_model().tokenize(texts)[0])).resolve()
    assert actual.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(actual, axis=1), 1, rtol=1e-6)
    assert (actual * expected).sum(axis=1).min() >= 0.9999
    # The tanh form of GELU passes the bound above, and fails this one.
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)


def test_erf_is_within_its_stated_error():
    x = np.concatenate([np.linspace(-6, 6, 100_001), [-1e4, -1e-9, 0, 1e-9, 1e4]]).astype(np.float32)
    assert minilm.erf(x).dtype == np.float32
    np.testing.assert_allclose(minilm.erf(x), list(map(math.erf, x.tolist())), rtol=0, atol=1e-6)


def test_only_a_text_that_does_not_fit_is_cut():
    fits = "word " * (minilm.MAX_TOKENS - 2)
    rows, cut = load_model().tokenize([fits, fits + "more", "short", fits + "more " * 5000])
    assert cut == [1, 3]
    assert len(rows[0]) == minilm.MAX_TOKENS
    assert rows[0] == rows[1] == rows[3]


@pytest.fixture
def folder(tmp_path):
    for name in minilm.FILES:
        shutil.copy(huggingface_hub.hf_hub_download(minilm.NAME, name), tmp_path)
    return tmp_path


def test_a_local_folder_needs_no_hub(folder, monkeypatch):
    batch = make_batch(1, 8)
    monkeypatch.delattr(minilm, "huggingface_hub")
    assert_same_bits(minilm.load(folder)(*batch), load_model()(*batch))


@pytest.mark.parametrize("name", minilm.FILES)
def test_a_damaged_or_missing_file_is_named(folder, name):
    (folder / name).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(minilm.ModelError, match=f"cannot use .*{name}"):
        minilm.load(folder)
    (folder / name).unlink()
    with pytest.raises(minilm.ModelError, match=f"lacks {name}"):
        minilm.load(folder)


def test_another_architecture_is_refused(folder):
    (folder / "config.json").write_text(json.dumps({"model_type": "mpnet", "hidden_act": "gelu"}))
    with pytest.raises(minilm.ModelError, match="does not describe a BERT model"):
        minilm.load(folder)


def test_jit_gives_the_same_bits(executor):
    batch = make_batch(2, 24)
    assert_same_bits(ae.jit(load_model(), wait=True)(*batch), load_model()(*batch))
