"""Radius and threshold searches: kann beside Faiss, FPSim2 and RDKit's cartridge.

Every system's answers are compared with kann's, and a difference ends the run.
"""

import argparse
import struct
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import psycopg
from FPSim2 import FPSim2Engine
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator
from search.makers import Array
from search.server import CHECKOUT, Connection, Server, configured, value
from search.tables import records
from search.timing import Loop

from . import data

Answers = list[list[int]]

# Also maps each page into this backend, and pushes earlier queries' pages out of the CPU's caches.
WARM = """SELECT count(get_raw_page('{0}', block))
          FROM generate_series(0, pg_relation_size('{0}') / 8192 - 1) block"""
SPARE = 6  # queries that are kept for warming up


def load(db: Connection, table: str, column: str, rows: Array) -> None:
    """Make a table (id, tag, v) of codes, numbered from 0, unless it is there."""
    sql = "SELECT 1 FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attname = 'v'"
    if value(db, sql, table):
        return
    fields = b"" if column == "bytea" else struct.pack(">i", 8 * rows.shape[1])
    before = struct.pack(">i", len(fields) + rows.shape[1]) + fields
    with db.transaction():
        db.execute(f"DROP TABLE IF EXISTS {table}")
        db.execute(f"CREATE TABLE {table} (id int, tag int, v {column})")
        with db.cursor().copy(f"COPY {table} (id, v) FROM STDIN (FORMAT binary, FREEZE)") as copy:
            copy.write(b"PGCOPY\n\xff\r\n\0" + bytes(8))
            for start in range(0, len(rows), 50_000):
                part = rows[start : start + 50_000]
                ids = np.arange(start, start + len(part)).astype(">i4")
                copy.write(records(struct.pack(">hi", 2, 4), ids, before, part).tobytes())
            copy.write(b"\xff\xff")
    db.execute(f"ANALYZE {table}")


def index(db: Connection, table: str, definition: str) -> str:
    """Index a table unless that is done, and say what it cost."""
    name = f"{table}_v"
    if not value(db, "SELECT to_regclass(%s)", name):
        start = time.perf_counter()
        db.execute(f"CREATE INDEX {name} ON {table} USING {definition}")
        seconds = time.perf_counter() - start
        megabytes = value(db, "SELECT pg_relation_size(%s)", name) / 2**20
        db.execute(f"COMMENT ON INDEX {name} IS '{seconds:.1f} s, {megabytes:.0f} MB'")
    return str(value(db, "SELECT obj_description(to_regclass(%s), 'pg_class')", name))


def show(case: str, system: str, ms: Array, answers: Answers, note: str = "") -> None:
    rows = [len(answer) for answer in answers]
    print(
        f"| {case} | {system} | {ms.mean():.4f} | {np.median(ms):.4f} "
        f"| {np.mean(rows):.1f} | {np.median(rows):.0f} | {note} |",
        flush=True,
    )


def in_server(
    db: Connection, table: str, queries: str, condition: str, count: int
) -> tuple[Array, Answers]:
    """Time `count` queries, with every page in shared buffers. Each must use the index."""
    loop = Loop(
        db, queries, "v", f"RETURN QUERY SELECT id, 0::float8, '' FROM {table} WHERE {condition}"
    )
    scans = f"SELECT pg_stat_get_xact_numscans('{table}_v'::regclass)"
    with db.transaction():
        loop.run(SPARE, first=count)  # PostgreSQL plans the first five executions one by one.
        for relation in table, f"{table}_v":
            db.execute(WARM.format(relation))
        before = value(db, scans)
        ms, found = loop.run(count)
        if value(db, scans) - before != count:
            raise RuntimeError(f"{condition} did not use the index of {table}")
    return ms, [sorted(ids) for ids in found]


def in_memory(search: Callable[[Any], Array], queries: Iterable[Any]) -> tuple[Array, Answers]:
    ms, found = [], []
    for query in queries:
        start = time.perf_counter()
        ids = search(query)
        ms.append((time.perf_counter() - start) * 1000)
        found.append(sorted(ids.tolist()))
    return np.array(ms), found


def compare(case: str, system: str, timed: tuple[Array, Answers], ours: Answers) -> None:
    if timed[1] != ours[: len(timed[1])]:
        raise RuntimeError(f"{case}: {system} and kann disagree")
    show(case, system, *timed)


