"""The data sets, their exact neighbours, and recall against those."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import faiss
import numpy as np

from . import makers
from .makers import Array

QUERIES = 1000
TAGS = 1000  # Row i has the tag i mod TAGS. Rows are shuffled, so a tag says nothing of position.


@dataclass(frozen=True)
class Recipe:
    make: Callable[[Path], Array]
    metric: str
    max_rows: int
    make_queries: Callable[[Path], Array] | None = None  # Otherwise rows are held out.


def asked_of(make: Callable[..., Array], rows: int) -> Recipe:
    return Recipe(make, "cosine", rows, partial(make, queries=True))


dense_orb = cache(makers.dense_orb)
RECIPES = {
    "fashion": Recipe(makers.fashion, "l2", 60_000),
    "fingerprints": Recipe(makers.fingerprints, "hamming", 63_000),
    "sift": Recipe(makers.sift, "l2", 455_000),
    "orb": Recipe(makers.orb, "hamming", 678_000),
    "words": Recipe(makers.words, "l2", 342_000),
    "sentences": Recipe(partial(makers.described, count=1), "cosine", 63_000),
    "text768": Recipe(partial(makers.described, count=2), "cosine", 50_000),
    "text1536": Recipe(partial(makers.described, count=4), "cosine", 30_000),
    "retrieval": Recipe(makers.defined, "cosine", 115_000, makers.asked),
    "passages": Recipe(makers.all_passages, "cosine", 1_000_000, makers.asked),
    "passages768": asked_of(partial(makers.wide_passages, count=2), 200_000),
    "passages1536": asked_of(partial(makers.wide_passages, count=4), 200_000),
    "dct1m": Recipe(makers.dct, "l2", 1_000_000),
    "dct10m": Recipe(makers.dct, "l2", 10_000_000),
    "hashes": Recipe(makers.hashes, "hamming", 1_000_000),
    "gaussian": Recipe(makers.gaussian, "l2", 50_000),
    "orb1m": Recipe(dense_orb, "hamming", 1_000_000),
    "orb10m": Recipe(dense_orb, "hamming", 10_000_000),
    "mpnet": asked_of(makers.mpnet_passages, 20_000),
    "hog": Recipe(makers.hog, "l2", 150_000),
    "akaze": Recipe(makers.akaze, "hamming", 250_000),
}


def distances(metric: str, rows: Array, query: Array) -> Array:
    """From each row to the query, in double precision, as the SQL operators define them."""
    if metric in ("hamming", "jaccard"):
        rows, query = rows.view(np.uint64), query.view(np.uint64)
        differ = np.bitwise_count(rows ^ query).sum(1, np.float64)
        if metric == "jaccard":
            differ /= np.maximum(np.bitwise_count(rows | query).sum(1), 1)
        return np.asarray(differ)
    rows, query = rows.astype(np.float64), query.astype(np.float64)
    if metric == "ip":
        return np.asarray(-(rows @ query))
    if metric == "cosine":
        return np.asarray(1 - rows @ query / np.linalg.norm(rows, axis=1) / np.linalg.norm(query))
    return np.asarray(np.linalg.norm(rows - query, {"l1": 1, "l2": 2}[metric], axis=1))


def nearest_distances(metric: str, base: Array, queries: Array, k: int) -> Array:
    """Each query's k smallest distances, by brute force."""
    k = min(k, len(base))
    if metric == "hamming":
        return np.asarray(faiss.knn_hamming(queries, base, k)[0], np.float64)
    if metric == "jaccard":
        return np.array([np.sort(distances(metric, base, query))[:k] for query in queries])
    # Faiss works in single precision, so it only makes a generous shortlist.
    kind = {"l2": faiss.METRIC_L2, "l1": faiss.METRIC_L1}.get(metric, faiss.METRIC_INNER_PRODUCT)
    rows = makers.normalised(base) if metric == "cosine" else base
    shortlists = faiss.knn(queries, rows, min(k + 100, len(base)), kind)[1]
    pairs = zip(shortlists, queries, strict=True)
    return np.array([np.sort(distances(metric, base[ids], query))[:k] for ids, query in pairs])


class Dataset:
    """`<name>.npz` holds `base`, held-out `queries`, and `truth`: their 100 smallest distances."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self.name, self.metric = folder, name, RECIPES[name].metric
        file = folder / f"{name}.npz"
        if not file.exists():
            print(f"making {file}", file=sys.stderr)
            (folder / "sources").mkdir(parents=True, exist_ok=True)
            rows = RECIPES[name].make(folder / "sources")
            order = np.random.default_rng(0).permutation(len(rows))
            queries, base = rows[order[:QUERIES]], rows[order[QUERIES:][: RECIPES[name].max_rows]]
            if make_queries := RECIPES[name].make_queries:
                queries = np.random.default_rng(0).permutation(make_queries(folder / "sources"))
            truth = nearest_distances(self.metric, base, queries, 100)
            np.savez(file.with_suffix(".part.npz"), base=base, queries=queries, truth=truth)
            file.with_suffix(".part.npz").rename(file)
        with np.load(file) as arrays:
            self.base, self.queries, self.truth = arrays["base"], arrays["queries"], arrays["truth"]
        self.binary = self.base.dtype == np.uint8
        self.dimensions = self.base.shape[1] * (8 if self.binary else 1)

    def exact(self, metric: str, tags: int, k: int) -> Array:
        """Sorted true distances among rows whose tag is under `tags`, for the first queries."""
        if metric == self.metric and tags == TAGS and k <= self.truth.shape[1]:
            return np.asarray(self.truth[:, :k])
        file = self.folder / "truth" / f"{self.name}-{metric}-{tags}.npy"
        if not file.exists():
            file.parent.mkdir(exist_ok=True)
            base = self.base[np.arange(len(self.base)) % TAGS < tags]
            np.save(file, nearest_distances(metric, base, self.queries[:300], 1000))
        return np.asarray(np.load(file)[:, :k])

    def recalls(self, found: Sequence[Sequence[int]], metric: str, truth: Array) -> Array:
        """Per query, the share of the k nearest found. A row tied with the k-th counts."""
        shares = []
        for ids, query, exact in zip(found, self.queries, truth, strict=False):
            got = distances(metric, self.base[sorted(set(ids))], query)
            shares.append(np.sum(got <= exact[-1] + 1e-6 * abs(exact[-1]) + 1e-12) / len(exact))
        return np.array(shares)
