"""Run the benchmarks, and rewrite the tables and the plot of docs/benchmark.md."""

import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import features, peers, scale
from benchmarks.timing import duration, figure, run

PAGE = Path(__file__).parents[1] / "docs" / "benchmark.md"
PACKAGES = ("numpy", "numba", "survival", "scikit-survival", "fast-cindex")
R_VERSIONS = 'for (p in c("survival", "riskRegression")) cat(",", p, format(packageVersion(p)))'


def peer_rows():
    yield ["Work", "Beside", "survroc", "Peer", "Ratio", "Difference"]
    rows = []
    for row in (row for group in peers.GROUPS for row in group()):
        rows.append(row)
        times = map(duration, (row.seconds, row.peer_seconds))
        yield [row.work, row.peer, *times, f"{figure(row.ratio)}x", f"{row.difference:.0e}"]
    plot(rows)


def plot(rows):
    ax = Figure(figsize=(9, 0.26 * len(rows) + 1), layout="constrained").subplots()
    places, ratios = range(len(rows)), [row.ratio for row in rows]
    bars = ax.barh(places, [ratio - 1 for ratio in ratios], 0.6, left=1, color="#56B4E9")
    ax.bar_label(bars, [f"{figure(ratio)}x" for ratio in ratios], padding=5)
    ax.set_yticks(
        places, [f"{row.work} ({row.peer})".replace("`", "") for row in rows], fontsize="small"
    )
    ax.set(xscale="log", xlim=(1, 4 * max(ratios)), ylim=(len(rows) - 0.5, -0.5))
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
    "features": features.feature_rows,
    "interfaces": features.interface_rows,
    "ratios": scale.ratio_rows,
    "scale": scale.scale_rows,
    "machine": machine_rows,
}


def main(names):
    for name in names or TABLES:
        lines = []
        for row in TABLES[name]():
            lines.append(f"| {' | '.join(row)} |")
            print(lines[-1], flush=True)
        lines.insert(1, "|---" * len(row) + "|")
        before, _, after = PAGE.read_text("utf-8").split(f"<!-- {name} -->")
        table = "\n\n".join([f"<!-- {name} -->", "\n".join(lines), f"<!-- {name} -->"])
        PAGE.write_text(before + table + after, "utf-8")


main(sys.argv[1:])
