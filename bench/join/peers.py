"""Libraries that answer a batch of queries in this process. Rows have length 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from scann.scann_ops.py import scann_ops_pybind as scann
from search.makers import Array

K = 10
PROBES = (4, 8, 16, 32, 64, 128, 256, 512)
NEIGHBORS = (11, 13, 15, 20, 30, 45, 60)


@dataclass(frozen=True)
class Contestant:
    """`search` takes a step of the ladder and a number of cores, and gives K ids for each query."""

    name: str
    ladder: Sequence[float]
    search: Callable[[float, int], Array]


def faiss_ivf(stem: Path, base: Array, queries: Array) -> Contestant:
    """Lists of about 256 rows, scanned as 4-bit product codes; the best 50 are reranked."""
    file, lists = Path(f"{stem}.faiss"), len(base) // 256
    if not file.exists():
        recipe = f"IVF{lists},PQ{base.shape[1] // 2}x4fs,RFlat"
        built: Any = faiss.index_factory(base.shape[1], recipe, faiss.METRIC_INNER_PRODUCT)
        faiss.extract_index_ivf(built).cp.niter = 10
        built.train(base[: 40 * lists])
        built.add(base)
        faiss.write_index(built, str(file))
    index: Any = faiss.read_index(str(file))
    index.k_factor = 5

    def search(probes: float, cores: int) -> Array:
        faiss.omp_set_num_threads(cores)
        faiss.extract_index_ivf(index).nprobe = int(probes)
        return np.asarray(index.search(queries, K)[1])

    return Contestant("Faiss IVF", PROBES, search)


def faiss_flat(base: Array, queries: Array) -> Contestant:
    def search(_: float, cores: int) -> Array:
        faiss.omp_set_num_threads(cores)
        return np.asarray(faiss.knn(queries, base, K, faiss.METRIC_INNER_PRODUCT)[1])

    return Contestant("Faiss flat", (1,), search)


def scann_tree(stem: Path, base: Array, queries: Array) -> Contestant:
    """As its manual advises: a tree, anisotropic codes of two dimensions each, and reordering."""
    folder, leaves = Path(f"{stem}.scann"), len(base) // 256
    if not folder.exists():
        builder = scann.builder(base, K, "dot_product")
        builder = builder.tree(
            leaves, 32, training_sample_size=40 * leaves, spherical=True, quantize_centroids=True
        )
        built = builder.score_ah(2, anisotropic_quantization_threshold=0.2).reorder(40).build()
        folder.mkdir()
        built.serialize(str(folder))
    searcher = scann.load_searcher(str(folder))

    def search(probes: float, cores: int) -> Array:
        searcher.set_num_threads(cores)
        run = searcher.search_batched if cores == 1 else searcher.search_batched_parallel
        return np.asarray(run(queries, leaves_to_search=int(probes))[0])

    return Contestant("ScaNN", PROBES, search)


def nn_descent(base: Array) -> Contestant:
    """A longer list for each row is what raises its recall. Its compilation is not timed."""
    from pynndescent import NNDescent  # noqa: PLC0415 (it compiles for many seconds)

    def graph(rows: Array, neighbors: float, cores: int) -> Array:
        index = NNDescent(rows, "dot", n_neighbors=int(neighbors), n_jobs=cores, random_state=0)
        return np.asarray(index.neighbor_graph[0][:, 1 : K + 1])

    graph(base[:2000], K + 1, 1)
    return Contestant("PyNNDescent", NEIGHBORS, lambda n, cores: graph(base, n, cores))
