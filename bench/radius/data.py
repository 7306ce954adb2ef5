"""The codes and molecules of the radius benchmark, made once from public packages."""

import gzip
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from FPSim2.io import create_db_file
from search import makers
from search.makers import Array

QUERIES = 1000
MOLECULES = 500_000
MORGAN = {"radius": 2, "fpSize": 2048}


def uniform(_: Path) -> Array:
    """Random 64-bit codes, each with one near duplicate that differs in up to 3 bits."""
    random = np.random.default_rng(0)
    codes = random.integers(0, 2**64, 5_000_000 + QUERIES, np.uint64)
    flips = np.uint64(1) << random.integers(0, 64, (3, len(codes)), np.uint64)
    twins = codes ^ np.bitwise_xor.reduce(flips)
    return np.concatenate([codes, twins]).view(np.uint8).reshape(-1, 8)


def phash(sources: Path) -> Array:
    """makers.hashes for patches 4 pixels apart in the full-size pictures, by separable filters."""
    cosines = np.cos(np.pi / 32 * np.outer(np.arange(8), np.arange(32) + 0.5)).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view
    found = []
    for image in makers.photographs(sources, 6000):
        pixels = image.astype(np.float32)
        across = np.ascontiguousarray(windows(pixels, 32, 1)[:, ::4]) @ cosines.T
        terms = (windows(across, 32, 0)[::4] @ cosines.T).swapaxes(2, 3)
        squares = cv2.blur(pixels**2, (32, 32), anchor=(0, 0))[:-31:4, :-31:4]
        terms = terms[squares - (terms[..., 0, 0] / 1024) ** 2 > 4].reshape(-1, 64)
        found.append(np.packbits(terms > np.median(terms, axis=1, keepdims=True), axis=1))
    return np.concatenate(found)


MAKERS: dict[str, Callable[[Path], Array]] = {"uniform": uniform, "phash": phash, "orb": makers.orb}


def codes(folder: Path, name: str) -> tuple[Array, Array]:
    """A set's rows in random order, and the queries that are held out from them."""
    file = folder / f"{name}-codes.npy"
    if not file.exists():
        (folder / "sources").mkdir(parents=True, exist_ok=True)
        rows = MAKERS[name](folder / "sources")
        np.save(file, rows[np.random.default_rng(0).permutation(len(rows))[: 10**7 + QUERIES]])
    rows = np.load(file)
    return rows[QUERIES:], rows[:QUERIES]


def molecules(folder: Path) -> tuple[Path, list[str]]:
    """FPSim2's file of the Morgan fingerprints of a sample of MOSES, and queries as SMILES."""
    sources, file = folder / "sources", folder / "molecules.h5"
    if not any(sources.glob("molsets-*.whl")):
        download = ["download", "-q", "--no-deps", "--only-binary=:all:", "-d", str(sources)]
        subprocess.run([sys.executable, "-m", "pip", *download, "molsets==0.3.1"], check=True)
    with zipfile.ZipFile(next(sources.glob("molsets-*.whl"))) as wheel:
        lines = gzip.decompress(wheel.read("moses/dataset/data/train.csv.gz")).decode().split()[1:]
    smiles = [lines[i] for i in np.random.default_rng(0).permutation(len(lines))]
    if not file.exists():
        rows = [(text, i + 1) for i, text in enumerate(smiles[QUERIES:][:MOLECULES])]
        create_db_file(rows, str(file.with_suffix(".part")), "smiles", "Morgan", MORGAN)
        file.with_suffix(".part").rename(file)
    return file, smiles[:QUERIES]
