"""The table and the chart of docs/performance.md, from what `run.py --json` wrote.

python chart.py all.json ../docs/images/ratios.png
"""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
from report import Row


def duration(row: Row, system: str) -> str:
    if not row.ran(system):
        return ""
    seconds = row.results[system]["steady"]
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-4 else f"{seconds * 1e6:.3g} µs"


def print_table(rows: list[Row]) -> None:
    print("| Workload | Mode | NumPy | Fastest peer | anfir | anfir / peer | First call / JAX |")
    print("|---|---|---|---|---|---|---|")
    for row in rows:
        peer = row.fastest()
        times = duration(row, "numpy"), f"{duration(row, peer)}, {peer}", duration(row, "anfir")
        ratios = f"{row.ratio():.2f}", f"{row.first_call_ratio():.2f}"
        print("|", " | ".join([row.workload, row.mode, *times, *ratios]), "|")


def draw(rows: list[Row], path: Path) -> None:
    figure, panels = plt.subplots(1, 2, figsize=(9, 5), sharex=True, sharey=True, layout="tight")
    for panel, mode, title in zip(panels, ("value", "grad"), ("Value", "Gradient"), strict=True):
        ratios = {row.workload: row.ratio() for row in rows if row.mode == mode}
        colours = ["tab:blue" if ratio <= 1 else "tab:orange" for ratio in ratios.values()]
        bars = panel.barh(list(ratios), [r - 1 for r in ratios.values()], left=1, color=colours)
        panel.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios.values()], padding=3)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(
            title=title, xscale="log", xlim=(1 / 50, 500), xlabel="anfir's time / fastest peer's"
        )
        panel.set_xticks([0.1, 1, 10, 100], ["0.1", "1", "10", "100"])
    panels[0].invert_yaxis()
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("figures", type=Path)
    parser.add_argument("image", type=Path)
    options = parser.parse_args()
    measured = [Row(**row) for row in json.loads(options.figures.read_text())["rows"]]
    print_table(measured)
    draw(measured, options.image)
