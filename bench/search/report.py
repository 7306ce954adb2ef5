"""Turn rows of results into Markdown tables and recall-against-throughput plots."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter

from .datasets import RECIPES
from .parts import HELD_ASIDE, MAIN_SYSTEMS, REAL, TEXT
from .shapes import SHAPES
from .timing import Row

NAMES = {
    "kann": "kann",
    "hnsw": "HNSW",
    "ivfflat": "IVFFlat",
    "hnsw_plain": "HNSW, PLAIN",
    "kann_own": "kann, own types",
    "kann_avx2": "kann, AVX2",
    "kann_no_sketch": "kann, full codes",
    "kann_parity": "kann, parity only",
    "faiss": "Faiss",
    "kann_grown": "kann, grown",
    "kann_scan": "our table scan",
    "pgvector_scan": "pgvector's table scan",
}

# A column has a heading and a function of one set's rows. Ratios, headed "a / b", get a mean.
Cell = Callable[[list[Row]], float | str]
Column = tuple[str, Cell]


def select(rows: Iterable[Row], **wanted: object) -> list[Row]:
    return [row for row in rows if all(row.get(key) == want for key, want in wanted.items())]


def nines(recall: float) -> float:
    return -math.log10(max(1 - recall, 1e-4))


def at_recall(points: Sequence[Row], recall: float, key: str = "ms") -> float:
    """Interpolate log time against log miss rate between adjacent settings; never extrapolate."""
    for n, high in enumerate(points):
        if high["recall"] >= recall:
            pair = points[max(n - 1, 0) : n + 1]
            logs = [math.log(point[key]) for point in pair]
            return math.exp(np.interp(nines(recall), [nines(p["recall"]) for p in pair], logs))
    return math.nan


def at(system: str, recall: float, key: str = "ms") -> Cell:
    return lambda rows: at_recall(select(rows, system=system), recall, key)


def field(system: str, key: str, **wanted: object) -> Cell:
    return lambda rows: next((r[key] for r in select(rows, system=system, **wanted)), math.nan)


def ratio(cell: Callable[[str], Cell], over: str, under: str = "kann", unit: str = "") -> Column:
    heading = f"{NAMES.get(over, over)} / {NAMES.get(under, under)}{unit}"
    return heading, lambda rows: float(cell(over)(rows)) / float(cell(under)(rows))


def compare(cell: Callable[[str], Cell], unit: str, *peers: str) -> list[Column]:
    columns = [(f"{NAMES[system]}, {unit}", cell(system)) for system in ("kann", *peers)]
    return columns + [ratio(cell, peer) for peer in peers]


def equal_recall(recall: float, *peers: str) -> list[Column]:
    return compare(lambda system: at(system, recall), "ms", *peers)


def measured(key: str, unit: str, *peers: str) -> list[Column]:
    return compare(lambda system: field(system, key), unit, *peers)


def tails(recall: float) -> list[Column]:
    return [(f"{NAMES[s]} {p}", at(s, recall, p)) for s in ("kann", "hnsw") for p in ("p50", "p99")]


def default_recall(system: str) -> Column:
    cell = field(system, "recall", default=True)
    return f"{NAMES[system]}, recall", lambda rows: f"{cell(rows):.3f}".replace("nan", "-")


def defaults() -> list[Column]:
    times = compare(lambda system: field(system, "ms", default=True), "ms", "hnsw", "ivfflat")
    return [*map(default_recall, MAIN_SYSTEMS), *times]


def our_plan(rows: list[Row]) -> str:
    used = {row["indexed"] for row in select(rows, system="kann")}
    return " or ".join(name for name, flag in (("index", True), ("table", False)) if flag in used)


def show(cell: float | str) -> str:
    if isinstance(cell, str):
        return cell
    return "-" if math.isnan(cell) else f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"


def print_table(
    title: str, headings: Sequence[str], lines: Iterable[Sequence[float | str]]
) -> None:
    print(f"### {title}\n\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for line in lines:
        print(f"| {' | '.join(map(show, line))} |")
    print()


def tabulate(title: str, rows: list[Row], columns: Sequence[Column]) -> None:
    """One line per set, without the columns that are empty. A mean says if it lacks a set."""
    sets = [name for name in RECIPES if select(rows, set=name)]
    cells = {heading: [cell(select(rows, set=name)) for name in sets] for heading, cell in columns}
    cells = {h: column for h, column in cells.items() if set(map(show, column)) - {"-", ""}}
    if not cells:
        return
    if len(sets) > 1 and any(" / " in heading for heading in cells):
        for heading, column in cells.items():
            known = [float(cell) for cell in column if " / " in heading and show(cell) != "-"]
            mean = show(statistics.geometric_mean(known)) if known else ""
            column.append(
                f"{mean} ({len(known)} of {len(sets)})" if 0 < len(known) < len(sets) else mean
            )
        sets.append("geometric mean")
    print_table(title, ["Set", *cells], zip(sets, *cells.values(), strict=True))


def tables() -> Iterable[tuple[str, str, list[Column]]]:
    """Each table's part, title and columns."""
    for recall in 0.95, 0.99:
        yield "headline", f"Top-10 at recall {recall}", equal_recall(recall, "hnsw", "ivfflat")
    yield "headline", "Defaults", defaults()
    yield "headline", "Latency at recall 0.95, ms", tails(0.95)
    variants = equal_recall(
        0.95, "kann_own", "hnsw_plain", "kann_no_sketch", "kann_parity", "faiss"
    )
    avx2 = [
        ("kann, AVX2, ms", at("kann_avx2", 0.95)),
        ratio(lambda s: at(s, 0.95), "hnsw", "kann_avx2"),
    ]
    yield "headline", "Variants at recall 0.95", variants + avx2
    for key, unit in ("seconds", "s"), ("cpu_seconds", "CPU s"), ("mb", "MB"):
        yield "build", f"Build, {unit}", measured(key, unit, "hnsw", "ivfflat")
    against_hnsw = equal_recall(0.95, "hnsw") + tails(0.95)
    yield "k", "At recall 0.95", against_hnsw + avx2
    yield "floor", "Known rows by TID", [("ms", field("floor", "ms"))]
    reads = compare(lambda system: at(system, 0.95, "reads"), "reads", "hnsw")
    reads[-1] = ratio(lambda system: at(system, 0.95, "reads"), "hnsw", unit=", reads")
    yield "cold", "Few shared buffers, at recall 0.95", equal_recall(0.95, "hnsw") + reads
    yield "client", "From clients, at recall 0.95", against_hnsw
    plan: Column = "Our plan", our_plan
    yield (
        "shapes",
        "Query shapes",
        [
            ("plain, ms", field("plain", "ms")),
            *(ratio(lambda s: field(s, "ms"), shape, "plain") for shape in list(SHAPES)[1:]),
        ],
    )
    yield "exact", "Exact top-10", measured("ms", "ms", "pgvector_scan")
    yield "radius", "Radius 8", measured("ms", "ms", "kann_scan", "pgvector_scan")
    yield "tiny", "1,000 rows", [*measured("ms", "ms", "kann_scan"), plan]
    yield (
        "first",
        "A new connection",
        [
            (f"{NAMES[system]}, {name} ms", field(system, key))
            for system in ("kann", "hnsw")
            for name, key in (("first", "first_ms"), ("later", "ms"))
        ],
    )
    writes = {
        "insert_ms": "ms an insert",
        "worst_ms": "worst insert ms",
        "recurring_ms": "worst recurring insert ms",
        "wal_bytes": "WAL bytes a row",
    }
    for key, unit in (writes | {"vacuum_ms": "VACUUM ms"}).items():
        yield "writes", f"Writes, {unit}", measured(key, unit, "hnsw")
    growth = [(unit, field("kann_grown", key)) for key, unit in (writes | {"mb": "MB"}).items()]
    grown = [*equal_recall(0.95, "kann_grown"), default_recall("kann_grown"), *growth]
    yield "grown", "Grown from empty, at recall 0.95", grown
    moments = ("before", "beside one writer", "beside writers", "after")
    yield (
        "concurrent",
        "Searches beside writers, ms",
        [(f"{c}, {p}", field("kann", p, case=c)) for c in moments for p in ("p50", "p99")],
    )
    costs = [(unit, field("kann", key)) for key, unit in (("seconds", "build, s"), ("mb", "MB"))]
    yield (
        "scaling",
        "Scaling, at recall 0.95",
        [*equal_recall(0.95), default_recall("kann"), *costs],
    )


