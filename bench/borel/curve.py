"""Plots the error of k-NN against the number of training rows, on one key and on the vectors.

The two classes are equal mixtures of unit Gaussians in 4 dimensions, so the Bayes error is known.
k is the square root of n, which makes the classifier consistent.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from db import Connection, connect, heading, line, make, one
from sklearn.neighbors import KNeighborsClassifier

SIZES = (100, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000)
QUERIES = 10_000
# Component c belongs to class c mod 2.
CENTRES = 1.2 * np.array([[1, 1, 1, 1], [1, -1, 1, -1], [-1, -1, -1, -1], [-1, 1, -1, 1]])
KEYS = {
    "min-max key": "borel_reduce(v, -6, 6)",
    "fitted key": "borel_reduce(v, fitted)",
    "key fitted with labels": "borel_reduce(v, labelled)",
}
EXACT = "all 4 dimensions"


def draw(db: Connection, table: str, rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    component = random.integers(len(CENTRES), size=rows)
    x, y = CENTRES[component] + random.normal(size=(rows, 4)), component % 2
    db.execute(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (v float8[], label int)")
    with db.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["float8[]", "int4"])
        for row in zip(x.tolist(), y.tolist(), strict=True):
            copy.write_row(row)
    return x, y


def errors(db: Connection, n: int, seed: int, test: tuple[np.ndarray, np.ndarray]) -> list[float]:
    k = int(n**0.5) | 1
    model = KNeighborsClassifier(k).fit(*draw(db, "drawn", n, seed))
    make(db, "maps", "SELECT borel_fit(v) fitted, borel_fit(v, label) labelled FROM drawn")
    shares = []
    for key in KEYS.values():
        make(db, "train", f"SELECT label, {key} AS key FROM drawn, maps", "key")
        guess = f"borel_classify('train', 'key', 'label', {key}, {k})::int"
        shares.append(one(db, f"SELECT avg(({guess} <> label)::int) FROM queries, maps")[0])
    return [100 * float(share) for share in (*shares, 1 - model.score(*test))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("docs/img/borel_error.png"))
    plot = parser.parse_args().plot
    db = connect()
    db.execute("SET jit = off")
    x, y = test = draw(db, "queries", QUERIES, 0)
    density = np.exp(-((x[:, None] - CENTRES) ** 2).sum(axis=2) / 2)
    bayes = 100 * np.mean((density[:, 1::2].sum(axis=1) > density[:, ::2].sum(axis=1)) != y)

    heading("n", *KEYS, EXACT)
    curves = []
    for n in SIZES:
        seeds = range(n, n + (5 if n <= 3000 else 1))
        curves.append(np.mean([errors(db, n, seed, test) for seed in seeds], axis=0))
        line([n, *(f"{error:.2f}" for error in curves[-1])])
    print(f"\nThe Bayes rule errs on {bayes:.2f}% of these queries.")

    figure, axes = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
    for name, curve, marker in zip([*KEYS, EXACT], np.transpose(curves), "os^x", strict=True):
        axes.plot(SIZES, curve, marker=marker, label=name)
    axes.axhline(bayes, color="grey", linestyle="--", label="Bayes rule")
    axes.set(xscale="log", xlabel="training rows", ylabel="error, %")
    axes.legend(frameon=False)
    figure.savefig(plot, dpi=110)


if __name__ == "__main__":
    main()
