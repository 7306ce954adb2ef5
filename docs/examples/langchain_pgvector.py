"""A kann index under LangChain's PGVector, which keeps every collection in one table."""

import psycopg
from langchain_core.embeddings import FakeEmbeddings
from langchain_postgres import PGVector

model = FakeEmbeddings(size=384)  # Put your model here.
store = PGVector(model, connection="postgresql+psycopg://", collection_name="chunks")


def load(texts: list[str], topics: list[str], embeddings: list[list[float]]) -> None:
    store.add_embeddings(texts, embeddings, [{"topic": topic} for topic in topics])
    with psycopg.connect() as connection:
        connection.execute(
            "CREATE INDEX ON langchain_pg_embedding USING kann (embedding vector_cosine_ops)"
        )


def search(query: list[float], topic: str | None = None) -> list[str]:
    found = store.similarity_search_by_vector(query, 10, {"topic": topic} if topic else None)
    return [document.page_content for document in found]
