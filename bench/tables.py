"""Results as text: a block for each case while it runs, and Markdown tables for the docs."""

from collections.abc import Callable, Iterable, Sequence
from statistics import geometric_mean

from bench.engines import ENTRY_POINTS, HALF_PRECISIONS, OURS, PRECISIONS
from bench.results import LARGE, NAMED, PUBLISHED, TENSORFLOW, TRAINING, Results, Row

PEER_TITLES = {
    TENSORFLOW: "TensorFlow",
    "tf-jit": "`jit_compile`",
    "deepmind": "DeepMind's tf2jax",
    "openvino": "OpenVINO",
}
_ENTRY_TITLES = {
    "model-run": "`Model.run`",
    "session-run": "`Session.run`",
    "function": "Registered function",
    "to-jax": "`jit(apply)`",
    "to-jax-donated": "Donating `params`",
    "to-jax-closure": "Closing over `params`",
}
# What 16-bit operands may cost, as a share of the largest output.
_HALF_TOLERANCE = 0.05
# With less work a call is bound by its overhead, and a share of the peak says nothing.
_DENSE_FLOPS = 1e8

type Column = tuple[str, Callable[[Row], str]]


def progress(row: Row) -> str:
    lines = [f"{row.label:28}{'ms':>9}{'÷ ours':>10}{'error':>9}{'first result':>14}{'peak':>10}"]
    for engine, figures in row.engines.items():
        if "failure" in figures:
            lines.append(f"  {engine:26}cannot run: {figures['failure'][:100]}")
            continue
        peak = figures.get("peak")
        cells = [
            _show(figures.get("ms"), "{:.3f}").rjust(9),
            _show(figures.get("ratio"), "{:.2f}x").rjust(10),
            f"{figures['error']:9.0e}",
            _show(figures.get("first"), "{:.2f} s").rjust(14),
            _show(peak and peak / 1e6, "{:.0f} MB").rjust(10),
        ]
        is_wrong = not figures["is_close"] and engine not in HALF_PRECISIONS
        lines.append(f"  {engine:26}{''.join(cells)}" + "  WRONG" * is_wrong)
    return "\n".join(lines)


def markdown(results: Results) -> str:
    def share(row: Row) -> str:
        milliseconds = row.get(OURS, "ms")
        if not milliseconds or (row.flops or 0) < _DENSE_FLOPS:
            return ""
        return f"{1e3 * (row.flops or 0) / milliseconds / results.peak_flops:.0%}"

    time, error = ("ms", _figure(OURS, "ms")), ("Error", _figure(OURS, "error", "{:.0e}"))
    batch: Column = "Batch", lambda row: str(row.batch)
    peers = [(title, _figure(peer, "ratio", "{:.2f}x")) for peer, title in PEER_TITLES.items()]
    work: list[Column] = [
        ("GFLOP", lambda row: share(row) and _show((row.flops or 0) / 1e9)),
        ("Of peak", share),
    ]
    starts = [
        ("First result, s", _figure(OURS, "first", "{:.2f}")),
        ("TensorFlow's, s", _figure(TENSORFLOW, "first", "{:.2f}")),
    ]
    sections = {
        title: _table(results.of(group), columns) + _means(results.of(group))
        for title, group, columns in [
            ("Named models", NAMED, [time, *peers, *work, error]),
            ("Large batches", LARGE, [batch, time, *peers, *work, error]),
            ("A training step", TRAINING, [batch, time, *peers[:2], error]),
            ("Published models", PUBLISHED, [time, *peers, *starts]),
        ]
    }
    everything = results.of(NAMED, LARGE, TRAINING, PUBLISHED)
    entries = [(title, _beside_ours(engine)) for engine, title in _ENTRY_TITLES.items()]
    sections["Entry points, in ms"] = _table(
        _having(everything, ENTRY_POINTS), [("Signature or `Model.run`", time[1]), *entries]
    )
    precisions = [('`"default"`', _with_error(OURS))]
    precisions += [(f'`"{name}"`', _with_error(name)) for name in PRECISIONS]
    sections["Precision: ms, and the error"] = _table(
        _having(results.of(NAMED, LARGE, TRAINING), PRECISIONS), precisions
    ) + _precision_checks(results.of(PUBLISHED))
    head = f"{results.machine}. The matrix peak is {results.peak_flops / 1e9:.0f} GFLOP/s."
    return "\n\n".join(
        [head, *(f"## {t}\n\n{text.strip()}" for t, text in sections.items() if text)]
    )


