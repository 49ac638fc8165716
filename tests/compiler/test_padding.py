"""Padded programs against the same functions at their true sizes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.ops.dsl import normal
from tests.padding import poison
from tf2jax.compiler.padding.sizes import Unpaddable
from tf2jax.runtime import padded
from tf2jax.runtime.padded import SymbolicExecutable
from tf2jax.runtime.session import Session

FILTERS = normal(3, 2, 4, 5)
TABLE = normal(16, 4)


def convolve(x, strides, padding, **options):
    numbers = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(
        x[None], FILTERS, strides, padding, dimension_numbers=numbers, **options
    )


def pool(x, start, operation, strides):
    return lax.reduce_window(x, start, operation, (3, 2, 1), (*strides, 1), "SAME")


def count(x):
    """An index that follows from data, and may lie beyond either end."""
    return (x > 0).sum() % 23 - 6


def recur(x, reverse):
    return lax.scan(lambda h, row: (jnp.tanh(h + row),) * 2, x[0], x, reverse=reverse)


# Each takes an array of shape [n, m, 4].
FUNCTIONS = {
    "reductions": lambda x: [
        *(f(x, axis) for f in (jnp.sum, jnp.mean, jnp.max, jnp.min) for axis in (0, 1, None)),
        *(f(x, 1) for f in (jnp.prod, jnp.argmax, jnp.argmin, jnp.var)),
        *(f(x > 1, 0) for f in (jnp.any, jnp.all, jnp.max, jnp.min)),
        *(f((x * 9).astype(np.int32) - 50, 0) for f in (jnp.max, jnp.min, jnp.argmax)),
    ],
    "attention": lambda x: [jax.nn.softmax(x @ x.mT) @ x, jnp.einsum("nmc,nmd->cd", x, x)],
    "running": lambda x: [f(x, 1, r) for f in (lax.cumsum, lax.cummax) for r in (False, True)],
    "reshapes": lambda x: [
        x.reshape(-1, 4).cumsum(0),
        x.reshape(x.shape[1], -1),
        x.reshape(2, -1, 2).sum(1),
        x.reshape(x.shape[0], 1, -1, 2),
        x.mT.reshape(-1),
    ],
    "slices": lambda x: [
        *(x[-1], x[1:, ::2], x[::-1], x[:-1, -2:], x[:, ::-2], jnp.flip(x, (1, 2))),
        lax.slice(x, (x.shape[0] - 2, 1, 0), x.shape, (1, 2, 3)),
        *lax.split(x, [x.shape[0] - 2, 2]),
        *lax.split(x, [2, x.shape[0] - 2]),
    ],
    "joins": lambda x: [
        jnp.concatenate([x, x[:2] + 1, x * 2, x[1:]]),
        jnp.concatenate([x, x], 2),
        jnp.stack(jnp.unstack(x, axis=2)),
        jnp.tile(x, (2, 3, 2)),
        jnp.tile(x[:2, 0], (x.shape[1], 1)),
    ],
    "borders": lambda x: [
        lax.pad(x, np.float32(5), [(1, 2, 0), (-1, 1, 1), (0, 0, 0)]),
        lax.pad(x, np.float32(5), [(x.shape[1], x.shape[0], 0), (0, -1, 0), (1, 0, 0)]),
    ],
    "convolutions": lambda x: [
        convolve(x, (1, 1), "SAME"),
        convolve(x, (2, 3), "SAME"),
        convolve(x, (1, 2), "VALID"),
        convolve(x, (1, 1), [(2, 2), (1, 1)], lhs_dilation=(2, 2), rhs_dilation=(2, 1)),
    ],
    "pools": lambda x: [
        pool(x, -np.inf, lax.max, (1, 1)),
        pool(x, np.inf, lax.min, (2, 2)),
        pool(x, 0.0, lax.add, (3, 1)),
    ],
    "lookups": lambda x: [
        *(jnp.take(x, count(x) + np.arange(9), 0, mode=mode) for mode in ("clip", "fill")),
        jnp.take_along_axis(x, jnp.argsort(x, 1), 1),
        x + jnp.asarray(TABLE)[: x.shape[1]],
        lax.dynamic_slice(x, (count(x), count(-x), np.int64(0)), (2, x.shape[1] - 1, 4)),
        lax.dynamic_slice_in_dim(TABLE, count(x), x.shape[0]),
    ],
    "updates": lambda x: [
        lax.dynamic_update_index_in_dim(x, x[0] + 1, count(x), 0),
        x.at[count(x) + np.arange(9)].add(1.0),
        x.at[count(x) + np.arange(9)].max(0.5, mode="clip"),
        jnp.zeros((3, 4), x.dtype).at[(x[..., 0] > 0).astype(int)].add(x),
    ],
    "order": lambda x: [jnp.sort(x, 0), jnp.sort(x, 2), *lax.top_k(x, 2)],
    "control": lambda x: [
        *recur(x, False),
        *recur(x, True),
        lax.scan(lambda h, _: (h - h.mean(0) + 1, h.max()), x, length=3)[1],
        lax.cond(count(x) > 5, lambda: x.sum(0), lambda: x.max(0)),
        lax.while_loop(lambda h: jnp.abs(h).sum() > 9, lambda h: h / 2, jnp.nan_to_num(x, 0, 1, 1)),
    ],
}


@pytest.fixture
def pad(g, monkeypatch):
    """Compiles a function of an [n, m, 4] array for n up to 12 and m up to 16."""
    monkeypatch.setattr(padded, "_blank", poison)
    engine = Session(g.graph)._engine
    bounds = ["n >= 4", "n <= 12", "m >= 4", "m <= 16"]
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, m, 4", constraints=bounds), np.float32)
    with jax.enable_x64(True):
        yield (
            lambda f: (
                SymbolicExecutable(f, [x], (), engine).padded_to({"n": 12, "m": 16}).specialised
            )
        )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_padding_changes_no_result(pad, name):
    specialise, reference = pad(FUNCTIONS[name]), jax.jit(FUNCTIONS[name])
    for n, m in (5, 7), (8, 16):
        for seed in range(4):
            x = normal(n, m, 4, seed=seed)
            if seed == 3:
                x[-1, -1, 0], x[0, 1, 1], x[:, 2, 2] = np.nan, np.inf, -np.inf
            for got, want in zip(specialise({"n": n, "m": m})(x), reference(x), strict=True):
                assert (got.shape, got.dtype) == (want.shape, want.dtype)
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.fft.fft(x, axis=1),
        lambda x: lax.top_k(x.mT, 2),
        lambda x: lax.dynamic_update_slice(x, x[2:], (0, 0, 0)),
        lambda x: jax.random.normal(jax.random.key(0), x.shape),
    ],
)
def test_what_padding_could_change_is_refused(pad, function):
    with pytest.raises(Unpaddable):
        pad(function)


def test_sizes_that_are_too_small_or_outgrow_their_padding_do_not_fit(pad):
    specialise = pad(lambda x: [x[3:] + 1, jnp.arange(20 - x.shape[1]).sum()])
    fits = {(n, m): bool(specialise({"n": n, "m": m})) for n in (4, 5) for m in (15, 16)}
    assert [sizes for sizes, does_fit in fits.items() if does_fit] == [(5, 16)]
