"""Faiss in this process, one query at a time on one thread: search without a database."""

import time
from collections.abc import Sequence
from typing import Any

import faiss
import numpy as np

from .datasets import Dataset
from .timing import Row, latencies


def build(data: Dataset) -> Any:
    """Cells of about 400 rows; floats are scanned as 4-bit product codes, then reranked."""
    cells = len(data.base) // 400
    index: Any
    if data.binary:
        index = faiss.index_binary_factory(data.dimensions, f"BIVF{cells}")
    else:
        # The cosine sets have unit length, so L2 ranks them in the same order.
        index = faiss.index_factory(
            data.dimensions, f"IVF{cells},PQ{data.dimensions // 2}x4fs,RFlat"
        )
    index.train(data.base[: 40 * cells])
    index.add(data.base)
    return index


class Faiss:
    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.default: float | None = None
        self.ladder: Sequence[float] = [2**i for i in range(10)]
        file = data.folder / f"{data.name}.faiss"
        if not file.exists():
            (faiss.write_index_binary if data.binary else faiss.write_index)(build(data), str(file))
        self.index: Any = (faiss.read_index_binary if data.binary else faiss.read_index)(str(file))

    def inside(self, setting: float, queries: int) -> Row:
        if self.data.binary:
            self.index.nprobe = int(setting)
        else:
            faiss.extract_index_ivf(self.index).nprobe = int(setting)
            self.index.k_factor = 10
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)
        ms = []
        found = []
        for query in self.data.queries[:queries, None]:
            start = time.perf_counter()
            ids = self.index.search(query, 10)[1][0]
            ms.append((time.perf_counter() - start) * 1000)
            found.append(ids[ids >= 0].tolist())
        faiss.omp_set_num_threads(threads)
        recall = self.data.recalls(found, self.data.metric, self.data.truth[:, :10]).mean()
        return {"system": "faiss", "setting": setting, "recall": recall} | latencies(np.array(ms))
