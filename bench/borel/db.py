"""What the Borel benchmarks share. Run each under `test/cluster run`, which names the server."""

import os
import sys
from collections.abc import Iterable
from typing import Any

import psycopg

Connection = psycopg.Connection[tuple[Any, ...]]


def connect() -> Connection:
    if "PGHOST" not in os.environ:
        sys.exit(f"Run this as: test/cluster run python3 {sys.argv[0]} ...")
    db = psycopg.connect(autocommit=True, prepare_threshold=None)
    db.execute("CREATE EXTENSION IF NOT EXISTS knn_borel")
    db.execute("SET client_min_messages = warning")
    return db


def one(db: Connection, sql: str) -> tuple[Any, ...]:
    return db.execute(sql).fetchall()[0]


def make(db: Connection, table: str, query: str, *indexed: str) -> None:
    db.execute(f"DROP TABLE IF EXISTS {table}; CREATE UNLOGGED TABLE {table} AS {query}")
    for column in indexed:
        db.execute(f"CREATE INDEX ON {table} ({column})")
    db.execute(f"VACUUM ANALYZE {table}")


def line(cells: Iterable[object]) -> None:
    """Prints a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*names: str) -> None:
    print()
    line(names)
    print("|---" + "|--:" * (len(names) - 1) + "|")
