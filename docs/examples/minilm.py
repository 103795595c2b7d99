"""The sentence-embedding model all-MiniLM-L6-v2, in plain NumPy. Nothing here knows of asyncexec.

``forward`` takes a dict of arrays, and ``ae.jit`` can speed it up as it is. Given handles instead,
it enqueues the same work and returns at once.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

try:
    import huggingface_hub
    from safetensors.numpy import load_file
    from tokenizers import CompiledTokenizer, Tokenizer, Truncation
except ImportError as error:
    raise ImportError(
        f"This example needs the extra 'embed' ({error}). In the checkout, run: pip install -U '.[embed]'"
    ) from error

NAME = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ("config.json", "tokenizer.json", "model.safetensors")
# The length at which sentence-transformers cuts this model's input.
MAX_TOKENS = 256


def erf(x):
    """The error function, which NumPy lacks, to within 1e-6 in float32: Abramowitz and Stegun's formula 7.1.26."""
    t = 1 / (1 + 0.3275911 * np.abs(x))
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    return np.copysign(1 - series * np.exp(-x * x), x)


def forward(weights, ids, mask, *, layers, heads, epsilon):
    """Unit-length embeddings for token ``ids`` of shape (sentences, tokens). ``mask`` is 1 on tokens, 0 on padding."""
    sentences, tokens = ids.shape

    def dense(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def layer_norm(x, name):
        x = x - x.mean(axis=-1, keepdims=True)
        x = x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + epsilon)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def split_heads(x):
        return x.reshape(sentences, tokens, heads, -1).transpose(0, 2, 1, 3)

    x = weights["embeddings.word_embeddings.weight"][ids]
    x = x + weights["embeddings.token_type_embeddings.weight"][0]
    x = x + weights["embeddings.position_embeddings.weight"][:tokens]
    # A row for each token: a dense layer is then one matrix product, not one for each sentence.
    x = layer_norm(x.reshape(sentences * tokens, -1), "embeddings.LayerNorm")
    ignore_padding = (mask[:, None, None, :] - 1) * 1e9

    for number in range(layers):
        layer = f"encoder.layer.{number}"
        q, k, v = (split_heads(dense(x, f"{layer}.attention.self.{name}")) for name in ("query", "key", "value"))
        scores = q @ k.transpose(0, 1, 3, 2) / math.sqrt(q.shape[-1]) + ignore_padding
        scores = np.exp(scores - scores.max(axis=-1, keepdims=True))
        attended = scores / scores.sum(axis=-1, keepdims=True) @ v
        attended = attended.transpose(0, 2, 1, 3).reshape(x.shape)
        x = layer_norm(x + dense(attended, f"{layer}.attention.output.dense"), f"{layer}.attention.output.LayerNorm")

        hidden = dense(x, f"{layer}.intermediate.dense")
        hidden = 0.5 * hidden * (1 + erf(hidden / math.sqrt(2)))
        x = layer_norm(x + dense(hidden, f"{layer}.output.dense"), f"{layer}.output.LayerNorm")

    # The mean over the tokens, but for a factor that normalising removes.
    pooled = (x.reshape(sentences, tokens, -1) * mask[:, :, None]).sum(axis=1)
    return pooled / np.sqrt((pooled * pooled).sum(axis=-1, keepdims=True))


class ModelError(Exception):
    """The model cannot be loaded."""


@dataclass(frozen=True)
class Model:
    weights: dict
    settings: dict  # the keyword arguments of ``forward``
    tokenizer: CompiledTokenizer

    def __call__(self, ids, mask):
        return forward(self.weights, ids, mask, **self.settings)

    def convert(self, function):
        """The same model, with ``function`` applied to each of its weights."""
        return Model({name: function(array) for name, array in self.weights.items()}, self.settings, self.tokenizer)

    def tokenize(self, texts):
        """The token ids of each text, and the positions of the texts that had to be cut to ``MAX_TOKENS``."""
        # Room for one token more tells a text that is too long from one that just fits.
        encodings = self.tokenizer.encode_batch(texts, padding=None, truncation=Truncation(MAX_TOKENS + 1))
        rows = [encoding.ids for encoding in encodings]
        cut = [position for position, row in enumerate(rows) if len(row) > MAX_TOKENS]
        for position in cut:
            del rows[position][-2]  # the last token is the end marker
        return rows, cut


def pad(rows):
    """The ``ids`` and the ``mask`` of one batch, from lists of token ids."""
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    mask = np.zeros(ids.shape, np.float32)
    for position, row in enumerate(rows):
        ids[position, : len(row)] = row
        mask[position, : len(row)] = 1
    return ids, mask


def load(folder=None):
    """The model, from a folder that holds ``FILES``, or else from the Hugging Face Hub (90 MB, downloaded once)."""
    paths = [_download(name) if folder is None else Path(folder, name) for name in FILES]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise ModelError(f"{folder} lacks {', '.join(missing)}. It must be a folder with those files of {NAME}.")
    config = _read(paths[0], _read_settings)
    tokenizer = _read(paths[1], lambda path: Tokenizer.from_file(path).compile())
    return Model(_read(paths[2], _read_weights), config, tokenizer)


def _download(name):
    try:
        return Path(huggingface_hub.hf_hub_download(NAME, name))
    except Exception as error:  # the Hub's client raises its own errors, its HTTP library's, and the system's
        raise ModelError(
            f"cannot download {name} of {NAME}: {error}\nOffline, give a folder that holds {', '.join(FILES)}."
        ) from error


def _read(path, reader):
    try:
        return reader(path)
    except Exception as error:  # safetensors' error has no narrower base
        raise ModelError(f"cannot use {path}: {error}") from error


def _read_settings(path):
    config = json.loads(path.read_bytes())
    if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
        raise ValueError("it does not describe a BERT model with GELU")
    return {
        "layers": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "epsilon": config["layer_norm_eps"],
    }


def _read_weights(path):
    # PyTorch keeps a dense layer's matrix as (outputs, inputs).
    return {
        name: np.ascontiguousarray(array.T if name.startswith("encoder.") else array, np.float32)
        for name, array in load_file(path).items()
        if name.startswith(("embeddings.", "encoder.")) and array.dtype.kind == "f"
    }
