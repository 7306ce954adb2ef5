"""Draws the two plots of docs/classification.md, and prints their figures.

test/cluster run python3 bench/learn/plots.py --data FOLDER
"""

import argparse
import math
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from data import Connection, Rows, connect, csv_files, read_csv, store

# Two equally likely unit Gaussians, whose means lie this far apart.
GAP = 2.0
DIMS = 8
BAYES_ERROR = 0.5 * math.erfc(GAP / 2 / math.sqrt(2))
SIZES = [30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000]
QUERIES = 20_000
SEARCHES = {
    "exact": "SET kann.recall = 1",
    "kann.recall = 0.5": "SET kann.recall = 0.5",
    "kann.slack = 0.5": "SET kann.slack = 0.5",
}


def plot_instability(db: Connection, data: Path, image: Path) -> None:
    gaussian = Rows(np.random.default_rng(0).normal(size=(20_000, 14)), np.zeros(20_000))
    sets = {"Segment": read_csv(csv_files(data)["segment"]), "14-dimensional Gaussian": gaussian}
    figure, axes = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    for name, rows in sets.items():
        store(db, "train", rows)
        curve = db.execute(
            """SELECT c, mean_count, median_count, unstable_share, intrinsic_dimension
               FROM generate_series(0, 1, 0.1) c, knn_instability('train', 'v', 20, c)"""
        ).fetchall()
        c, mean, median, _, _ = np.array(curve, float).T
        (line,) = axes.plot(c, median, "o-", label=f"{name}, median")
        axes.plot(c, mean, ":", color=line.get_color(), label=f"{name}, mean")
        print(name, "(c, mean, median, unstable share, dimension):", *curve[5])
    axes.axvline(0.5, color="grey", linewidth=0.5)
    axes.set(yscale="log", xlabel="c", ylabel="rows within (1 + c) times the 20-NN radius")
    axes.legend(frameon=False)
    figure.savefig(image)


def mixture(random: np.random.Generator, size: int) -> Rows:
    labels = random.integers(2, size=size)
    return Rows(random.normal(size=(size, DIMS)) + labels[:, None] * GAP / math.sqrt(DIMS), labels)


def expected_error(db: Connection, test: Rows, k: int) -> float:
    """Each answer is charged its true chance of being wrong, which is less noisy than a label."""
    answers = db.execute(
        "SELECT knn_classify('train', 'v', 'label', v, %s) = '1' FROM test ORDER BY id", [k]
    ).fetchall()
    log_odds = test.x.sum(axis=1) * GAP / math.sqrt(DIMS) - GAP**2 / 2
    chance_of_one = 1 / (1 + np.exp(-log_odds))
    errors = np.where(np.ravel(answers), 1 - chance_of_one, chance_of_one)
    return BAYES_ERROR + float(np.mean(errors - np.minimum(chance_of_one, 1 - chance_of_one)))


def plot_consistency(db: Connection, image: Path) -> None:
    random = np.random.default_rng(0)
    errors: dict[str, list[float]] = {name: [] for name in SEARCHES}
    for size in SIZES:
        draws = max(1, min(20, 30_000 // size))
        trials = []
        for _ in range(draws):
            test = mixture(random, QUERIES // max(draws, 4))
            store(db, "test", test)
            store(db, "train", mixture(random, size))
            db.execute("CREATE INDEX ON train USING kann (v)")
            for setting in SEARCHES.values():
                db.execute(setting.encode())
                trials.append(expected_error(db, test, round(math.sqrt(size) / 2) | 1))
                db.execute("RESET kann.recall; RESET kann.slack")
        for name, error in zip(SEARCHES, np.reshape(trials, (draws, -1)).mean(axis=0), strict=True):
            errors[name].append(100 * error)
        print(size, {name: round(float(curve[-1]), 2) for name, curve in errors.items()})

    figure, axes = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    for (name, curve), style in zip(errors.items(), ("o-", "s--", "x:"), strict=True):
        axes.plot(SIZES, curve, style, label=name)
    axes.axhline(100 * BAYES_ERROR, color="black", label=f"Bayes error, {BAYES_ERROR:.2%}")
    axes.set(xscale="log", xlabel="training rows", ylabel="error, %")
    axes.legend(frameon=False)
    figure.savefig(image)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that has segment.csv")
    parser.add_argument("--images", type=Path, default=Path(__file__).parents[2] / "docs/img")
    options = parser.parse_args()
    options.images.mkdir(exist_ok=True)
    with connect() as db:
        plot_instability(db, options.data, options.images / "instability.png")
        plot_consistency(db, options.images / "bayes_error.png")
        db.execute("DROP SCHEMA learn_bench CASCADE")


if __name__ == "__main__":
    main()
