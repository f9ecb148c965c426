"""Draws the roofline plot: python kernels/plot.py RESULTS.json OUT.svg

RESULTS.json is the output of `fletch-gpu-bench --json`. Needs matplotlib.
"""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

Case = dict[str, Any]

GROUPS = [
    ("integer schemes", {"columns", "feather", "widths"}, "o", "#1f6fb2"),
    ("floats, decimals, dictionaries, runs", {"cascades"}, "s", "#2e9e5b"),
    ("strings", {"strings"}, "^", "#b25a1f"),
]


def draw(axes: Axes, cases: list[Case], copy_gbps: float) -> None:
    """At ratio r, a byte of Arrow costs 1 + 1/r bytes of memory traffic."""
    ratios = [1.05**step for step in range(128)]
    ceiling = [copy_gbps / (1 + 1 / ratio) for ratio in ratios]
    axes.plot(ratios, ceiling, color="black", label="roofline: a copy's traffic")
    for label, suites, marker, color in GROUPS:
        own = [case for case in cases if case["suite"] in suites]
        speeds = [case["gbps"] for case in own]
        axes.plot([case["ratio"] for case in own], speeds, marker, color=color, ms=4, label=label)
    peers = [case for case in cases if case["nvcomp_gbps"]]
    speeds = [case["nvcomp_gbps"] for case in peers]
    axes.plot([case["nvcomp_ratio"] for case in peers], speeds, "x", color="gray", label="nvCOMP")
    axes.set_xscale("log")
    axes.set_xlabel("compression ratio")
    axes.set_ylim(0, 1.08 * copy_gbps)
    axes.grid(alpha=0.25)


def main(results: Path, out: Path) -> None:
    report = json.loads(results.read_text())
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fletch"})
    figure, panels = plt.subplots(1, 2, figsize=(10, 4.4), sharey=True, layout="constrained")
    for axes, op in zip(panels, ["decode", "encode"], strict=True):
        draw(axes, [case for case in report["cases"] if case["op"] == op], report["copy_gbps"])
        axes.set_title(f"{op.capitalize()}, {report['device']}")
    panels[0].set_ylabel("GB/s of uncompressed data")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(out, metadata={"Date": None})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