def hamming(db: Connection, folder: Path, name: str, rows: int, radius: int, peers: bool) -> None:
    """One radius among the first `rows` of a set, with the tables and without."""
    base, queries = data.codes(folder, name)
    base, bits = base[:rows], 8 * base.shape[1]
    case, table = f"{name}, {len(base):,} rows, radius {radius}", f"{name}_{rows}_{radius}"
    load(db, table, "bitvec", base)
    load(db, f"{name}_queries", "bitvec", queries)
    queries = queries[:-SPARE]
    cost = index(db, table, f"kann (v) WITH (radius = {radius})")
    condition = f"v <~> given.v <= {radius}"
    ms, ours = in_server(db, table, f"{name}_queries", condition, len(queries))
    show(case, "kann, tables", ms, ours, cost)
    if not peers:
        return
    with db.transaction(force_rollback=True):
        db.execute(f"DROP INDEX {table}_v")
        cost = index(db, table, "kann (v)")
        timed = in_server(db, table, f"{name}_queries", condition, len(queries))
        compare(case, f"kann, no tables ({cost})", timed, ours)

    # Faiss's multi-index hashing runs with each number of substrings that suits the radius.
    indexes = {"Faiss scan": faiss.IndexBinaryFlat(bits)}
    for tables in (2, 4) if bits == 64 else (8, 16):
        multi = faiss.IndexBinaryMultiHash(bits, tables, bits // tables)
        multi.nflip = radius // tables
        if bits // tables == 16 or multi.nflip == 1:
            indexes[f"Faiss, {tables} hash tables"] = multi
    while indexes:
        system, peer = indexes.popitem()
        peer.add(base)
        timed = in_memory(lambda q: peer.range_search(q, radius + 1)[2], queries[:, None])  # noqa: B023
        compare(case, system, timed, ours)


def tanimoto(db: Connection, folder: Path, cartridge: Connection | None) -> None:
    file, smiles = data.molecules(folder)
    engine = FPSim2Engine(str(file))
    generator = rdFingerprintGenerator.GetMorganGenerator(**data.MORGAN)
    prints = [generator.GetFingerprint(Chem.MolFromSmiles(text)) for text in smiles[: 200 + SPARE]]
    queries = np.packbits([list(fingerprint) for fingerprint in prints], axis=1)
    del prints[-SPARE:]
    base = engine.fps[np.argsort(engine.fps[:, 0]), 1:-1].astype(">u8").view(np.uint8)
    load(db, "molecules", "bitvec", base)
    load(db, "molecule_queries", "bitvec", queries)
    cost = index(db, "molecules", "kann (v bitvec_jaccard_ops)")
    if cartridge is not None:
        cartridge.execute("CREATE EXTENSION IF NOT EXISTS pageinspect")
        for table, rows in ("molecules", base), ("molecule_queries", queries):
            if not value(cartridge, "SELECT to_regclass(%s)", table):
                load(cartridge, table, "bytea", rows)
                cartridge.execute(
                    f"ALTER TABLE {table} ALTER v TYPE bfp USING bfp_from_binary_text(v)"
                )
                cartridge.execute(f"VACUUM ANALYZE {table}")
    for threshold in 0.5, 0.7, 0.9:
        case = f"{len(base):,} molecules, Tanimoto {threshold}"
        condition = f"bitvec_tanimoto(v, given.v) >= {threshold}"
        ms, ours = in_server(db, "molecules", "molecule_queries", condition, len(prints))
        show(case, "kann", ms, ours, cost)
        timed = in_memory(lambda q: engine.similarity(q, threshold)["mol_id"] - 1, prints)  # noqa: B023
        compare(case, "FPSim2", timed, ours)
        if cartridge is not None:
            system = f"RDKit cartridge ({index(cartridge, 'molecules', 'gist (v)')})"
            with configured(cartridge, {"rdkit.tanimoto_threshold": threshold}):
                timed = in_server(cartridge, "molecules", "molecule_queries", "v % given.v", 40)
            compare(case, system, timed, ours)


HAMMING = {
    "uniform1m": ("uniform", 10**6, 3),
    "uniform10m": ("uniform", 10**7, 3),
    "phash1m": ("phash", 10**6, 3),
    "phash10m": ("phash", 10**7, 3),
    "phash1m8": ("phash", 10**6, 8),
    "orb15": ("orb", 10**6, 15),
    "orb31": ("orb", 10**6, 31),
}
CASES: Sequence[str] = (*HAMMING, "molecules")


def main() -> None:
    parser = argparse.ArgumentParser(prog="radius", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", default=CASES, metavar="CASE", help=f"of {', '.join(CASES)}")
    add("--data", type=Path, default=CHECKOUT / "build/bench", help="the folder of data sets")
    add("--postgres", type=Path, required=True, help="a disposable installation; made if absent")
    add("--cluster", type=Path, required=True, help="a folder for a cluster, which keeps running")
    add("--cartridge", help="the connection string of a scratch database that has rdkit")
    add("--no-install", action="store_true", help="keep the extension, and so the indexes")
    add("--no-peers", action="store_true", help="time only the substring tables")
    arguments = parser.parse_args()
    faiss.omp_set_num_threads(1)
    server = Server(arguments.postgres.resolve(), arguments.cluster.resolve())
    if not arguments.no_install:
        server.install()
    print("| Case | System | Mean ms | Median ms | Mean rows | Median rows | Index |")
    print("|---|---|--:|--:|--:|--:|---|")
    with server.connect() as db:
        for case in arguments.cases:
            if case in HAMMING:
                hamming(db, arguments.data, *HAMMING[case], not arguments.no_peers)
            else:
                cartridge = arguments.cartridge and psycopg.connect(
                    arguments.cartridge, autocommit=True
                )
                tanimoto(db, arguments.data, cartridge or None)


main()
