"""Runs each recipe of the table "Parameters" in docs/clients.md, as written, from two drivers."""

import asyncio
import re
from decimal import Decimal
from pathlib import Path

import asyncpg
import numpy as np
import psycopg

# By the first words of a row: values, and their distance from the vector or the code below.
CASES: dict[str, list[tuple[object, int]]] = {
    "an array of doubles": [([3.0, 4.0], 5)],
    "an array of floats": [([3, 4], 5), ([Decimal(3), Decimal(4)], 5)],
    "a vector as text": [("[3, 4]", 5), (str(np.array([3.0, -4.0])), 5)],
    "bare hexadecimal": [("00000000000000fF", 8)],
    "a string": [("x000000000000001f", 5), ("01" * 32, 32)],
    "bytes": [(b"\x0f" * 8, 32)],
    "a 64-bit integer": [(7, 3), (2**20, 1), (-1, 64), (-(2**63), 1), (2**64 - 1, 64)],
}
QUERY = "SELECT {} FROM (VALUES ('{{0,0}}'::float8[], 0::bitvec)) t (embedding, code)"


async def main() -> None:
    manual = Path("docs/clients.md").read_text()
    table = manual.split("## Parameters")[1].split("\n\n")[1]
    by_value, by_query = psycopg.connect(), await asyncpg.connect()
    for row in table.splitlines()[2:]:
        # The first recipe of a row is for psycopg, and the last for asyncpg.
        recipes = re.findall(r"`([^`]*\$1[^`]*)`", row)
        [cases] = [cases for start, cases in CASES.items() if row.startswith(f"| {start}")]
        for value, distance in cases:
            for marker in ("%t", "%b"):
                sql = QUERY.format(recipes[0].replace("$1", marker))
                assert by_value.execute(sql, [value]).fetchone() == (distance,), (sql, value)
            assert await by_query.fetchval(QUERY.format(recipes[-1]), value) == distance, value
        print("ok")


asyncio.run(main())
