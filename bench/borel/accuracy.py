"""Accuracy of k-NN on Borel keys, over five folds of each CSV file in a folder.

A file has a header, numeric features and the label last. Row r, from zero, is in fold r mod 5.
Bounds and maps come from the training rows alone.
"""

import argparse
import csv
import gzip
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from db import Connection, connect, heading, line, make, one
from sklearn.neighbors import NearestNeighbors

FOLDS = 5
K = 5
CHOICES = (1, 3, 5, 9, 15, 25, 41)
BASES = (2, 3, 4)
KEYS = {
    "min-max": "borel_reduce(v, lo, hi)",
    "quantiles": "borel_reduce(v, quantiles)",
    "fitted": "borel_reduce(v, fitted)",
    "labelled": "borel_reduce(v, labelled)",
}
SEARCHES = [("fitted", "l2"), ("fitted", "map"), ("labelled", "l2"), ("labelled", "map")]


def load(db: Connection, path: Path) -> None:
    db.execute("DROP TABLE IF EXISTS rows; CREATE TABLE rows (id int, v float8[], label text)")
    with (
        gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as file,
        db.cursor().copy("COPY rows FROM STDIN") as copy,
    ):
        for number, row in enumerate(list(csv.reader(file))[1:]):
            copy.write_row((number, "{" + ",".join(row[:-1]) + "}", row[-1]))


def split(db: Connection, fold: int) -> float:
    """Makes the tables maps, train and test; returns the seconds that the three fits took."""
    training = f"id % {FOLDS} <> {fold}"
    began = time.perf_counter()
    fits = "borel_fit_quantiles(v) quantiles, borel_fit(v) fitted, borel_fit(v, label) labelled"
    make(db, "fits", f"SELECT {fits} FROM rows WHERE {training}")
    seconds = time.perf_counter() - began
    make(
        db,
        "maps",
        f"""SELECT * FROM fits, (
              SELECT array_agg(lo ORDER BY i) lo, array_agg(hi ORDER BY i) hi FROM (
                SELECT i, min(x) lo, max(x) hi FROM rows, unnest(v) WITH ORDINALITY u(x, i)
                WHERE {training} GROUP BY i) c) b""",
    )
    keys = ", ".join(f'{key} "{name}"' for name, key in KEYS.items())
    select = f"SELECT rows.*, {keys} FROM rows, maps WHERE"
    make(db, "train", f"{select} {training}", "id", *(f'"{name}"' for name in KEYS))
    make(db, "test", f"{select} NOT {training}")
    return seconds


def on_the_line(db: Connection, key: str) -> float:
    guess = f"borel_classify('train', '{key}', 'label', \"{key}\", {K})"
    return float(one(db, f"SELECT 100 * avg(({guess} = label)::int) FROM test")[0])


def exact(db: Connection, vector: str, queries: int) -> tuple[np.ndarray, float]:
    """Brute force: each query's K-th distance, and the accuracy of the vote. Ties go by id."""
    select = f"SELECT {vector}, label FROM {{}}, maps ORDER BY id LIMIT {{}}"
    cursor = db.cursor(binary=True)
    train = cursor.execute(select.format("train", "ALL")).fetchall()
    x = np.array([row[0] for row in train])
    radii, right = [], []
    for query, label in cursor.execute(select.format("test", queries)).fetchall():
        gaps = x - query
        squares = np.einsum("ij,ij->i", gaps, gaps)
        near = np.flatnonzero(squares <= np.partition(squares, K - 1)[K - 1])
        near = near[np.argsort(squares[near], kind="stable")[:K]]
        radii.append(squares[near[-1]] ** 0.5)
        right.append(vote([train[row][1] for row in near]) == label)
    return np.array(radii), 100 * float(np.mean(right))


def vote(labels: list[str]) -> str:
    """Of labels that come nearest first; a tie goes to the class with the nearest member."""
    return max(labels, key=labels.count)


