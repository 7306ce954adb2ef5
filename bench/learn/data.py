"""Labelled sets for the classification benchmarks, and their tables."""

import csv
import gzip
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg import sql

FOLDS = 5
Connection = psycopg.Connection[tuple[Any, ...]]


@dataclass
class Rows:
    x: NDArray[np.float64]
    y: NDArray[Any]

    def split(self, fold: int) -> tuple["Rows", "Rows"]:
        """Training and test rows: the fold is the zero-based row number mod 5."""
        test = np.arange(len(self.y)) % FOLDS == fold
        return Rows(self.x[~test], self.y[~test]), Rows(self.x[test], self.y[test])


def csv_files(folder: Path) -> dict[str, Path]:
    return {path.name.split(".")[0]: path for path in sorted(folder.glob("*.csv*"))}


def read_csv(path: Path) -> Rows:
    """A header row, then numbers with the label last."""
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as file:
        lines = list(csv.reader(file))[1:]
    return Rows(np.array([r[:-1] for r in lines], float), np.array([r[-1] for r in lines]))


def read_fashion(folder: Path) -> tuple[Rows, Rows]:
    def read(name: str, header: int) -> NDArray[np.uint8]:
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    train, test = (
        Rows(
            read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 784).astype(float),
            read(f"{part}-labels-idx1-ubyte.gz", 8).astype(str),
        )
        for part in ("train", "t10k")
    )
    return train, test


def connect() -> Connection:
    """To the server that libpq's environment names. Every table made here is in one schema."""
    db = psycopg.connect(autocommit=True)
    db.execute("CREATE EXTENSION IF NOT EXISTS knn_borel")
    db.execute("CREATE SCHEMA IF NOT EXISTS learn_bench")
    db.execute("SET search_path = learn_bench, public")
    return db


def store(db: Connection, name: str, rows: Rows) -> None:
    """A table (id, v, label), with default storage."""
    table = sql.Identifier("learn_bench", name)
    db.execute(sql.SQL("DROP TABLE IF EXISTS {}").format(table))
    db.execute(sql.SQL("CREATE TABLE {} (id int, v float8[], label text)").format(table))
    with db.cursor().copy(sql.SQL("COPY {} FROM STDIN (FORMAT binary)").format(table)) as copy:
        copy.set_types(["int4", "bytea", "text"])
        elements = np.zeros(rows.x.shape[1], [("length", ">i4"), ("value", ">f8")])
        elements["length"] = 8
        header = np.array([1, 0, 701, len(elements), 1], ">i4").tobytes()
        for number, (x, label) in enumerate(zip(rows.x, rows.y, strict=True)):
            elements["value"] = x
            copy.write_row((number, header + elements.tobytes(), str(label)))
    db.execute(sql.SQL("VACUUM ANALYZE {} (id, label)").format(table))


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    show(*cells)
    print("|---" + "|--:" * (len(cells) - 1) + "|")
