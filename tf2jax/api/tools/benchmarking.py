"""Times a model, beside TensorFlow if that is installed."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tf2jax.api.model import Model
from tf2jax.api.tools.entry import Entry
from tf2jax.api.tools.jobs import make_job
from tf2jax.api.tools.made_up import make_up_inputs
from tf2jax.api.tools.tensorflow_worker import TensorFlow, has_tensorflow
from tf2jax.api.tools.timing import Timing, measure
from tf2jax.errors import InvalidArgumentError, UnavailableError

_logger = logging.getLogger("tf2jax")


@dataclass(frozen=True)
class Benchmark:
    """`batch` is the leading size that the inputs share, if they do."""

    device: str
    precision: str
    batch: int | None
    engines: dict[str, Timing]  # ours first
    notes: list[str]


def benchmark(
    model: Model,
    inputs: Mapping[str, Any] | None = None,
    *,
    signature: str | None = None,
    fetches: Sequence[str] | None = None,
    seconds: float = 2.0,
    calls: int | None = None,
    tensorflow: bool = True,
) -> Benchmark:
    """Times calls from NumPy inputs to NumPy outputs. Inputs that are left out are made up."""
    if calls is not None and calls < 1:
        raise InvalidArgumentError(f"the number of calls must be at least 1, not {calls}")
    inputs = make_up_inputs(model, inputs, signature=signature, fetches=fetches)
    entry, session = Entry(model, signature, fetches), model.session
    feeds, outputs = entry.feeds(inputs), entry.outputs(inputs)
    if entry.signature is None:
        call: Any = partial(model.run, list(outputs), feeds)
    else:
        call = partial(entry.signature.run_flat, {x: feeds[entry.input_tensor(x)] for x in inputs})
    _logger.info("timing tf2jax")
    ours = measure(call, model.source.load_seconds, seconds, calls)
    peak = (session.device.jax_device.memory_stats() or {}).get("peak_bytes_in_use")
    engines, notes = {"tf2jax": dataclasses.replace(ours, device_peak_bytes=peak)}, []
    if tensorflow and has_tensorflow():
        _logger.info("timing TensorFlow")
        job = make_job(model, feeds, list(outputs.values()), entry.targets)
        try:
            with TensorFlow(use_gpu=session.device.type == "GPU") as other:
                name = other.name
                engines[name] = other.time(job, seconds, calls)
        except UnavailableError as error:
            notes.append(error.message)
    # Only an input whose first size is open has a batch for certain; a fixed 1 does no harm.
    specs = [entry.input_spec(name).shape.dims for name in inputs]
    sizes = {value.shape[0] for value in feeds.values() if value.ndim}
    is_batched = len(sizes) == 1 and any(dims and dims[0] in (-1, 1) for dims in specs)
    device = f"{session.device.type}:{session.device.index}"
    return Benchmark(device, session.precision, min(sizes) if is_batched else None, engines, notes)
