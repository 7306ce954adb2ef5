"""Sentence embeddings for the demo, by all-MiniLM-L6-v2 of the Sentence Transformers project.

embed.py          prints the model's folder: $MODEL, or a download from the Hugging Face hub
embed.py FOLDER   adds to each tab-separated line of the input the embedding of its last field
"""

import itertools
import os
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

HUB_NAME = "Xenova/all-MiniLM-L6-v2"
TOKENIZER = "tokenizer.json"
WEIGHTS = "onnx/model_quantized.onnx"


def find_model() -> Path:
    if given := os.environ.get("MODEL"):
        return Path(given)
    hf_hub_download(HUB_NAME, WEIGHTS)
    return Path(hf_hub_download(HUB_NAME, TOKENIZER)).parent


def print_embeddings(folder: Path, lines: list[str]) -> None:
    model = onnxruntime.InferenceSession(folder / WEIGHTS)
    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
    tokenizer.padding = None
    encodings = tokenizer.compile().encode_batch([line.split("\t")[-1] for line in lines])
    rows = sorted((len(e.ids), line, e.ids) for line, e in zip(lines, encodings, strict=True))

    # A batch of one length needs no padding.
    for _, group in itertools.groupby(rows, key=lambda row: row[0]):
        _, batch, tokens = zip(*group, strict=True)
        ids = np.array(tokens)
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        for line, vector in zip(batch, model.run(None, feed)[0].mean(axis=1), strict=True):
            print(line, vector.tolist(), sep="\t")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print_embeddings(Path(sys.argv[1]), sys.stdin.read().splitlines())
    else:
        print(find_model())
