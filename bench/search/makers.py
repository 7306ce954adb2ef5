"""Make the vectors of each data set from public packages.

A maker takes the directory where downloads are kept, and returns one row per vector:
float32, or bits packed into uint8.
"""

import functools
import gzip
import os
import re
import subprocess
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

from .mpnet import embed
from .texts import definitions, descriptions, passages, questions, unpack_debian

Array = NDArray[Any]

WALLPAPERS = (
    "lomiri-wallpapers-16.04",
    "lomiri-wallpapers-20.04",
    "mate-backgrounds",
    "plasma-workspace-wallpapers",
    "ukui-wallpapers",
)
MINILM = "Xenova/all-MiniLM-L6-v2"
MPNET = "sentence-transformers/all-mpnet-base-v2"
WIDE_ROWS = 201_000


def normalised(rows: Array) -> Array:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float32)


def fashion(sources: Path) -> Array:
    folder = unpack_debian(sources, "dataset-fashion-mnist") / "usr/share/datasets/fashion-mnist"
    files = (folder / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))
    pixels = b"".join(gzip.decompress(file.read_bytes())[16:] for file in files)
    return np.frombuffer(pixels, np.uint8).reshape(-1, 784).astype(np.float32)


def words(sources: Path) -> Array:
    prefix = sources / "spacy"
    if not prefix.exists():
        create = [
            "micromamba",
            "create",
            "-qy",
            "--no-deps",
            "-c",
            "conda-forge",
            "-p",
            str(prefix),
        ]
        subprocess.run([*create, "spacy-model-en_core_web_lg=3.8"], check=True)
    rows = np.load(next(prefix.rglob("vocab/vectors")))
    return normalised(rows[rows.any(axis=1)])


def gaussian(_: Path) -> Array:
    return np.random.default_rng(0).standard_normal((51_000, 128), np.float32)


def photographs(sources: Path, width: int = 2560) -> Iterator[Array]:
    """Each JPEG wallpaper once, in grey, at most `width` pixels wide."""
    largest = {}
    for package in WALLPAPERS:
        files = (f for f in unpack_debian(sources, package).rglob("*.jpg") if not f.is_symlink())
        for file in sorted(files, key=lambda f: f.stat().st_size):
            picture = str(file.relative_to(sources)).split("/contents/")[0]
            largest[re.sub(r"_\d+x\d+", "", picture)] = file
    for file in sorted(largest.values()):
        image = np.asarray(cv2.imread(str(file), cv2.IMREAD_GRAYSCALE))
        shrink = min(1, width / image.shape[1])
        yield cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)


def descriptors(detector: cv2.Feature2D, images: Iterator[Array]) -> Array:
    found = (detector.detectAndCompute(image, None)[1] for image in images)
    return np.concatenate([rows for rows in found if rows is not None])


def sift(sources: Path) -> Array:
    return descriptors(cv2.SIFT.create(25_000, contrastThreshold=0.02), photographs(sources))


def orb(sources: Path) -> Array:
    return descriptors(cv2.ORB.create(30_000, fastThreshold=10), photographs(sources))


def dense_orb(sources: Path) -> Array:
    """ORB at every corner, however faint, of the full-size photographs."""
    detector = cv2.ORB.create(1_000_000, scoreType=cv2.ORB_FAST_SCORE, fastThreshold=3)
    return descriptors(detector, photographs(sources, 6000))


def akaze(sources: Path) -> Array:
    """486 bits, and 26 zeros that fill the last word."""
    detector = cv2.xfeatures2d.AKAZE.create(threshold=0.0002, max_points=15_000)
    return np.pad(descriptors(detector, photographs(sources)), ((0, 0), (0, 3)))


def textured_patches(sources: Path, step: int) -> Iterator[Array]:
    """Each row of each photograph's 32-pixel squares, `step` pixels apart, without flat ones."""
    for image in photographs(sources):
        for row in np.lib.stride_tricks.sliding_window_view(image, (32, 32))[::step, ::step]:
            patches = row.astype(np.float32)
            yield patches[patches.std(axis=(1, 2)) > 2]


def hog(sources: Path) -> Array:
    """Histograms of oriented gradients: 3 x 3 blocks of 2 x 2 cells, with 9 directions each."""
    histograms = cv2.HOGDescriptor((32, 32), (16, 16), (8, 8), (8, 8), 9)
    batches = (patches.astype(np.uint8) for patches in textured_patches(sources, 32))
    return np.array([histograms.compute(patch) for patches in batches for patch in patches])


