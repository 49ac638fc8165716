"""Keeps the fast forms from spreading a NaN or an infinity over a tile, or from dropping it.

A session looks at the inputs and results, and if need be runs the plain forms. A pure function has
no host to do that, so the test and the second attempt are part of its trace.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap

from tf2jax.api.interop.scoped_call import ScopedCall


def guard(tuned: ScopedCall, plain: ScopedCall, fed: int) -> Callable[..., Any]:
    """The first `fed` arguments are inputs."""
    types = tuned.jaxpr.in_avals
    matrices = [at for at, x in enumerate(types) if x.ndim > 1 and x.dtype == np.float32]
    # Other results, such as a counter, must not come to depend on the batch of a `vmap`.
    exposed = [at for at, is_reached in enumerate(tuned.reached_from(matrices)) if is_reached]

    def function(*values: Any) -> Any:
        results = list(tuned.evaluate(*values))
        first = [results[at] for at in exposed]
        floats = [x for x in (*values[:fed], *first) if jnp.issubdtype(x.dtype, np.inexact)]
        is_finite = _for_whole_batch(jnp.asarray([jnp.isfinite(x).all() for x in floats], bool))
        second = plain.restricted(values, [], exposed)
        for at, result in zip(exposed, jax.lax.cond(is_finite, lambda: first, second), strict=True):
            results[at] = result
        return jax.tree.unflatten(tuned.structure, results)

    return function


@custom_vmap
def _for_whole_batch(flags: Any) -> Any:
    return flags.all()


@_for_whole_batch.def_vmap
def _reduce_over_batch(size: int, is_batched: Any, flags: Any) -> tuple[Any, bool]:
    """With a verdict for each example, JAX would run both branches."""
    return _for_whole_batch(flags), False
