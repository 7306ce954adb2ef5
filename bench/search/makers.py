"""Make the vectors of each data set from public packages.

A maker takes the directory where downloads are kept, and returns one row per vector:
float32, or bits packed into uint8.
"""

import functools
import gzip
import re
import subprocess
import tempfile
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

Array = NDArray[Any]

WALLPAPERS = (
    "lomiri-wallpapers-16.04",
    "lomiri-wallpapers-20.04",
    "mate-backgrounds",
    "plasma-workspace-wallpapers",
    "ukui-wallpapers",
)
MINILM = "Xenova/all-MiniLM-L6-v2"


def unpack_debian(sources: Path, package: str) -> Path:
    """Download a Debian package and unpack it, without installing it."""
    target = sources / package
    if not target.exists():
        with tempfile.TemporaryDirectory(dir=sources) as scratch:
            subprocess.run(["apt-get", "download", package], cwd=scratch, check=True)
            subprocess.run(
                ["dpkg-deb", "-x", next(Path(scratch).glob("*.deb")), target], check=True
            )
    return target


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


def hashes(sources: Path) -> Array:
    """pHash of overlapping 32-pixel patches: the 8 x 8 lowest DCT terms against their median."""
    cosines = np.cos(np.pi / 32 * np.outer(np.arange(8), np.arange(32) + 0.5)).astype(np.float32)
    found = []
    for image in photographs(sources):
        patches = np.lib.stride_tricks.sliding_window_view(image, (32, 32))[::10, ::10]
        patches = patches.reshape(-1, 32, 32).astype(np.float32)
        textured = patches[patches.std(axis=(1, 2)) > 2]
        terms = (cosines @ textured @ cosines.T).reshape(-1, 64)
        found.append(np.packbits(terms > np.median(terms, axis=1, keepdims=True), axis=1))
    return np.concatenate(found)


def descriptions() -> list[str]:
    """The distinct one-line descriptions in this machine's apt lists."""
    lines = subprocess.check_output(["apt-cache", "dumpavail"], text=True).splitlines()
    return sorted({line.partition(": ")[2] for line in lines if line.startswith("Description: ")})


def fingerprints(_: Path) -> Array:
    texts = [text.lower().encode() for text in descriptions()]
    bits = np.zeros((len(texts), 4096), bool)
    for row, text in zip(bits, texts, strict=True):
        row[[zlib.crc32(text[i : i + 3]) % 4096 for i in range(len(text) - 2)]] = True
    return np.packbits(bits, axis=1)


@functools.cache
def minilm_poolings() -> Array:
    """Mean, maximum, minimum and first of each description's token vectors: rows x 4 x 384."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.padding = None
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    model = onnxruntime.InferenceSession(
        hf_hub_download(MINILM, "onnx/model_quantized.onnx"), options
    )
    texts = [encoding.ids for encoding in tokenizer.compile().encode_batch(descriptions())]
    found = []
    # Batches of one length need no padding.
    for length in sorted(set(map(len, texts))):
        group = np.array([text for text in texts if len(text) == length])
        for ids in np.array_split(group, len(group) // 64 + 1):
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            tokens = model.run(None, feed)[0]
            found.append(np.stack([tokens.mean(1), tokens.max(1), tokens.min(1), tokens[:, 0]], 1))
    return np.concatenate(found)


def embeddings(_: Path, poolings: int) -> Array:
    """The first `poolings` poolings side by side, with equal weights."""
    mean, highest, lowest, first = minilm_poolings().swapaxes(0, 1)
    # Uncentred, extremes share one sign and all point the same way.
    parts = [mean, highest - highest.mean(0), lowest - lowest.mean(0), first - first.mean(0)]
    return normalised(np.hstack([normalised(part) for part in parts[:poolings]]))
