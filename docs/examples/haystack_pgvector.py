"""A kann index under Haystack's PgvectorDocumentStore."""

import psycopg
from haystack import Document
from haystack.utils import Secret
from haystack_integrations.components.retrievers.pgvector import PgvectorEmbeddingRetriever
from haystack_integrations.document_stores.pgvector import PgvectorDocumentStore

# With the default search_strategy, the store makes no vector index of its own.
store = PgvectorDocumentStore(
    connection_string=Secret.from_token("postgresql://"),
    table_name="chunks",
    embedding_dimension=384,
)
retriever = PgvectorEmbeddingRetriever(document_store=store, top_k=10)


def load(texts: list[str], topics: list[str], embeddings: list[list[float]]) -> None:
    rows = zip(texts, topics, embeddings, strict=True)
    store.write_documents([Document(content=c, meta={"topic": t}, embedding=v) for c, t, v in rows])
    with psycopg.connect() as connection:
        connection.execute("CREATE INDEX ON chunks USING kann (embedding vector_cosine_ops)")


def search(query: list[float], topic: str | None = None) -> list[str]:
    filters = {"field": "meta.topic", "operator": "==", "value": topic} if topic else None
    return [document.content for document in retriever.run(query, filters)["documents"]]
