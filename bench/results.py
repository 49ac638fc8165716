"""The figures of one run or of several, as a JSON file."""

import json
import platform
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import psutil

from bench.engines import BASELINES, HALF_PRECISIONS, OURS, PEERS, PRECISIONS
from bench.race import Figures

NAMED, LARGE, TRAINING, PUBLISHED = "named", "large", "training", "published"
TENSORFLOW = "TensorFlow"
COMMAND = "tf2jax run"


@dataclass
class Row:
    """One model at one batch size."""

    model: str
    group: str
    batch: int | None
    flops: int | None = None
    engines: dict[str, Figures] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.model}x{self.batch}" if self.group == LARGE else self.model

    def get(self, engine: str, figure: str) -> Any:
        """None if it is missing. For TENSORFLOW, the lower of its two ways."""
        if engine != TENSORFLOW:
            return self.engines.get(engine, {}).get(figure)
        values = [self.get(baseline, figure) for baseline in BASELINES]
        return min((value for value in values if value is not None), default=None)

    def faults(self) -> list[str]:
        """Our engines that are wrong, or that cannot run although they should run every model."""
        return [
            engine
            for engine, figures in self.engines.items()
            if (
                engine in (OURS, COMMAND, *PRECISIONS)
                if "failure" in figures
                else engine not in (*PEERS, *HALF_PRECISIONS) and not figures["is_close"]
            )
        ]


@dataclass
class Results:
    machine: str = ""
    peak_flops: float = 0.0
    rows: list[Row] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> Self:
        fields = json.loads(path.read_text())
        return cls(**fields | {"rows": [Row(**row) for row in fields["rows"]]})

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1))

    def merge(self, row: Row) -> None:
        """Engines that ran again lose their earlier figures; the others keep theirs."""
        for old in self.rows:
            if (old.model, old.group) == (row.model, row.group):
                old.engines |= row.engines
                old.flops = row.flops
                return
        self.rows.append(Row(**asdict(row)))

    def of(self, *groups: str) -> list[Row]:
        return [row for group in groups for row in self.rows if row.group == group]


def describe_machine() -> str:
    import jax

    processor, details = platform.machine(), Path("/proc/cpuinfo")
    for line in details.read_text().splitlines() if details.exists() else ():
        if line.startswith("model name"):
            processor = line.partition(":")[2].strip()
    return f"{psutil.cpu_count()} cores of {processor}, JAX {jax.__version__}"
