"""Run the search benchmark: kann beside pgvector in one server. See bench/README.md."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path

from . import cold, filters, shapes, writes  # noqa: F401  (they register their parts)
from .datasets import RECIPES, Dataset
from .parts import HELD_ASIDE, MAIN_SYSTEMS, PARTS, SYSTEMS, Bench
from .report import report
from .server import CHECKOUT, Server
from .timing import Row

STEPS = ("install", *PARTS, "report")


def among(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(choices):
            raise argparse.ArgumentTypeError(f"{min(unknown)} is not one of {', '.join(choices)}")
        return text.split(",")

    return parse


def parse_arguments() -> argparse.Namespace:
    steps = {"install": Server.install, **{n: p for n, (p, _) in PARTS.items()}, "report": report}
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__,
        epilog="steps:" + "".join(f"\n  {name:10}{step.__doc__}" for name, step in steps.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("steps", nargs="?", type=among(STEPS), default=STEPS, help="comma-separated (default: all)")
    add("--sets", type=among(RECIPES), help="comma-separated (default: each step's own)")
    add("--systems", type=among(SYSTEMS), default=SYSTEMS, help="comma-separated (default: all)")
    add("--queries", type=int, choices=(100, 300, 1000), default=300, help="per headline point")
    for option, default, meaning in (
        ("data", CHECKOUT / "build/bench", "the folder of data sets"),
        ("results", CHECKOUT / "build/bench/results.json", "the JSON file to update"),
        ("plots", CHECKOUT / "docs/img", "where the report puts its plots"),
        ("checkout", CHECKOUT, "the source tree to install"),
        ("postgres", None, "a disposable PostgreSQL 16+ with pgvector (default: conda-forge's)"),
        ("cluster", None, "a folder for a cluster that keeps running (default: a throwaway one)"),
    ):
        variable = f"BENCH_{option.upper()}"
        add(
            f"--{option}",
            type=lambda text: Path(text).resolve(),
            default=os.environ.get(variable, default),
            metavar="PATH",
            help=f"{meaning}; also ${variable}",
        )
    arguments = parser.parse_args()
    if arguments.cluster and not arguments.postgres:
        parser.error("--cluster needs --postgres, since the installation must last as long")
    return arguments


def load(file: Path) -> list[Row]:
    return list(json.loads(file.read_text())) if file.exists() else []


def measure(server: Server, arguments: argparse.Namespace, name: str) -> None:
    """Run one part. Its rows replace the earlier ones of the same part, set and system."""
    part, sets = PARTS[name]
    for dataset in arguments.sets or sets:
        start = time.perf_counter()
        rows = []
        systems = [s for s in arguments.systems if s in MAIN_SYSTEMS or dataset not in HELD_ASIDE]
        with server.connect() as db:
            data = Dataset(arguments.data, dataset)
            for row in part(Bench(server, db, data, systems, arguments.queries)):
                rows.append({"part": name, "set": dataset, "case": ""} | row)
                shown = (
                    f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in row.items()
                )
                print(dataset, *shown, file=sys.stderr)
        replaced = {(name, dataset, row["system"]) for row in rows}
        kept = [
            r for r in load(arguments.results) if (r["part"], r["set"], r["system"]) not in replaced
        ]
        arguments.results.parent.mkdir(parents=True, exist_ok=True)
        arguments.results.write_text("[\n" + ",\n".join(map(json.dumps, kept + rows)) + "\n]\n")
        print(f"{name} on {dataset} took {time.perf_counter() - start:.1f} s", file=sys.stderr)


def main() -> None:
    arguments = parse_arguments()
    if steps := [step for step in arguments.steps if step != "report"]:
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kann-bench.")))
            scratch.chmod(0o755)
            server = Server(
                arguments.postgres or scratch / "pg", arguments.cluster or scratch / "db"
            )
            if not arguments.cluster:
                stack.callback(server.stop)
            if "install" in steps or not arguments.cluster:
                server.install(arguments.checkout)
            for step in steps:
                if step in PARTS:
                    measure(server, arguments, step)
    if "report" in arguments.steps:
        report(load(arguments.results), arguments.plots)


main()
