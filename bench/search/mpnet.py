"""The sentence model all-mpnet-base-v2, run with NumPy to spare the benchmark PyTorch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, softmax

Array = NDArray[Any]

LAYERS, HEADS, WIDTH = 12, 12, 768


def embed(weights: dict[str, Array], ids: Array) -> Array:
    """The mean token vector of each text. `ids` has a row of tokens per text, with no padding."""
    texts, length = ids.shape

    def dense(x: Array, name: str) -> Array:
        return np.asarray(x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"])

    def norm(x: Array, name: str) -> Array:
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return np.asarray(
            x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]
        )

    # Attention is biased by the gap between two tokens: exact under 8, then in half octaves.
    places = np.arange(length)
    gaps = places - places[:, None]
    far = np.minimum(2 + 2 * np.log2(np.maximum(abs(gaps), 8)), 15).astype(int)
    buckets = np.where(abs(gaps) < 8, abs(gaps), far) + 16 * (gaps > 0)
    bias = weights["encoder.relative_attention_bias.weight"][buckets].transpose(2, 0, 1)

    x = weights["embeddings.word_embeddings.weight"][ids]
    x += weights["embeddings.position_embeddings.weight"][places + 2]
    x = norm(x.reshape(-1, WIDTH), "embeddings")
    for layer in (f"encoder.layer.{n}" for n in range(LAYERS)):
        q, k, v = (
            dense(x, f"{layer}.attention.attn.{p}").reshape(texts, length, HEADS, -1).swapaxes(1, 2)
            for p in "qkv"
        )
        mixed = softmax(q @ k.mT / (WIDTH / HEADS) ** 0.5 + bias, axis=-1) @ v
        x += dense(mixed.swapaxes(1, 2).reshape(x.shape), f"{layer}.attention.attn.o")
        x = norm(x, f"{layer}.attention")
        wide = dense(x, f"{layer}.intermediate.dense")
        x = norm(x + dense(wide * ndtr(wide), f"{layer}.output.dense"), f"{layer}.output")
    return np.asarray(x.reshape(texts, length, WIDTH).mean(1))
