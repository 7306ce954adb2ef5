"""Models of mixed tables against gradient boosting and a tuned k-NN, each on one thread.

test/cluster run python3 bench/learn/tables.py accuracy --data FOLDER
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from data import Connection, connect, csv_files, heading, show
from lightgbm import LGBMClassifier, LGBMRegressor
from psycopg import sql
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits
from vectors import GRID

SQL_TYPES = {"i": "bigint", "f": "float8", "b": "boolean", "M": "date"}

# Fifteen numbers, ten categories, three booleans and two dates. Eight of them decide the label.
LARGE = """
CREATE TABLE large AS
SELECT *, random() < 1 / (1 + exp(1 - 4 * n1 * n2 - sin(6 * n3) - 0.7 * (length(c1) % 3 - 1)
    - hashtext(c2) % 100 / 100.0 - b1::int * (2 * n4 - 1)
    - (extract(isodow FROM d1) > 5)::int / 2.0)) AS label
FROM (SELECT i AS id, {numbers}, nullif((random() * 10)::int, 0) AS n14,
        random()::numeric(5, 3) AS n15, repeat('x', (random() * 7)::int) AS c1,
        'Town ' || (random() * 1000)::int AS c2, {categories},
        random() < 0.5 AS b1, random() < 0.5 AS b2, random() < 0.1 AS b3,
        date '2020-01-01' + (random() * 1000)::int AS d1,
        timestamptz '2020-01-01' + random() * interval '900 days' AS d2
      FROM generate_series(1, 1200000) i OFFSET 0) columns
""".format(
    numbers=", ".join(f"random() AS n{i}" for i in range(1, 14)),
    categories=", ".join(f"'Level ' || (random() * {i * i})::int AS c{i}" for i in range(3, 11)),
)


def read_table(path: Path) -> pd.DataFrame:
    """`id` comes first and the target last; a name that ends in _date is a date."""
    table = pd.read_csv(path)
    for name in table.columns:
        if name.endswith("_date"):
            table[name] = pd.to_datetime(table[name])
    return table.rename(columns={table.columns[-1]: "label"})


def store(db: Connection, name: str, table: pd.DataFrame) -> None:
    target = sql.Identifier("learn_bench", name)
    columns = sql.SQL(", ").join(
        sql.SQL("{} {}").format(sql.Identifier(c), sql.SQL(t))
        for c, t in ((c, SQL_TYPES.get(table[c].dtype.kind, "text")) for c in table.columns)
    )
    db.execute(sql.SQL("DROP TABLE IF EXISTS {0}; CREATE TABLE {0} ({1})").format(target, columns))
    with db.cursor().copy(sql.SQL("COPY {} FROM STDIN CSV").format(target)) as copy:
        copy.write(table.to_csv(index=False, header=False))


def features(table: pd.DataFrame) -> pd.DataFrame:
    """For the peers: dates as numbers, and text as categories."""
    x = table.drop(columns=["id", "label"])
    for name in x.columns:
        kind = x[name].dtype.kind
        numeric = x[name].astype("int64") if kind in "Mb" else x[name]
        x[name] = numeric.astype("float64") if kind in SQL_TYPES else x[name].astype("category")
    return x


def tuned_neighbors(regression: bool) -> Pipeline:
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    neighbors = KNeighborsRegressor() if regression else KNeighborsClassifier()
    return make_pipeline(encoder, GridSearchCV(Pipeline([("knn", neighbors)]), GRID))


def ours(db: Connection, score: str) -> tuple[float, float, float]:
    """The test rows' score, training's own, and its seconds."""
    db.execute("DROP TABLE IF EXISTS learn_bench.model")
    start = time.perf_counter()
    query = "SELECT score FROM knn_train('model', 'train', label => 'label', score => %s)"
    own = db.execute(query, [score]).fetchall()[0][0]
    seconds = time.perf_counter() - start
    test = sql.SQL("SELECT {} FROM knn_score('model', 'test')").format(sql.Identifier(score))
    return db.execute(test).fetchall()[0][0], own, seconds


def theirs(model: Any, table: pd.DataFrame, test: Any, score: str) -> tuple[float, float]:
    """The test rows' score, and the seconds of the fit."""
    x, y = features(table), table["label"]
    start = time.perf_counter()
    model.fit(x[~test], y[~test])
    seconds = time.perf_counter() - start
    if score == "rmse":
        return float(np.sqrt(np.mean((model.predict(x[test]) - y[test]) ** 2))), seconds
    right = model.predict(x[test]) == y[test]
    return float(right.mean() if score == "accuracy" else right.groupby(y).mean().mean()), seconds


