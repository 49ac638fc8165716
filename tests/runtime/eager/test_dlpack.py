import jax.numpy as jnp
import numpy as np
import pytest

import tf2jax
from tf2jax import InvalidArgumentError

M = np.array([[1, 2], [3, 4]], np.float32)
DTYPES = "bool uint8 int32 int64 uint64 bfloat16 float16 float32 float64 complex128"


@pytest.mark.parametrize("dtype", DTYPES.split())
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 1, 3)])
def test_round_trip(context, dtype, shape):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    handle = context.constant(array)
    for source in handle.to_dlpack(), handle:
        result = context.from_dlpack(source)
        assert result.device is handle.device
        np.testing.assert_array_equal(result.numpy(), array, strict=True)


def test_other_libraries(context):
    frozen = np.asarray(context.constant(M))
    for source in M, frozen, jnp.asarray(M):
        assert context.from_dlpack(source).numpy().tolist() == M.tolist()
    assert np.from_dlpack(context.constant(M, device="CPU")).tolist() == M.tolist()
    assert jnp.from_dlpack(context.constant(M)).tolist() == M.tolist()


def test_memory_is_shared_only_on_request(context):
    array = M.copy()
    copied, shared = context.from_dlpack(array), context.from_dlpack(array, copy=False)
    assert not np.shares_memory(copied, array) and np.shares_memory(shared, array)
    held = context.constant(jnp.asarray(M), device="CPU")
    assert not np.shares_memory(np.from_dlpack(held), held)
    assert np.shares_memory(np.from_dlpack(held, copy=False), held)


@pytest.mark.parametrize("array", [M.T, M[:, 0], M[::-1]])
def test_only_compact_row_major_layouts_are_taken(context, array):
    with pytest.raises(InvalidArgumentError, match="row-major"):
        context.from_dlpack(array.__dlpack__())


def test_strings_and_resources_cannot_leave(context):
    for handle in context.constant("a"), context.variable(M):
        with pytest.raises(InvalidArgumentError, match="only numeric"):
            handle.to_dlpack()


def test_bad_sources(context):
    used = M.__dlpack__()
    context.from_dlpack(used)
    for source in used, [1.0], np.array([b"a"], object):
        with pytest.raises(InvalidArgumentError, match="DLPack"):
            context.from_dlpack(source)


@pytest.mark.oracle
def test_tensorflow_trades_capsules_with_us():
    import tensorflow as tf

    context, dlpack = tf2jax.Context("CPU"), tf.experimental.dlpack
    handle = context.from_dlpack(dlpack.to_dlpack(tf.constant(M)))
    assert dlpack.from_dlpack((-handle).to_dlpack()).numpy().tolist() == (-M).tolist()
