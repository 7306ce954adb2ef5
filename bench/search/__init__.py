"""The search benchmark: kann beside pgvector and Faiss. See bench/README.md."""
