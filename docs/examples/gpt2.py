"""The language model distilgpt2, in plain NumPy with a cache of keys and values. Nothing here knows of asyncexec."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

try:
    import huggingface_hub
    from safetensors.numpy import load_file
    from tokenizers import CompiledTokenizer, Tokenizer
except ImportError as error:
    raise ImportError(
        f"This example needs the extra 'embed' ({error}). In the checkout, run: pip install -U '.[embed]'"
    ) from error

NAME = "distilbert/distilgpt2"
FILES = ("config.json", "tokenizer.json", "model.safetensors")


class ModelError(Exception):
    """The model cannot be loaded."""


@dataclass(frozen=True)
class Model:
    weights: dict
    layers: int
    heads: int
    epsilon: float
    end_token: int
    tokenizer: CompiledTokenizer

    @property
    def max_tokens(self):
        return len(self.weights["wpe.weight"])

    def convert(self, function):
        """The same model, with ``function`` applied to each of its weights."""
        return replace(self, weights={name: function(array) for name, array in self.weights.items()})


def new_cache(model, tokens):
    """Keys and values for each layer, of the same kind of array as the weights."""
    like = model.weights["ln_f.bias"]
    shape = (model.heads, tokens, len(like) // model.heads)
    return [(np.zeros_like(like, shape=shape), np.zeros_like(like, shape=shape)) for _ in range(model.layers)]


def next_logits(model, ids, cache, start):
    """The scores of the token that follows ``ids``. The cache holds ``start`` tokens, and gains these."""
    weights, end = model.weights, start + len(ids)

    def dense(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def layer_norm(x, name):
        x = x - x.mean(axis=-1, keepdims=True)
        x = x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + model.epsilon)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][ids] + weights["wpe.weight"][start:end]
    ignore_future = np.triu(np.full((len(ids), end), -1e9, np.float32), start + 1)

    for number, (keys, values) in enumerate(cache):
        layer = f"h.{number}"
        qkv = dense(layer_norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn")
        q, keys[:, start:end], values[:, start:end] = qkv.reshape(len(ids), 3, model.heads, -1).transpose(1, 2, 0, 3)
        scores = q @ keys[:, :end].transpose(0, 2, 1) / math.sqrt(q.shape[-1]) + ignore_future
        scores = np.exp(scores - scores.max(axis=-1, keepdims=True))
        attended = scores / scores.sum(axis=-1, keepdims=True) @ values[:, :end]
        x = x + dense(attended.transpose(1, 0, 2).reshape(x.shape), f"{layer}.attn.c_proj")

        h = dense(layer_norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc")
        h = 0.5 * h * (1 + np.tanh(math.sqrt(2 / math.pi) * (h + 0.044715 * h * h * h)))
        x = x + dense(h, f"{layer}.mlp.c_proj")

    return weights["wte.weight"] @ layer_norm(x[-1], "ln_f")


def generate(model, prompt, count):
    """Yield up to ``count`` token ids that follow those of ``prompt``, each the likeliest."""
    cache = new_cache(model, len(prompt) + count)
    ids, start = prompt, 0
    for _ in range(count):
        token = int(next_logits(model, np.array(ids), cache, start).argmax())
        if token == model.end_token:
            return
        yield token
        ids, start = [token], start + len(ids)


def load(folder=None):
    """The model, from a folder that holds ``FILES``, or else from the Hugging Face Hub (350 MB, downloaded once)."""
    try:
        config, tokenizer, weights = (
            Path(huggingface_hub.hf_hub_download(NAME, name)) if folder is None else Path(folder, name)
            for name in FILES
        )
        settings = json.loads(config.read_bytes())
        if (settings.get("model_type"), settings.get("activation_function")) != ("gpt2", "gelu_new"):
            raise ValueError(f"{config} does not describe a GPT-2 model")
        return Model(
            {
                name.removeprefix("transformer."): array.astype(np.float32, copy=False)
                for name, array in load_file(weights).items()
                if not name.endswith(".attn.bias")  # a stored causal mask
            },
            *(settings[name] for name in ("n_layer", "n_head", "layer_norm_epsilon", "eos_token_id")),
            Tokenizer.from_file(tokenizer).compile(),
        )
    except Exception as error:  # the Hub's client and safetensors raise errors with no narrower base
        raise ModelError(
            f"cannot load {folder or NAME}: {error}\nOffline, give a folder that holds {', '.join(FILES)} of {NAME}."
        ) from error
