"""Draws our speed-up over each peer, model by model."""

from pathlib import Path

from bench.results import NAMED, PUBLISHED, TENSORFLOW, Results
from bench.tables import PEER_TITLES, mean_speedup

_PANELS = {"Named models at batch 1": NAMED, "Published models": PUBLISHED}
_MARKS = {"tf-jit": ("s", "#009e73"), "deepmind": ("^", "#cc79a7"), "openvino": ("D", "#e69f00")}


def draw(results: Results, path: Path) -> None:
    """The suffix of `path` gives the format."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullLocator

    panels = {
        title: sorted(rows, key=lambda row: row.get(TENSORFLOW, "ratio"))
        for title, group in _PANELS.items()
        if (rows := [row for row in results.of(group) if row.get(TENSORFLOW, "ratio")])
    }
    if not panels:
        raise SystemExit("bench: the chart needs a run beside TensorFlow")
    height = 1.6 + 0.22 * max(map(len, panels.values()))
    figure = Figure((max(5.2 * len(panels), 8), height), layout="constrained")
    legend = {}
    for at, (title, rows) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), at)
        ratios = [row.get(TENSORFLOW, "ratio") for row in rows]
        widths, labels = [ratio - 1 for ratio in ratios], [row.label for row in rows]
        legend[TENSORFLOW] = axes.barh(labels, widths, 0.6, left=1, color="#7fb2dd")
        for peer, (marker, color) in _MARKS.items():
            if points := [(x, y) for y, row in enumerate(rows) if (x := row.get(peer, "ratio"))]:
                xs, ys = zip(*points, strict=True)
                legend[peer] = axes.scatter(xs, ys, 18, color, marker=marker, zorder=3)
        mean, _ = mean_speedup(rows, TENSORFLOW)
        axes.set_title(f"{title}: {mean:.2f}x TensorFlow", loc="left", fontsize=11)
        axes.set_xscale("log", base=2)
        axes.use_sticky_edges = False
        axes.xaxis.set(major_locator=LogLocator(2), minor_locator=NullLocator())
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set_xlabel("The peer's time over ours; beyond 1x, tf2jax is faster")
        axes.set(axisbelow=True, ylim=(-0.7, len(rows) - 0.3))
        axes.grid(axis="x", color="0.9")
        axes.axvline(1, color="0.2", linewidth=1)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(length=0, labelsize=9)
    names = [PEER_TITLES[peer].replace("`", "") for peer in legend]
    figure.legend(legend.values(), names, loc="outside upper center", ncols=4, frameon=False)
    figure.supxlabel(results.machine, fontsize=8, color="0.4")
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.hashsalt": "tf2jax"}):  # The same figures, the same file.
        figure.savefig(path, dpi=130, metadata={"Date": None} if path.suffix == ".svg" else None)