def mean_speedup(rows: Sequence[Row], peer: str) -> tuple[float, list[float]]:
    ratios = [ratio for row in rows if (ratio := row.get(peer, "ratio"))]
    return geometric_mean(ratios or [1]), ratios


def _show(value: float | None, style: str | None = None) -> str:
    if value is None:
        return ""
    return style.format(value) if style else f"{value:.3g}" if value < 1000 else f"{value:,.0f}"


def _figure(engine: str, figure: str, style: str | None = None) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        if engine != TENSORFLOW and row.get(engine, "failure"):
            return "fails"
        is_wrong = engine in PEER_TITLES and row.get(engine, "is_close") is False
        return _show(row.get(engine, figure), style) + " (inexact)" * (
            is_wrong and figure == "ratio"
        )

    return cell


def _beside_ours(engine: str) -> Callable[[Row], str]:
    """Its time, from the ratio: that was taken side by side, even if in another run."""

    def cell(row: Row) -> str:
        ratio, ours = row.get(engine, "ratio"), row.get(OURS, "ms")
        return "fails" if row.get(engine, "failure") else _show(ratio and ours and ratio * ours)

    return cell


def _with_error(engine: str) -> Callable[[Row], str]:
    return lambda row: _beside_ours(engine)(row) + _show(row.get(engine, "error"), " ({:.0e})")


def _having(rows: Sequence[Row], engines: Iterable[str]) -> list[Row]:
    return [row for row in rows if not row.engines.keys().isdisjoint(engines)]


def _table(rows: Sequence[Row], columns: Sequence[Column]) -> str:
    """Leaves out the columns that nothing was measured for."""
    if not rows:
        return ""
    has_batch = any(title == "Batch" for title, _ in columns)
    cells = [["Model", *(f"`{row.model if has_batch else row.label}`" for row in rows)]]
    cells += [[title, *found] for title, cell in columns if any(found := list(map(cell, rows)))]
    head, *body = (f"| {' | '.join(line)} |" for line in zip(*cells, strict=True))
    return "\n".join([head, "|---" * len(cells) + "|", *body, "", ""])


def _means(rows: Sequence[Row]) -> str:
    lines = []
    for peer, title in PEER_TITLES.items():
        mean, ratios = mean_speedup(rows, peer)
        if ratios:
            lines.append(
                f"- Geometric mean over {title}: {mean:.2f}x on {len(ratios)} of {len(rows)} "
                f"models, and at least {min(ratios):.2f}x."
            )
    return "\n".join(lines)


def _precision_checks(rows: Sequence[Row]) -> str:
    lines = []
    for name in PRECISIONS:
        tried = _having(rows, [name])
        errors = {row.model: row.get(name, "error") for row in tried if row.get(name, "ms")}
        limit = _HALF_TOLERANCE if name in HALF_PRECISIONS else 1e-4
        close = [error for error in errors.values() if error <= limit]
        far = [f"`{model}` ({error:.0e})" for model, error in errors.items() if error > limit]
        if tried:
            lines.append(
                f'- `"{name}"` runs {len(errors)} of {len(tried)} published models. '
                f"The error is at most {max(close, default=0):.0e}"
                + f", except for {', '.join(far)}" * bool(far)
                + "."
            )
    return "\n".join(lines)