def print_held_aside(rows: list[Row]) -> None:
    """One table for every step, so the sets are its columns."""
    peers = "hnsw", "ivfflat"
    groups = [
        *(("headline", "", f"Recall {r}", equal_recall(r, *peers)) for r in (0.95, 0.99)),
        ("headline", "", "Defaults", defaults()),
        ("k", "k = 100", "k = 100, recall 0.95", equal_recall(0.95, "hnsw")),
        ("build", "", "Build", measured("seconds", "s", *peers)),
        ("build", "", "Build CPU", measured("cpu_seconds", "s", *peers)),
        ("build", "", "Size", measured("mb", "MB", *peers)),
    ]
    lines = [
        [f"{title}: {heading}", *(cell(select(rows, part=part, case=c, set=s)) for s in HELD_ASIDE)]
        for part, c, title, columns in groups
        for heading, cell in columns
    ]
    print_table("Held aside", ["Figure", *HELD_ASIDE], lines)


def print_filters(rows: list[Row]) -> None:
    """The peer's time is that of its better plan."""
    lines: list[Sequence[float | str]] = []
    for case in dict.fromkeys(row["case"] for row in rows):
        plain, columns, hnsw, exact = (
            at(system, 0.95)(select(rows, case=case))
            for system in ("kann", "kann_columns", "hnsw", "no_index")
        )
        peer = float(np.nanmin([hnsw, exact]))
        lines.append(
            [case, plain, columns, hnsw, exact, peer / float(plain), peer / float(columns)]
        )
    means = [statistics.geometric_mean(float(line[n]) for line in lines[1:]) for n in (5, 6)]
    headings = ["Filter", "kann", "with filter columns", "HNSW", "no vector index"]
    print_table(
        "Filtered top-10 at recall 0.95, ms",
        [*headings, "peer / kann", "peer / with filter columns"],
        [*lines, ["geometric mean", "", "", "", "", *means]],
    )


