"""A case is a folder with a model, its inputs, TensorFlow's outputs and a case.json."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / "bench" / ".cache"
TOLERANCE = 1e-4

type Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Case:
    """Inputs and outputs go by the signature's keys if there is one, or else by tensor names."""

    folder: Path
    kind: str  # "graphdef", "metagraph" or "saved_model"
    model: str
    inputs: dict[str, str]  # name -> key in inputs.npz
    outputs: dict[str, str]  # name -> key in expected.npz
    signature: str | None = None
    tags: list[str] | None = None
    checkpoint: str | None = None
    rtol: float = 0.0
    atol: float = 0.0
    calls: int = 1  # A model that keeps state has an answer for each of its first calls.

    @classmethod
    def read(cls, folder: Path) -> "Case":
        entries = json.loads((folder / "case.json").read_text())
        fields = {key: entries[key] for key in entries.keys() & cls.__dataclass_fields__.keys()}
        for key in fields.keys() & {"model", "checkpoint"}:
            # Joined as text: a checkpoint prefix may end in a slash, which Path would drop.
            fields[key] = f"{folder}/{fields[key]}"
        return cls(folder, **fields)

    def feeds(self) -> Arrays:
        return self._arrays("inputs.npz", self.inputs)

    def expected(self, call: int = 1) -> Arrays:
        keys = {name: answer_key(key, call) for name, key in self.outputs.items()}
        return self._arrays("expected.npz", keys)

    def model_bytes(self) -> int:
        path = Path(self.model)
        return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())

    def _arrays(self, file: str, keys: Mapping[str, str]) -> Arrays:
        with np.load(self.folder / file) as arrays:
            return {name: arrays[key] for name, key in keys.items()}

    def check(self, outputs: Mapping[str, np.ndarray], call: int = 1) -> tuple[float, bool]:
        """The relative error, and whether it is within 1e-4 or the case's own tolerance."""
        expected = self.expected(call)
        error = relative_error(outputs, expected)
        return error, error <= TOLERANCE or all(
            relative_error({name: outputs[name]}, {name: want}) <= TOLERANCE
            or (_are_floats(outputs[name], want) and self._is_close(outputs[name], want))
            for name, want in expected.items()
        )

    def _is_close(self, got: np.ndarray, want: np.ndarray) -> bool:
        return np.allclose(got, want, self.rtol, self.atol, equal_nan=True)


def answer_key(key: str, call: int) -> str:
    return key if call == 1 else f"{key}__call{call}"


def _are_floats(got: np.ndarray, want: np.ndarray) -> bool:
    return want.dtype.kind == "f" and np.shape(got) == want.shape


def relative_error(outputs: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray]) -> float:
    """The largest difference in any output, as a share of that output's largest magnitude."""
    errors = [0.0]
    for name, want in expected.items():
        got = np.asarray(outputs[name])
        if got.shape == want.shape and got.tolist() == want.tolist():
            continue
        if not _are_floats(got, want):
            return np.inf
        differs = (got != want) & ~(np.isnan(got) & np.isnan(want))
        difference = np.abs(got[differs].astype(np.float64) - want[differs]).max(initial=0)
        scale = np.abs(want[np.isfinite(want)]).max(initial=np.finfo(np.float32).tiny)
        errors.append(np.inf if np.isnan(difference) else float(difference / scale))
    return max(errors)
