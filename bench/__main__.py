"""Builds the models, checks every engine against TensorFlow's outputs, and times them in turns.

The exit status is 1 if tf2jax fails or is wrong on any model. A peer's failure is only shown; its
log is in bench/.cache/logs.
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

from bench import zoo
from bench.cases import ROOT, Case
from bench.engines import ENGINES, OURS
from bench.environment import call_in, peers_python
from bench.race import check_command, race, report, speedups


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"{', '.join(zoo.MODELS)} or a case; default all")
    parser.add_argument("--large", action="store_true", help="also run each model's large batch")
    parser.add_argument(
        "--cases",
        type=Path,
        default=ROOT.parent / "shared" / "cases" / "models",
        help="a folder of case folders to run too, if it exists",
    )
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--peers-python", help="an existing environment's interpreter")
    parser.add_argument("--rounds", type=int, default=7, help="turns for each engine")
    parser.add_argument("--seconds", type=float, default=0.3, help="the length of a turn")
    parser.add_argument("--build-only", action="store_true", help="only fill the model cache")
    args = parser.parse_args()
    args.published = {path.parent.name: path.parent for path in args.cases.glob("*/case.json")}
    choices = [*zoo.MODELS, *sorted(args.published)]
    if unknown := [name for name in args.models if name not in choices]:
        parser.error(f"there is no model {unknown[0]}; choose from {', '.join(choices)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    args.models = args.models or choices
    return args


def prepare_cases(args: argparse.Namespace) -> dict[str, dict[str, Case]]:
    """The cases by name, in the groups that get a mean of their own."""
    groups: dict[str, dict[str, Case]] = defaultdict(dict)
    for name in args.models:
        if name not in zoo.MODELS:
            groups["published models"][name] = Case.read(args.published[name].resolve())
            continue
        if not (zoo.case_folder(name, 1) / "case.json").exists():
            print(f"Building {name}", flush=True)
            command, variables = call_in(args.peers_python or peers_python(), zoo.build, name)
            if subprocess.run(command, env=variables).returncode:
                sys.exit(f"bench: could not build {name}")
        groups["batch 1"][name] = Case.read(zoo.case_folder(name, 1))
        if args.large:
            batch = zoo.MODELS[name].large_batch
            groups["large batch"][f"{name}x{batch}"] = Case.read(zoo.case_folder(name, batch))
    return groups


def main() -> int:
    args = parse_arguments()
    groups = prepare_cases(args)
    if args.build_only:
        return 0
    pythons = {
        engine: sys.executable if engine == OURS else args.peers_python or peers_python()
        for engine in dict.fromkeys([OURS, *args.engines])
    }
    failed, summary = [], ["Geometric mean speed-up, over the models that each peer runs"]
    for group, cases in groups.items():
        ratios = defaultdict(list)
        for name, case in cases.items():
            workers = race(name, case, pythons, args.rounds, args.seconds)
            line, command_passed = check_command(case)
            print(report(name, workers), line, "", sep="\n", flush=True)
            if workers[OURS].failure or not (workers[OURS].is_close and command_passed):
                failed.append(name)
            for peer, ratio in speedups(workers).items():
                ratios[peer].append(ratio)
        summary += [
            f"  {group:18}{peer:14}{geometric_mean(values):6.2f}x on {len(values)} of "
            f"{len(cases)}, lowest {min(values):.2f}x"
            for peer, values in ratios.items()
        ]
    print(*summary, sep="\n")
    if failed:
        print(f"tf2jax failed on {', '.join(failed)}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