def print_grid(rows: list[Row]) -> None:
    lines: list[Sequence[float | str]] = []
    for name, metric in dict.fromkeys((row["set"], row["metric"]) for row in rows):
        points = select(rows, set=name, metric=metric)
        worst = [min(p["recall"] for p in select(points, setting=s)) for s in (0.9, 0.98, 0.995)]
        indexed = f"{len(select(points, indexed=True))} of {len(points)}"
        lines.append([f"{name}, {metric}", *(f"{recall:.3f}" for recall in worst), indexed])
    headings = ["Set", "0.9", "0.98", "0.995", "Used the index"]
    print_table("Lowest recall over k and filters, by kann.recall", headings, lines)
    keys = ["set", "metric", "k", "share", "setting", "recall", "recall_error", "queries"]
    misses = [[row[key] for key in keys] for row in rows if row["recall"] < row["setting"] - 0.01]
    print_table(f"More than 0.01 under the setting: {len(misses)} of {len(rows)}", keys, misses)


def plot(rows: list[Row], sets: Sequence[str], file: Path) -> None:
    width = min(len(sets), 4)
    height = math.ceil(len(sets) / width)
    figure, axes = plt.subplots(
        height, width, figsize=(3.2 * width, 3 * height + 0.4), squeeze=False, layout="constrained"
    )
    for axis in axes.flat[len(sets) :]:
        axis.remove()
    for axis, name in zip(axes.flat, sets, strict=False):
        for system, style in ("kann", "C3-"), ("hnsw", "C0-"), ("ivfflat", "C2-"), ("faiss", "C7:"):
            if not (points := select(rows, set=name, system=system)):
                continue
            x, y = [nines(p["recall"]) for p in points], [1000 / p["ms"] for p in points]
            label = {"kann": "knn_borel", "faiss": "Faiss, in memory"}.get(system)
            axis.plot(x, y, style, marker=".", label=label or f"pgvector {NAMES[system]}")
        ticks = 0.8, 0.9, 0.95, 0.98, 0.99, 0.997
        axis.set_xticks([nines(tick) for tick in ticks], [str(tick) for tick in ticks])
        axis.set(title=name, xlabel="recall@10", yscale="log", xlim=(nines(0.8), nines(0.998)))
        axis.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.yaxis.set_major_formatter("{x:,.0f}")
        axis.yaxis.set_minor_formatter(NullFormatter())
        axis.grid(alpha=0.25, which="both")
    figure.supylabel("queries a second, one core")
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file, dpi=100)


def report(rows: list[Row], plots: Path) -> None:
    """Print the results as Markdown tables, and draw the plots."""
    groups = {
        "text": [row for row in rows if row["set"] in TEXT],
        "other sets": [row for row in rows if row["set"] not in (*TEXT, *HELD_ASIDE)],
    }
    for (group, found), (part, title, columns) in itertools.product(groups.items(), tables()):
        for case in dict.fromkeys(row["case"] for row in select(found, part=part)):
            heading = "; ".join(filter(None, (title, case, group)))
            tabulate(heading, select(found, part=part, case=case), columns)
    if any(row["set"] in HELD_ASIDE for row in rows):
        print_held_aside(rows)
    if filtered := select(rows, part="filtered"):
        print_filters(filtered)
    if grid := select(rows, part="grid"):
        print_grid(grid)
    headline = select(rows, part="headline")
    for names, file in (TEXT, "recall-throughput.png"), (REAL, "recall-throughput-other.png"):
        if sets := [name for name in names if select(headline, set=name)]:
            plot(headline, sets, plots / file)
