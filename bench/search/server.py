"""A private PostgreSQL cluster that listens only on a socket in its own directory."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import psycopg

Connection = psycopg.Connection[tuple[Any, ...]]

CHECKOUT = Path(__file__).resolve().parents[2]
PACKAGES = ("postgresql=17", "pgvector", "gcc_linux-64", "sysroot_linux-64=2.17")
SETTINGS = """
listen_addresses = ''
port = 5432
shared_buffers = 6GB
maintenance_work_mem = 4GB
max_parallel_maintenance_workers = 1
max_wal_size = 8GB
checkpoint_timeout = 1h
autovacuum = off
"""


class Server:
    """`prefix` is a disposable installation with pgvector, made from conda-forge if absent."""

    def __init__(self, prefix: Path, folder: Path) -> None:
        self.bin, self.folder, self.data = prefix / "bin", folder, folder / "data"
        self.user = "postgres" if os.getuid() == 0 else None
        if not prefix.exists():
            create = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", str(prefix)]
            subprocess.run([*create, *PACKAGES], check=True)
        if not self.data.exists():
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o700)
            shutil.chown(folder, self.user or os.getuid())
            self.run("initdb", "-Atrust", "-Upostgres", "-EUTF8", "--no-locale", "--no-sync")
            with (self.data / "postgresql.conf").open("a") as file:
                file.write(f"{SETTINGS}unix_socket_directories = '{folder}'\n")
        if not (self.data / "postmaster.pid").exists():
            self.restart()
        with self.connect() as db:
            db.execute("CREATE EXTENSION IF NOT EXISTS vector")
            db.execute("CREATE EXTENSION IF NOT EXISTS pageinspect")

    def run(self, program: str, *arguments: str) -> None:
        command = [str(self.bin / program), "-D", str(self.data), *arguments]
        subprocess.run(command, user=self.user, cwd="/", stdout=subprocess.DEVNULL, check=True)

    def restart(self, options: str = "") -> None:
        if (self.data / "postmaster.pid").exists():
            self.stop()
        self.run("pg_ctl", "start", "-l", f"{self.folder}/log", "-o", options)

    def stop(self) -> None:
        self.run("pg_ctl", "stop", "--timeout=600")

    def connect(self) -> Connection:
        address = psycopg.conninfo.make_conninfo(host=str(self.folder), hostaddr="", port=5432)
        return psycopg.connect(
            address, user="postgres", dbname="postgres", autocommit=True, prepare_threshold=None
        )

    def install(self, checkout: Path = CHECKOUT) -> None:
        """Build a checkout and create its extension afresh, which drops every kann index."""
        build = self.folder / "build"
        # Only changed files get a new time, so make rebuilds just what they touch.
        products = [f"--exclude={name}" for name in ("*.o", "*.d", "*.so")]
        sources = [*checkout.glob("*.control"), *(checkout / n for n in ("Makefile", "sql", "src"))]
        subprocess.run(["rsync", "-rc", "--delete", *products, *sources, build], check=True)
        subprocess.run(
            ["make", "-s", f"-j{os.cpu_count()}", "install", f"PG_CONFIG={self.bin}/pg_config"],
            cwd=build,
            env=os.environ | {"PATH": f"{self.bin}:{os.environ['PATH']}"},
            check=True,
        )
        with self.connect() as db:
            db.execute("DROP EXTENSION IF EXISTS knn_borel CASCADE")
            db.execute("CREATE EXTENSION knn_borel_vector CASCADE")


def value(db: Connection, sql: str, *parameters: object) -> Any:
    """The first column of a query's first row, or None."""
    row = db.execute(sql, parameters or None).fetchone()
    return row and row[0]


@contextlib.contextmanager
def configured(db: Connection, settings: Mapping[str, object]) -> Iterator[None]:
    for name, setting in settings.items():
        db.execute("SELECT set_config(%s, %s, false)", [name, str(setting)])
    yield
    for name in settings:
        db.execute(f"RESET {name}")
