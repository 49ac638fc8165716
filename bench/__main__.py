"""Builds the models, checks every engine against TensorFlow's outputs, and times them in turns.

It ends with Markdown tables. The exit status is 1 if tf2jax fails or is wrong on any model. A
peer's failure is only shown; its log is in bench/.cache/logs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import chart, flops, tables, zoo
from bench.cases import CACHE, ROOT, Case
from bench.engines import BASELINES, ENGINES, ENTRY_POINTS, OURS, PEERS, PRECISIONS
from bench.environment import call_in, peers_python
from bench.race import Race, check_command
from bench.results import COMMAND, LARGE, NAMED, PUBLISHED, TRAINING, Results, Row, describe_machine

_ENGINE_SETS = {
    "peers": PEERS,
    "tensorflow": BASELINES,
    "entry-points": ENTRY_POINTS,
    "precisions": PRECISIONS,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    own = ", ".join([*zoo.MODELS, *zoo.TRAINING_STEPS])
    add(
        "models",
        nargs="*",
        help=f"{own}, a case, or all that are {NAMED}, {TRAINING} or {PUBLISHED}",
    )
    add("--large", action="store_true", help="also run each named model's large batch")
    add(
        "--cases",
        type=Path,
        default=ROOT.parent / "shared" / "cases" / "models",
        help="a folder of published models' cases, if it exists",
    )
    add("--engines", nargs="+", choices=[*_ENGINE_SETS, *ENGINES], default=["peers"])
    add("--peers-python", help="an existing environment's interpreter")
    add("--rounds", type=int, default=5, help="turns for each engine")
    add("--seconds", type=float, default=1.0, help="an engine's time on a case, over all its turns")
    add("--command", action="store_true", help=f"also check the answers of `{COMMAND}`")
    add("--results", type=Path, help="a JSON file to add to, so that several runs make one report")
    add("--chart", type=Path, help="draw the speed-ups into this .svg or .png file")
    add("--build-only", action="store_true", help="only fill the model cache")
    add("--report-only", action="store_true", help="only show what --results holds")
    args = parser.parse_args()
    args.published = {path.parent.name: path.parent for path in args.cases.glob("*/case.json")}
    sets = {NAMED: zoo.MODELS, TRAINING: zoo.TRAINING_STEPS, PUBLISHED: sorted(args.published)}
    choices = [name for names in sets.values() for name in names]
    if unknown := [name for name in args.models if name not in (*sets, *choices)]:
        parser.error(f"there is no model {unknown[0]}; choose from {', '.join(choices)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if args.report_only and not (args.results and args.results.exists()):
        parser.error("--report-only needs the --results of an earlier run")
    args.models = dict.fromkeys(n for name in args.models or sets for n in sets.get(name, [name]))
    args.engines = [OURS, *(e for name in args.engines for e in _ENGINE_SETS.get(name, [name]))]
    return args


def prepare_cases(args: argparse.Namespace, name: str) -> list[tuple[Row, Case]]:
    if name in zoo.MODELS:
        build, rows = zoo.build, [Row(name, NAMED, 1)]
        rows += [Row(name, LARGE, zoo.MODELS[name].large_batch)] * args.large
    elif name in zoo.TRAINING_STEPS:
        build, rows = zoo.build_training_step, [Row(name, TRAINING, zoo.TRAINING_BATCH)]
    else:
        return [(Row(name, PUBLISHED, None), Case.read(args.published[name].resolve()))]
    folders = [zoo.case_folder(name, row.batch or 1) for row in rows]
    if not (folders[0] / "case.json").exists():
        print(f"Building {name}", flush=True)
        command, variables = call_in(args.peers_python or peers_python(), build, name)
        if subprocess.run(command, env=variables).returncode:
            sys.exit(f"bench: could not build {name}")
    return list(zip(rows, map(Case.read, folders), strict=True))


def known_flops(case: Case) -> int | None:
    """Counting takes seconds, so the result stays with the built model."""
    path = case.folder / "flops.txt"
    if not path.exists():
        path.write_text(str(flops.count_flops(case) or 0))
    return int(path.read_text()) or None


def measure(args: argparse.Namespace, results: Results, path: Path) -> list[str]:
    """Adds to `results`, and saves them after each model. Returns our faults."""
    models = {name: prepare_cases(args, name) for name in args.models}
    for row, case in (pair for pairs in models.values() for pair in pairs):
        row.flops = known_flops(case) if row.group in (NAMED, LARGE) else None
    results.machine = describe_machine()
    results.peak_flops = max(results.peak_flops, flops.matrix_peak())
    pythons = {
        engine: (args.peers_python or peers_python()) if engine in PEERS else sys.executable
        for engine in args.engines
    }
    faults = []
    with Race(pythons, args.rounds, args.seconds) as race:
        for name, pairs in models.items():
            found = race.run(name, [case for _, case in pairs])
            for (row, case), figures in zip(pairs, found, strict=True):
                row.engines = figures | ({COMMAND: check_command(case)} if args.command else {})
                print(tables.progress(row), end="\n\n", flush=True)
                faults += [f"{row.label} ({engine})" for engine in row.faults()]
                results.merge(row)
            results.write(path)
    return faults


def main() -> int:
    args = parse_arguments()
    if args.build_only:
        for name in args.models:
            prepare_cases(args, name)
        return 0
    results = Results.read(args.results) if args.results and args.results.exists() else Results()
    faults = []
    if not args.report_only:
        with tempfile.TemporaryDirectory() as empty:
            os.environ["TF2JAX_CACHE_DIR"] = empty  # First results count their compiles.
            faults = measure(args, results, args.results or CACHE / "last_run.json")
    print(tables.markdown(results))
    if args.chart:
        chart.draw(results, args.chart)
    if faults:
        print(f"\ntf2jax failed on {', '.join(faults)}")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
