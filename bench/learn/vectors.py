"""Classification in SQL against scikit-learn on one thread. docs/classification.md has the method.

test/cluster run python3 bench/learn/vectors.py accuracy --data FOLDER
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from data import (
    FOLDS,
    Connection,
    Rows,
    connect,
    csv_files,
    heading,
    read_csv,
    read_fashion,
    show,
    store,
)
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

K = 5
GRID = {
    "knn__n_neighbors": [1, 3, 5, 9, 15],
    "knn__weights": ["uniform", "distance"],
    "knn__p": [1, 2],
}
CLASSIFY = f"SELECT avg((knn_classify('train', 'v', 'label', v, {K}) = label)::int) FROM test"
PREDICT = "SELECT avg((knn_predict('model', v) = label)::int) FROM test"
JOINED = f"""SELECT avg((vote = label)::int) FROM test JOIN (
    SELECT query_id AS id, knn_vote(label, distance) AS vote
    FROM knn_join('train', 'id', 'v', 'test', 'id', 'v', {K}, NULL::int) JOIN train USING (id)
    GROUP BY query_id) votes USING (id)"""


def fastest(action: Callable[[], float]) -> tuple[float, float]:
    """Seconds and result, from the best of three runs; of one, if that takes over 4 seconds."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - start)
        if times[0] > 4:
            break
    return min(times), result


def number(db: Connection, query: str) -> float:
    return float(db.execute(query.encode()).fetchall()[0][0])


def train_model(db: Connection, options: str = "") -> tuple[Any, ...]:
    db.execute("DROP TABLE IF EXISTS learn_bench.model")
    query = f"SELECT scale, metric, score FROM knn_train('model', 'train', 'v', 'label'{options})"
    return db.execute(query.encode()).fetchall()[0]


def load(
    db: Connection, options: argparse.Namespace, name: str, fold: int = 0
) -> tuple[Rows, Rows]:
    if name == "fashion":
        train, test = read_fashion(options.fashion)
    else:
        train, test = read_csv(csv_files(options.data)[name]).split(fold)
    store(db, "train", train)
    store(db, "test", test)
    return train, test


def sklearn_score(train: Rows, test: Rows) -> float:
    return float(KNeighborsClassifier(K).fit(train.x, train.y).score(test.x, test.y))


def grid_search(train: Rows) -> GridSearchCV:
    pipeline = Pipeline([("scale", StandardScaler()), ("knn", KNeighborsClassifier())])
    return GridSearchCV(pipeline, GRID).fit(train.x, train.y)


def accuracy(db: Connection, options: argparse.Namespace) -> None:
    """Five folds; every choice is made on the training rows."""
    heading("Set", "`knn_train`", "Its own estimate", "Commonest choice")
    means = []
    for name in options.sets or csv_files(options.data):
        scores, choices = [], Counter[str]()
        for fold in range(FOLDS):
            load(db, options, name, fold)
            scale, metric, estimate = train_model(db)
            scores.append((number(db, PREDICT), estimate))
            choices[f"{scale}, {metric}"] += 1
        means.append(100 * np.mean(scores, axis=0))
        show(name, *(f"{x:.1f}" for x in means[-1]), choices.most_common(1)[0][0])
    show("**mean**", *(f"**{x:.2f}**" for x in np.mean(means, axis=0)), "")


def scoring(db: Connection, options: argparse.Namespace) -> None:
    """Scoring a test table, at the same k and with no scaling."""
    heading("Set", "Method", "Seconds", "Times as fast", "Accuracy")
    for name in options.sets or ["letter", "shuttle", "fashion"]:
        train, test = load(db, options, name)
        narrow = (Rows(r.x.astype(np.float32), r.y) for r in (train, test))  # type: ignore[arg-type]
        theirs = min(
            fastest(partial(sklearn_score, train, test)), fastest(partial(sklearn_score, *narrow))
        )
        results = {"scikit-learn, fit and predict": theirs}
        results["`knn_classify`, no index"] = fastest(partial(number, db, CLASSIFY))
        db.execute("SET max_parallel_workers_per_gather = 0; SET maintenance_work_mem = '1GB'")
        results["`knn_join`, no index"] = fastest(partial(number, db, JOINED))
        db.execute("RESET max_parallel_workers_per_gather; RESET maintenance_work_mem")
        db.execute("CREATE INDEX ON train USING kann (v)")
        results["`knn_classify`, index"] = fastest(partial(number, db, CLASSIFY))
        train_model(db, f", k => {K}, scale => 'none', weights => 'uniform'")
        results["`knn_predict`"] = fastest(partial(number, db, PREDICT))
        for method, (seconds, score) in results.items():
            show(name, method, f"{seconds:.3g}", f"{theirs[0] / seconds:.1f}", f"{100 * score:.2f}")


