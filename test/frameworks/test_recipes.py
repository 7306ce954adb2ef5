"""Each recipe of docs/frameworks.md, in a database of its own and under the server's defaults."""

import runpy
from pathlib import Path

import numpy as np
import psycopg
import pytest

RECIPES = sorted((Path(__file__).parents[2] / "docs/examples").glob("*_pgvector*.py"))
ROWS = 5000
# Enough for psycopg to prepare the statement, and for the server to consider a generic plan.
QUERIES = 20

# Points near a subspace of 12 dimensions, as real embeddings are far from filling their space.
random = np.random.default_rng(0)
points = random.normal(size=(ROWS + QUERIES, 12)) @ random.normal(size=(12, 384))
points = (points + random.normal(size=points.shape)).astype(np.float32)
embeddings, queries = points[:ROWS], points[ROWS:]
topics = random.choice(["art", "law", "sport"], ROWS)


@pytest.fixture
def database(recipe: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    with psycopg.connect(autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {recipe.stem}")
    monkeypatch.setenv("PGDATABASE", recipe.stem)
    with psycopg.connect() as connection:
        connection.execute("CREATE EXTENSION knn_borel_vector CASCADE")


def kann_scans() -> list[int]:
    """The scans of each kann index. The recipe's sessions are ended, so that they report theirs."""
    with psycopg.connect(autocommit=True) as connection:
        connection.execute("""
            SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid()""")
        rows = connection.execute("""
            SELECT idx_scan FROM pg_stat_user_indexes JOIN pg_class c ON c.oid = indexrelid
            WHERE relam = (SELECT oid FROM pg_am WHERE amname = 'kann')""")
        return [scans for (scans,) in rows]


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
@pytest.mark.usefixtures("database")
def test_recipe(recipe: Path) -> None:
    program = runpy.run_path(str(recipe))
    program["load"]([str(row) for row in range(ROWS)], topics.tolist(), embeddings.tolist())
    with psycopg.connect() as connection:
        connection.execute("ANALYZE")

    for topic in None, "law":
        allowed = np.flatnonzero(topics == topic) if topic else np.arange(ROWS)
        hits = 0
        for query in queries:
            similarity = embeddings @ query.astype(float) / np.linalg.norm(embeddings, axis=1)
            found = [int(text) for text in program["search"](query.tolist(), topic)]
            assert len(found) == len(set(found) & set(allowed)) == 10
            assert np.all(np.diff(similarity[found]) < 1e-4)
            hits += len(set(found) & set(allowed[np.argsort(-similarity[allowed])[:10]]))
        assert hits / (10 * QUERIES) >= 0.96, f"recall with topic {topic}"

    assert kann_scans() == [2 * QUERIES]