def low_frequencies(patches: Array) -> Array:
    """The 8 x 8 lowest DCT terms of each patch."""
    cosines = np.cos(np.pi / 32 * np.outer(np.arange(8), np.arange(32) + 0.5)).astype(np.float32)
    return np.asarray(cosines @ patches @ cosines.T).reshape(-1, 64)


def hashes(sources: Path) -> Array:
    """pHash of overlapping patches: the lowest DCT terms against their median."""
    batches = map(low_frequencies, textured_patches(sources, 10))
    return np.vstack([np.packbits(t > np.median(t, 1, keepdims=True), axis=1) for t in batches])


@functools.cache
def dct(sources: Path) -> Array:
    """The same terms of many more patches, without their brightness, at unit length."""
    batches = map(low_frequencies, textured_patches(sources, 3))
    rows = (row for terms in batches for row in normalised(terms * (np.arange(64) > 0)))
    return np.fromiter(rows, np.dtype((np.float32, 64)))  # Stacking would need twice the memory.


def fingerprints(_: Path) -> Array:
    texts = [text.lower().encode() for text in descriptions()]
    bits = np.zeros((len(texts), 4096), bool)
    for row, text in zip(bits, texts, strict=True):
        row[[zlib.crc32(text[i : i + 3]) % 4096 for i in range(len(text) - 2)]] = True
    return np.packbits(bits, axis=1)


def token_batches(model: str, texts: list[str]) -> Iterator[Array]:
    """The texts' token ids, in batches of one length, which need no padding."""
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.padding = None
    rows = [encoding.ids for encoding in tokenizer.compile().encode_batch(texts)]
    for length in sorted(set(map(len, rows))):
        group = np.array([row for row in rows if len(row) == length])
        yield from np.array_split(group, len(group) // 64 + 1)


def mpnet(texts: list[str]) -> Array:
    from safetensors.numpy import load_file  # Needed only if this set is not yet made.

    weights = load_file(hf_hub_download(MPNET, "model.safetensors"))
    return normalised(np.concatenate([embed(weights, ids) for ids in token_batches(MPNET, texts)]))


def minilm_tokens(texts: list[str]) -> Iterator[Array]:
    """The texts' token vectors, in batches of texts x tokens x 384, shortest texts first."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    model = onnxruntime.InferenceSession(
        hf_hub_download(MINILM, "onnx/model_quantized.onnx"), options
    )
    for ids in token_batches(MINILM, texts):
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        yield model.run(None, feed)[0]


def minilm(texts: list[str]) -> Array:
    return normalised(np.concatenate([tokens.mean(1) for tokens in minilm_tokens(texts)]))


@functools.cache
def poolings(texts: tuple[str, ...]) -> Array:
    """Mean, maximum, minimum and first of each text's token vectors: 4 x rows x 384."""
    batches = minilm_tokens(list(texts))
    return np.hstack([np.stack([t.mean(1), t.max(1), t.min(1), t[:, 0]]) for t in batches])


def side_by_side(texts: list[str], corpus: list[str], count: int) -> Array:
    """The first `count` poolings, with equal weights."""
    mean, *others = poolings(tuple(texts))[:count]
    # Uncentred, extremes share one sign and all point the same way.
    centres = poolings(tuple(corpus))[1:count].mean(1)
    parts = [mean, *(part - centre for part, centre in zip(others, centres, strict=True))]
    return normalised(np.hstack([normalised(part) for part in parts]))


def described(_: Path, count: int) -> Array:
    return side_by_side(descriptions(), descriptions(), count)


def defined(sources: Path) -> Array:
    return minilm(definitions(sources))


def asked(sources: Path) -> Array:
    return minilm(questions(sources))


def wide_passages(sources: Path, count: int, queries: bool = False) -> Array:
    corpus = passages(sources)[:WIDE_ROWS]
    return side_by_side(questions(sources) if queries else corpus, corpus, count)


def all_passages(sources: Path) -> Array:
    return np.vstack([wide_passages(sources, 1), minilm(passages(sources)[WIDE_ROWS:1_001_000])])


def mpnet_passages(sources: Path, queries: bool = False) -> Array:
    return mpnet(questions(sources) if queries else passages(sources)[-21_000:])
