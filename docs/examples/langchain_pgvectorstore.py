"""A kann index under LangChain's PGVectorStore, which creates it itself."""

from langchain_core.embeddings import FakeEmbeddings
from langchain_postgres import Column, PGEngine, PGVectorStore
from langchain_postgres.v2.indexes import HNSWIndex, HNSWQueryOptions

model = FakeEmbeddings(size=384)  # Put your model here.
engine = PGEngine.from_connection_string("postgresql+psycopg://")
engine.init_vectorstore_table("chunks", 384, metadata_columns=[Column("topic", "text")])

# Options for HNSW may stay: they have no effect on kann.
store = PGVectorStore.create_sync(
    engine, model, "chunks", metadata_columns=["topic"], index_query_options=HNSWQueryOptions()
)


def load(texts: list[str], topics: list[str], embeddings: list[list[float]]) -> None:
    store.add_embeddings(texts, embeddings, [{"topic": topic} for topic in topics])
    store.apply_vector_index(HNSWIndex(index_type="kann"))


def search(query: list[float], topic: str | None = None) -> list[str]:
    found = store.similarity_search_by_vector(query, 10, {"topic": topic} if topic else None)
    return [document.page_content for document in found]
