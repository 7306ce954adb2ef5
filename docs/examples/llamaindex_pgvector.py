"""A kann index under LlamaIndex's PGVectorStore."""

import psycopg
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters, VectorStoreQuery
from llama_index.vector_stores.postgres import PGVectorStore

# Without hnsw_kwargs, the store makes no vector index of its own.
store = PGVectorStore("postgresql+psycopg2://", "postgresql+asyncpg://", "chunks", embed_dim=384)


def load(texts: list[str], topics: list[str], embeddings: list[list[float]]) -> None:
    rows = zip(texts, topics, embeddings, strict=True)
    store.add([TextNode(text=text, metadata={"topic": t}, embedding=v) for text, t, v in rows])
    with psycopg.connect() as connection:
        connection.execute("CREATE INDEX ON data_chunks USING kann (embedding vector_cosine_ops)")


def search(query: list[float], topic: str | None = None) -> list[str]:
    filters = MetadataFilters(filters=[MetadataFilter(key="topic", value=topic)]) if topic else None
    found = store.query(VectorStoreQuery(query, similarity_top_k=10, filters=filters))
    return [node.get_content() for node in found.nodes]
