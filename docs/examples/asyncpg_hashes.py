"""Send hashes as integers, bytes or text with asyncpg."""

import asyncio

import asyncpg


def bitvec_text(value: int | bytes | str) -> str:
    """A bitvec's text form. An integer is 64 bits, signed or unsigned."""
    if isinstance(value, int):
        value = value.to_bytes(8, "big", signed=value < 0)
    return value if isinstance(value, str) else "x" + value.hex()


async def main() -> None:
    connection = await asyncpg.connect()

    # asyncpg takes a parameter's type from the query, not from its value. Without this codec it
    # accepts only a str for a bitvec.
    await connection.set_type_codec("bitvec", encoder=bitvec_text, decoder=str)

    await connection.execute("CREATE TABLE images (id int, code bitvec(64))")
    rows = [(n, n * 0x9E3779B97F4A7C15 % 2**64) for n in range(2500)]
    await connection.executemany("INSERT INTO images VALUES ($1, $2)", rows)
    await connection.execute("CREATE INDEX ON images USING kann (code)")

    query = rows[7][1] ^ 0b111
    nearest = "SELECT id, code <~> $1::bitvec AS distance FROM images ORDER BY distance LIMIT 1"
    for form in (query, query.to_bytes(8, "big"), f"{query:064b}"):
        print(tuple(await connection.fetchrow(nearest, form)))
    await connection.close()


asyncio.run(main())
