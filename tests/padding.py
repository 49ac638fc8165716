"""Makes every region run padded at once, with padding that would show if it leaked."""

import contextlib
from unittest import mock

import jax
import numpy as np

from tf2jax.runtime import padded
from tf2jax.runtime.region import Region
from tf2jax.runtime.size_patterns import describe, with_sizes


def poison(shape, dtype):
    is_float = jax.numpy.issubdtype(dtype, jax.numpy.inexact)
    values = [np.nan, np.inf, 7e3, -np.inf, -7e3] if is_float else [101, -103, 0, 1]
    return np.resize(np.array(values).astype(dtype), shape)


@contextlib.contextmanager
def padding_every_region(choose, must_pad=False):
    """`choose` picks, from a region's distinct sizes, one to pad. Yields the regions padded."""
    done = []

    def runner_for(region, key, inputs, arrays):
        description = describe(inputs, region._inputs.is_static)
        options = sorted({n for n in description[1] if 2 <= n < 1000}) if description else []
        if not options:
            return None
        size = choose(options)
        bounds = [f"n >= {max(size - 3, 2)}", f"n <= {size + 3}"]
        [symbol] = jax.export.symbolic_shape("n", constraints=bounds)
        sizes = [symbol if n == size else n for n in description[1]]
        try:
            layouts = with_sizes(inputs, region._inputs.is_static, sizes)
            program = region._tracer.trace_symbolically(layouts)
            executable = program.padded_to({"n": size + 3}).specialised({"n": size})
        except Exception:
            if must_pad:
                raise
            return None
        if executable is None:
            return None
        done.append(region)

        def run(inputs, arrays):
            outputs = region._run_padded(executable, inputs, arrays)
            return region._interpret(inputs) if outputs is None else outputs

        return run

    with (
        mock.patch.object(Region, "_runner_for", runner_for),
        mock.patch.object(padded, "_blank", poison),
    ):
        yield done
