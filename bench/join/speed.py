"""knn_join and knn_graph beside a LATERAL join, Faiss, ScaNN and PyNNDescent.

PYTHONPATH=bench python bench/join/speed.py join,exact,graph --sets retrieval

The server, the data sets and their options are those of bench/run. docs/joins.md has the method.
"""

import argparse
import copy
import os
import time
from collections.abc import Iterator
from pathlib import Path

import faiss
import numpy as np
import peers
from peers import Contestant, K
from search.datasets import Dataset
from search.makers import Array
from search.report import at_recall
from search.server import CHECKOUT, Connection, Server, configured
from search.tables import KANN, Table

QUERIES = 10_000
MOST_ROWS = 500_000
CHECKED = 2000  # The queries whose recall is measured.
RECALLS = (0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)
TARGETS = (0.9, 0.95, 0.99)
OPTIONS = f"{K}, 'cosine', NULL::int"


class Problem:
    """The last rows of a data set are the queries, and the others are the table."""

    def __init__(self, server: Server, db: Connection, data: Dataset) -> None:
        self.db, self.stem = db, data.folder / f"{data.name}-join"
        data.base = data.base[: MOST_ROWS + QUERIES].copy()
        self.base, self.queries = data.base[:-QUERIES], data.base[-QUERIES:]
        parts = copy.copy(data), copy.copy(data)
        parts[0].base, parts[1].base = self.base, self.queries
        self.table = Table(server, parts[0], KANN, "join")
        self.asked = Table(server, parts[1], KANN, "queries")
        self.table.ensure_index(db)
        self.asked.ensure_rows(db)
        self.table.warm(db)

    def sql(self, name: str, source: str, ladder: tuple[float, ...], **more: str) -> Contestant:
        def search(recall: float, cores: int) -> Array:
            settings = {"kann.recall": recall, "max_parallel_workers_per_gather": cores - 1}
            query = "SELECT string_agg(int4send(query_id) || int4send(id), ''), sum(distance)"
            with configured(self.db, settings | more):
                row = self.db.execute(f"{query} FROM {source}", binary=True).fetchall()[0]
            pairs = np.frombuffer(row[0], ">i4").reshape(-1, K, 2)
            ids = np.empty(pairs.shape[:2], np.int32)
            ids[pairs[:, 0, 0]] = pairs[:, :, 1]
            return ids

        return Contestant(name, ladder, search)

    def joins(self, queries: str, ladder: tuple[float, ...]) -> list[Contestant]:
        call = f"knn_join('{self.table.name}', 'id', 'v', '{queries}', 'id', 'v', {OPTIONS})"
        return [
            self.sql("knn_join", call, ladder),
            self.sql("knn_join, no index", call, ladder, enable_indexscan="off"),
        ]

    def lateral(self) -> Contestant:
        nearest = f"SELECT id, t.v <=> q.v distance FROM {self.table.name} t ORDER BY 2 LIMIT {K}"
        source = f"(SELECT q.id AS query_id, n.* FROM {self.asked.name} q, LATERAL ({nearest}) n) j"
        assert "KannScan" in str(self.db.execute(f"EXPLAIN SELECT * FROM {source}").fetchall())
        return self.sql("LATERAL", source, RECALLS)

    def graphs(self) -> list[Contestant]:
        call = f"knn_graph('{self.table.name}', 'id', 'v', {OPTIONS})"
        return [
            self.sql("knn_graph", call, RECALLS[2:]),
            self.sql("knn_graph, no index", call, RECALLS[2:], enable_indexscan="off"),
        ]

    def truth(self, graph: bool) -> Array:
        """The K-th greatest similarity of each checked query."""
        file = Path(f"{self.stem}-{'graph' if graph else 'queries'}.npy")
        if not file.exists():
            queries = (self.base if graph else self.queries)[:CHECKED]
            found = faiss.knn(queries, self.base, K + graph, faiss.METRIC_INNER_PRODUCT)
            np.save(file, found[0][:, -1])
        return np.asarray(np.load(file))

    def measure(self, who: Contestant, setting: float, cores: int, graph: bool) -> dict[str, float]:
        """The best of up to three runs, fewer if they are long."""
        times: list[float] = []
        while len(times) < 3 and sum(times) < (9 if graph else 1.5):
            start = time.perf_counter()
            ids = who.search(setting, cores)
            times.append(time.perf_counter() - start)
        checked = min(CHECKED, len(ids))
        queries = (self.base if graph else self.queries)[:checked]
        similarity = np.einsum("qkd,qd->qk", self.base[ids[:checked]], queries)
        recall = float(np.mean(similarity >= self.truth(graph)[:checked, None] - 1e-5))
        return {"recall": recall, "us": min(times) / len(ids) * 1e6}


def contestants(problem: Problem, step: str, libraries: bool) -> Iterator[Contestant]:
    if step == "graph":
        yield from problem.graphs()
        if libraries:
            yield peers.nn_descent(problem.base)
    elif step == "exact":
        view = f"SELECT * FROM {problem.asked.name} WHERE id < {CHECKED}"
        problem.db.execute(f"CREATE OR REPLACE VIEW {problem.asked.name}_few AS {view}")
        yield from problem.joins(f"{problem.asked.name}_few", (1,))
        if libraries:
            yield peers.faiss_flat(problem.base, problem.queries[:CHECKED])
    else:
        yield from problem.joins(problem.asked.name, RECALLS)
        yield problem.lateral()
        for make in (peers.faiss_ivf, peers.scann_tree) if libraries else ():
            yield make(problem.stem, problem.base, problem.queries)


def sweep(problem: Problem, who: Contestant, cores: int, graph: bool, target: float) -> str:
    """Steps up until the target is reached, and gives microseconds a query at equal recall."""
    points = []
    for setting in who.ladder:
        points.append(problem.measure(who, setting, cores, graph))
        if points[-1]["recall"] >= target:
            break
    times = [f"{at_recall(points, t, 'us'):.3g}" for t in TARGETS if t <= target]
    return " | ".join([*times, ", ".join(f"{p['us']:.3g} at {p['recall']:.3f}" for p in points)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", help="any of install, join, exact and graph, with commas")
    parser.add_argument("--sets", default="retrieval")
    parser.add_argument("--cores", default="1,2")
    parser.add_argument("--only", default="", help="names of contestants, with semicolons")
    parser.add_argument("--no-peers", action="store_true", help="time only the server")
    parser.add_argument("--recall", type=float, default=0.99, help="where sweeps stop")
    for name in ("data", "postgres", "cluster"):
        default = os.environ.get(f"BENCH_{name.upper()}", CHECKOUT / "build" / "bench" / name)
        parser.add_argument(f"--{name}", type=Path, default=default)
    options = parser.parse_args()
    steps = options.steps.split(",")
    server = Server(options.postgres, options.cluster)
    if "install" in steps:
        server.install()
    for name in options.sets.split(","):
        with server.connect() as db:
            db.execute("SET maintenance_work_mem = '1GB'; SET work_mem = '64MB'; SET jit = off")
            problem = Problem(server, db, Dataset(options.data, name))
            for step in (step for step in steps if step != "install"):
                for who in contestants(problem, step, not options.no_peers):
                    if options.only and who.name not in options.only.split(";"):
                        continue
                    for cores in map(int, options.cores.split(",")):
                        row = sweep(problem, who, cores, step == "graph", options.recall)
                        print(f"| {name} | {step} | {who.name} | {cores} | {row} |", flush=True)


if __name__ == "__main__":
    main()