def splits(db: Connection, table: pd.DataFrame, count: int) -> Any:
    """Stores each split in turn, and yields its test rows: first those with id % 10 < 3."""
    for turn in range(count):
        test = (table["id"] + 3 * turn) % 10 < 3
        store(db, "train", table[~test])
        store(db, "test", table[test])
        yield test


def default_score(table: pd.DataFrame) -> str:
    return "rmse" if table["label"].dtype.kind in "if" else "accuracy"


def boosters(score: str) -> list[Any]:
    if score == "rmse":
        return [LGBMRegressor(verbose=-1, n_jobs=1), HistGradientBoostingRegressor()]
    weights = "balanced" if score == "balanced_accuracy" else None
    return [
        LGBMClassifier(verbose=-1, n_jobs=1, class_weight=weights),
        HistGradientBoostingClassifier(class_weight=weights),
    ]


def figure(x: float, score: str) -> str:
    return f"{100 * x:.1f}" if score != "rmse" else f"{x:,.{1 if x < 100 else 0}f}"


def accuracy(db: Connection, options: argparse.Namespace) -> None:
    heading("Set", "`knn_train`", "Its own `score`", "LightGBM", "scikit-learn's boosting")
    means = []
    for name in options.sets or csv_files(options.data):
        table = read_table(csv_files(options.data)[name])
        score = options.score or default_score(table)
        results = [
            [*ours(db, score)[:2], *(theirs(m, table, test, score)[0] for m in boosters(score))]
            for test in splits(db, table, options.splits)
        ]
        show(name, *(figure(x, score) for x in np.mean(results, axis=0)))
        means += [np.mean(results, axis=0)] if score != "rmse" else []
    if means:
        show("**mean**", *(f"**{100 * x:.2f}**" for x in np.mean(means, axis=0)))


def training(db: Connection, options: argparse.Namespace) -> None:
    heading("Set", "Tuned k-NN", "Its seconds", "`knn_train`, s", "Times as fast")
    for name in options.sets or csv_files(options.data):
        table = read_table(csv_files(options.data)[name])
        score, test = default_score(table), next(splits(db, table, 1))
        result, seconds = theirs(tuned_neighbors(score == "rmse"), table, test, score)
        best = min(ours(db, score)[2] for _ in range(3))
        show(name, figure(result, score), f"{seconds:.3g}", f"{best:.3g}", f"{seconds / best:.1f}")


def large(db: Connection, options: argparse.Namespace) -> None:
    """A million rows of 30 mixed columns, and 200,000 more to test on."""
    db.execute("SELECT setseed(0.1)")
    db.execute(LARGE.encode())
    db.execute("CREATE VIEW train AS SELECT * FROM large WHERE id <= 1000000")
    db.execute("CREATE VIEW test AS SELECT * FROM large WHERE id > 1000000")
    db.execute("VACUUM ANALYZE large")
    test, own, seconds = ours(db, "accuracy")
    print(f"training: {seconds:.1f} s; accuracy {100 * test:.2f}, by its own score {100 * own:.2f}")
    for rows in 1, 1000, 200_000, 1_000_000:
        start = time.perf_counter()
        query = "SELECT count(knn_predict('model', r)) FROM (SELECT * FROM large LIMIT %s) r"
        db.execute(query, [rows])
        print(f"predicting {rows:,} rows: {time.perf_counter() - start:.3g} s")


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, training, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, help="a folder of CSV files")
    parser.add_argument("--sets", type=lambda names: names.split(","), help="such as titanic,hotel")
    parser.add_argument("--splits", type=int, default=1, help="up to 10")
    parser.add_argument("--score", choices=["balanced_accuracy"])
    options = parser.parse_args()
    if options.data is None and options.part != "large":
        parser.error("this part needs --data")
    with connect() as db, threadpool_limits(1):
        parts[options.part](db, options)
        db.execute("DROP SCHEMA learn_bench CASCADE")


if __name__ == "__main__":
    main()