def training(db: Connection, options: argparse.Namespace) -> None:
    """knn_train with its defaults, index included, against a grid search of five folds."""
    heading("Set", "`GridSearchCV`", "`knn_train`", "Its seconds", "Ours", "Times as fast")
    for name in options.sets or csv_files(options.data):
        train, test = load(db, options, name)
        start = time.perf_counter()
        search = grid_search(train)
        theirs = time.perf_counter() - start
        ours, _ = fastest(lambda: train_model(db)[2])
        scores = (f"{100 * x:.1f}" for x in (search.score(test.x, test.y), number(db, PREDICT)))
        show(name, *scores, f"{theirs:.3g}", f"{ours:.3g}", f"{theirs / ours:.1f}")


def disagreements(
    db: Connection, train: Rows, test: Rows, metric: str, weights: str
) -> tuple[int, int]:
    """The test rows without a tie, and those of them on which any of three answers differs."""
    settings = {
        "metric": metric,
        "weights": weights,
        "algorithm": "brute" if metric == "cosine" else "ball_tree",
    }
    model = KNeighborsClassifier(K, **settings).fit(train.x, train.y)
    gaps, shares = model.kneighbors(test.x, K + 1)[0], model.predict_proba(test.x)
    means = KNeighborsRegressor(K, **settings).fit(train.x, np.arange(len(train.y))).predict(test.x)
    ours = db.execute(
        """SELECT knn_classify('train', 'v', 'label', v, %(k)s, %(w)s, %(m)s),
                  (SELECT json_object_agg(class, probability)
                   FROM knn_proba('train', 'v', 'label', v, %(k)s, %(w)s, %(m)s)),
                  knn_regress('train', 'v', 'id', v, %(k)s, %(w)s, %(m)s)
           FROM test ORDER BY id""",
        {"k": K, "w": weights, "m": metric},
    ).fetchall()
    top = np.sort(shares, axis=1)
    # scikit-learn's cosine distance has an absolute error, which spoils the weights of near rows.
    clear = (gaps[:, K] > gaps[:, K - 1] * (1 + 1e-6)) & (top[:, -1] > top[:, -2] + 1e-6)
    clear &= (metric != "cosine") | (gaps[:, 0] > 1e-8)
    wrong = sum(
        ours[i][0] != model.classes_[shares[i].argmax()]
        or not np.allclose([ours[i][1].get(c, 0) for c in model.classes_], shares[i], atol=1e-7)
        or not np.isclose(ours[i][2], means[i], rtol=1e-6)
        for i in np.flatnonzero(clear)
    )
    return int(clear.sum()), int(wrong)


def agreement(db: Connection, options: argparse.Namespace) -> None:
    """Labels, probabilities and regressions on 300 test rows, for three metrics and two weights."""
    heading("Set", "Answers without a tie", "Different")
    counts = []
    for name in options.sets or csv_files(options.data):
        train, test = load(db, options, name)
        test = Rows(test.x[:300], test.y[:300])
        store(db, "test", test)
        cases = [(m, w) for m in ("l2", "l1", "cosine") for w in ("uniform", "distance")]
        counts.append(np.sum([disagreements(db, train, test, *case) for case in cases], axis=0))
        show(name, *counts[-1])
    show("**all**", *np.sum(counts, axis=0))
    if np.sum(counts, axis=0)[1] > 0:
        raise SystemExit("Some answers differ from scikit-learn's.")


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, agreement, scoring, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument(
        "--data", type=Path, required=True, help="a folder of CSV files, the label last"
    )
    parser.add_argument("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--sets", type=lambda names: names.split(","), help="such as iris,fashion")
    options = parser.parse_args()
    with connect() as db, threadpool_limits(1):
        parts[options.part](db, options)
        db.execute("DROP SCHEMA learn_bench CASCADE")


if __name__ == "__main__":
    main()
