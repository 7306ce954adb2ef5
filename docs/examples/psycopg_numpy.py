"""Load NumPy vectors by binary COPY and search them with binary parameters, using psycopg 3."""

import struct

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg.adapt import Dumper
from psycopg.pq import Format


class VectorDumper(Dumper):
    """Sends a one-dimensional array as float8[], without making a Python float of each element."""

    format = Format.BINARY
    oid = psycopg.postgres.types["float8"].array_oid

    def dump(self, vector: NDArray[np.floating]) -> bytes:
        # One dimension, no NULLs, the element type, the length and the lower bound.
        header = struct.pack("!5i", 1, 0, psycopg.postgres.types["float8"].oid, len(vector), 1)
        elements = np.empty(len(vector), dtype=[("size", ">i4"), ("value", ">f8")])
        elements["size"] = 8
        elements["value"] = vector
        return header + elements.tobytes()


def bitvec(bits: NDArray[np.bool_]) -> bytes:
    """The binary form of a bitvec: its length, then its bits."""
    return struct.pack("!i", len(bits)) + np.packbits(bits).tobytes()


vectors = np.random.default_rng(0).normal(size=(2000, 64))

with psycopg.connect() as connection:
    connection.adapters.register_dumper(np.ndarray, VectorDumper)
    connection.execute("CREATE TABLE items (id int, embedding float8[], code bitvec(64))")

    with connection.cursor().copy("COPY items FROM STDIN (FORMAT binary)") as copy:
        # Binary COPY carries no types, so "bytea" passes the bitvec's bytes through.
        copy.set_types(["int4", "float8[]", "bytea"])
        for number, vector in enumerate(vectors):
            copy.write_row((number, vector, bitvec(vector > 0)))

    connection.execute("CREATE INDEX ON items USING kann (embedding)")
    connection.execute("CREATE INDEX ON items USING kann (code)")

    query = vectors[7] + 0.125
    nearest = "SELECT id, embedding <-> %b AS distance FROM items ORDER BY distance LIMIT 3"
    print(connection.execute(nearest, [query]).fetchall())

    # A parameter of whole bytes is simplest as a bytea.
    nearest = "SELECT id, code <~> %b::bitvec AS distance FROM items ORDER BY distance LIMIT 3"
    print(connection.execute(nearest, [np.packbits(vectors[7] > 0).tobytes()]).fetchall())
