"""A kann index on pgvector's column type for SQLAlchemy."""

import sqlalchemy as sa
from pgvector.sqlalchemy import Vector

chunks = sa.Table(
    "chunks",
    sa.MetaData(),
    sa.Column("body", sa.Text),
    sa.Column("topic", sa.Text),
    sa.Column("embedding", Vector(384)),
    sa.Index(
        "chunks_kann",
        "embedding",
        postgresql_using="kann",
        postgresql_ops={"embedding": "vector_cosine_ops"},
    ),
)
engine = sa.create_engine("postgresql+psycopg://")


def load(texts: list[str], topics: list[str], embeddings: list[list[float]]) -> None:
    with engine.begin() as connection:
        chunks.create(connection)
        connection.execute(chunks.insert().values([*zip(texts, topics, embeddings, strict=True)]))


def search(query: list[float], topic: str | None = None) -> list[str]:
    nearest = sa.select(chunks.c.body).order_by(chunks.c.embedding.cosine_distance(query)).limit(10)
    with engine.begin() as connection:
        return list(connection.scalars(nearest.filter_by(topic=topic) if topic else nearest))
