"""Run the benchmarks, and rewrite the tables and the plot of docs/benchmark.md."""

import csv
import math
import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import features, peers, scale, targets
from benchmarks.timing import duration, figure, run
from survroc._base.compiled import Kernel

PAGE = Path(__file__).parents[1] / "docs" / "benchmark.md"
PACKAGES = ("numpy", "numba", "survival", "scikit-survival", "fast-cindex")
R_VERSIONS = 'for (p in c("survival", "riskRegression")) cat(",", p, format(packageVersion(p)))'


def peer_rows():
    yield ["Work", "Beside", "Time", "As fast"]
    rows = []
    for row in (row for group in peers.GROUPS for row in group()):
        rows.append(row)
        yield [row.work, row.peer, duration(row.seconds), f"{figure(row.ratio)}x"]
    plot(rows)


def plot(rows):
    ax = Figure(figsize=(9, 0.26 * len(rows) + 1), layout="constrained").subplots()
    places, ratios = range(len(rows)), [row.ratio for row in rows]
    bars = ax.barh(places, [ratio - 1 for ratio in ratios], 0.6, left=1, color="#56B4E9")
    ax.bar_label(bars, [f"{figure(ratio)}x" for ratio in ratios], padding=5)
    ax.set_yticks(
        places, [f"{row.work} ({row.peer})".replace("`", "") for row in rows], fontsize="small"
    )
    ax.set(xscale="log", xlim=(min(1, *ratios), 4 * max(ratios)), ylim=(len(rows) - 0.5, -0.5))
    ax.set_xlabel("Times as fast as the peer")
    ax.spines[["top", "right"]].set_visible(False)
    ax.figure.savefig(PAGE.with_suffix(".png"), dpi=110)


def machine_rows():
    yield ["Part", "Used"]
    cpu = re.search(r"Model name:\s*(.*)", run("lscpu")) if sys.platform == "linux" else None
    yield ["Machine", f"{cpu[1] if cpu else platform.machine()}, {os.cpu_count()} threads"]
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    yield ["Python", f"{platform.python_version()}, {packages}"]
    yield ["R", run(peers.RSCRIPT, "-e", f"cat(format(getRversion())); {R_VERSIONS}")]


TABLES = {
    "peers": peer_rows,
    "start": targets.start_rows,
    "growth": targets.growth_rows,
    "ratios": scale.ratio_rows,
    "features": features.feature_rows,
    "scale": scale.scale_rows,
    "machine": machine_rows,
}


def write(name, rows):
    if name == "features":  # Too long for the page.
        with PAGE.with_suffix(".csv").open("w", encoding="utf-8", newline="") as file:
            plain = ([cell.replace("`", "") for cell in row] for row in rows)
            csv.writer(file, lineterminator="\n").writerows(plain)
        return
    lines = [f"| {' | '.join(row)} |" for row in rows]
    lines.insert(1, "|---" * len(rows[0]) + "|")
    marker = f"<!-- {name} -->"
    before, _, after = PAGE.read_text("utf-8").split(marker)
    PAGE.write_text(before + "\n\n".join([marker, "\n".join(lines), marker]) + after, "utf-8")


def main(names):
    if not set(names) <= set(TABLES):
        sys.exit(f"The sections are {', '.join(TABLES)}.")
    # Calls in this process are timed as in a long session, where every kernel is compiled.
    Kernel.seconds_in_python = math.inf
    for name in names or TABLES:
        rows = []
        for row in TABLES[name]():
            rows.append(row)
            print(*row, sep=" | ", flush=True)
        write(name, rows)


if __name__ == "__main__":
    main(sys.argv[1:])