def by_neighbors(db: Connection, key: str, metric: str, queries: int) -> list[float]:
    """The accuracy of the vote, that of exact search, and the recall."""
    vector = "v" if metric == "l2" else f"borel_transform(v, maps.{key})"
    radii, best = exact(db, vector, queries)
    found = db.execute(
        f"""SELECT q.label, array_agg(t.label ORDER BY distance, t.id), array_agg(distance)
            FROM (SELECT * FROM test ORDER BY id LIMIT {queries}) q, maps,
              borel_neighbors('train', 'id', '{key}', 'v', maps.{key}, q.v, {K},
                              metric => '{metric}') n
              JOIN train t ON t.id = n.id::int
            GROUP BY q.id, q.label ORDER BY q.id"""
    ).fetchall()
    inside = np.array([row[2] for row in found]) <= radii[:, None] * (1 + 1e-12)
    right = [vote(row[1]) == row[0] for row in found]
    return [100 * float(np.mean(right)), best, 100 * float(inside.mean())]


def by_groups(db: Connection, size: int) -> list[float]:
    """Exact k-NN on group keys: with K, then with k chosen by leave-one-out on training rows."""
    scores = []
    for vector in ["v"] + [f"borel_reduce_groups(v, {size}, lo, hi, {base})" for base in BASES]:
        select = f"SELECT {vector}, label FROM {{}}, maps ORDER BY id"
        x, y = zip(*db.cursor(binary=True).execute(select.format("train")), strict=True)
        queries, truth = zip(*db.cursor(binary=True).execute(select.format("test")), strict=True)
        index = NearestNeighbors(n_neighbors=max(CHOICES)).fit(np.array(x))
        own = np.array(y)[index.kneighbors()[1]].tolist()
        new = np.array(y)[index.kneighbors(np.array(queries))[1]].tolist()
        best = max((accuracy(own, y, k), k) for k in CHOICES)[1]
        scores += [accuracy(new, truth, K), accuracy(new, truth, best)]
    return scores


def accuracy(neighbors: list[list[str]], truth: Sequence[str], k: int) -> float:
    return 100 * float(np.mean([vote(n[:k]) == t for n, t in zip(neighbors, truth, strict=True)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of CSV files")
    parser.add_argument("--only", default="*", help="a pattern for the names of the sets")
    parser.add_argument("--part", choices=["line", "neighbors", "groups"], default="line")
    parser.add_argument("--queries", type=int, default=400, help="per fold, for neighbors")
    parser.add_argument("--group-size", type=int, default=16)
    options = parser.parse_args()
    db = connect()
    db.execute("SET jit = off")

    columns = {
        "line": [*KEYS, "seconds to fit all"],
        "neighbors": [f"{k}, {m}: {x}" for k, m in SEARCHES for x in ("vote", "exact", "recall")],
        "groups": [
            f"{form}, {k}"
            for form in ("unreduced", *(f"base {base}" for base in BASES))
            for k in (f"k = {K}", "k chosen")
        ],
    }[options.part]
    heading("Set", "Rows x dimensions", *columns)
    means = []
    for path in sorted(options.data.glob(f"{options.only}.csv*")):
        load(db, path)
        folds = []
        for fold in range(FOLDS):
            seconds = split(db, fold)
            if options.part == "line":
                folds.append([*(on_the_line(db, key) for key in KEYS), seconds])
            elif options.part == "neighbors":
                folds.append([x for s in SEARCHES for x in by_neighbors(db, *s, options.queries)])
            else:
                folds.append(by_groups(db, options.group_size))
        means.append(np.mean(folds, axis=0))
        shape = one(db, "SELECT count(*), max(cardinality(v)) FROM rows")
        line(
            [path.name.split(".")[0], "{:,} x {}".format(*shape), *(f"{x:.1f}" for x in means[-1])]
        )
    line(["**mean**", "", *(f"**{x:.2f}**" for x in np.mean(means, axis=0))])


if __name__ == "__main__":
    main()
