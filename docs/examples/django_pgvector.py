"""A kann index on pgvector's field for Django."""

import os

import django
from django.conf import settings
from django.contrib.postgres.indexes import PostgresIndex
from django.db import connection, models
from pgvector.django import CosineDistance, VectorField

# A project has this in settings.py.
database = {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}
settings.configure(DATABASES={"default": database})
django.setup()


class KannIndex(PostgresIndex):
    suffix = "kann"


class Chunk(models.Model):
    body = models.TextField()
    topic = models.TextField()
    embedding = VectorField(dimensions=384)

    class Meta:
        app_label = "library"
        indexes = [
            KannIndex(name="chunk_kann", fields=["embedding"], opclasses=["vector_cosine_ops"])
        ]


def load(texts: list[str], topics: list[str], embeddings: list[list[float]]) -> None:
    with connection.schema_editor() as editor:  # A project has a migration for this.
        editor.create_model(Chunk)
    rows = zip(texts, topics, embeddings, strict=True)
    Chunk.objects.bulk_create(Chunk(body=body, topic=t, embedding=v) for body, t, v in rows)


def search(query: list[float], topic: str | None = None) -> list[str]:
    chunks = Chunk.objects.filter(topic=topic) if topic else Chunk.objects.all()
    nearest = chunks.annotate(distance=CosineDistance("embedding", query)).order_by("distance")
    return [chunk.body for chunk in nearest[:10]]
