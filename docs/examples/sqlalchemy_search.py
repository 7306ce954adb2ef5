"""Declare a kann index and search it with SQLAlchemy 1.4 or 2."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, DOUBLE_PRECISION

Vector = ARRAY(DOUBLE_PRECISION)

metadata = sa.MetaData()
documents = sa.Table(
    "documents",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("embedding", Vector),
    sa.Index(
        "documents_kann",
        "embedding",
        postgresql_using="kann",
        postgresql_ops={"embedding": "float8_cosine_ops"},
    ),
)

with sa.create_engine("postgresql://").begin() as connection:
    metadata.create_all(connection)
    rows = [{"id": n, "embedding": [n % 50, n // 50, 10]} for n in range(2500)]
    connection.execute(documents.insert(), rows)

    # Without the cast, psycopg2 would send the list as numeric[].
    query = sa.cast([14, 0, 20], Vector)
    distance = documents.c.embedding.op("<=>", return_type=sa.Float)(query)
    print(connection.execute(sa.select(documents.c.id).order_by(distance).limit(3)).all())
