"""Steps without control flow. Each keeps its values small and away from discontinuities."""

import math

import numpy as np
import tensorflow.compat.v1 as tf

from tests.differential.growing import step


@step(3)
def unary(g):
    smooth = [tf.tanh, tf.sin, tf.cos, tf.sigmoid, tf.atan, tf.erf, tf.asinh, tf.negative]
    activations = [tf.nn.relu, tf.nn.relu6, tf.nn.elu, tf.nn.selu, tf.nn.softplus, tf.nn.softsign]
    guarded = [
        lambda x: tf.exp(tf.tanh(x)),
        lambda x: tf.log1p(tf.square(x)),
        lambda x: tf.rsqrt(tf.abs(x) + 0.5),
        lambda x: tf.floor(x + g.array([])),
        lambda x: tf.clip_by_value(x, -0.7, 0.9),
    ]
    return g.one_of(*smooth, *activations, *guarded, tf.identity, tf.stop_gradient)(g.tensor())


@step(4)
def binary(g):
    x = g.tensor()
    operands = [x, g.partner(x)]
    g.random.shuffle(operands)
    return g.one_of(
        tf.add,
        tf.subtract,
        tf.multiply,
        tf.maximum,
        tf.minimum,
        lambda a, b: tf.tanh(tf.squared_difference(a, b)),
        lambda a, b: a / (tf.abs(b) + 0.5),
        lambda a, b: tf.pow(tf.sigmoid(a) + 0.5, tf.tanh(b)),
        lambda a, b: tf.where_v2(g.mask(a) ^ g.mask(b), a, b),
        lambda a, b: tf.add_n([a + b, a * b, b - a]),
    )(*operands)


@step(2)
def reduction(g):
    x = g.tensor(1)
    axes = g.one_of(None, g.axis(x), g.random.sample(range(len(x.shape)), len(x.shape) // 2))
    reduce = g.one_of(tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod)
    return tf.asinh(g.one_of(reduce, reduce, tf.reduce_logsumexp)(tf.tanh(x), axes, g.chance(0.5)))


@step(2)
def along_an_axis(g):
    x = g.tensor(1)
    axis, distinct = g.axis(x), x + g.array(x.shape)
    return g.one_of(
        lambda: tf.cumsum(x, axis, g.chance(0.5), g.chance(0.5)) / x.shape[axis],
        lambda: tf.nn.softmax(x, axis),
        lambda: tf.nn.log_softmax(x),
        lambda: tf.reverse(x, [axis]),
        lambda: tf.roll(x, g.index(5) - 2, axis),
        lambda: tf.sort(distinct, axis),
        lambda: tf.nn.top_k(distinct, g.between(1, x.shape[-1]))[0],
        lambda: tf.one_hot(tf.argmax(distinct, axis), 3, dtype=x.dtype),
        lambda: tf.nn.moments(tf.tanh(x), [axis])[1],
    )()


@step(3)
def layout(g):
    x = g.tensor(1)
    rank, axis = len(x.shape), g.axis(x)
    widths = [[g.between(0, min(2, size - 1)) for _ in "ab"] for size in x.shape]
    return g.one_of(
        lambda: tf.transpose(x, g.random.sample(range(rank), rank)),
        lambda: tf.expand_dims(x, axis),
        lambda: tf.squeeze(x),
        lambda: tf.tile(x, [g.between(1, 2) for _ in x.shape]),
        lambda: tf.concat([x, g.shaped(x.shape), x[..., :0] if axis == -1 else x], axis),
        lambda: tf.stack([x, g.shaped(x.shape)], axis),
        lambda: g.one_of(*tf.unstack(x, axis=axis)[:4]) if x.shape[axis] < 20 else x,
        lambda: g.one_of(*tf.split(x, [1, -1], axis)),
        lambda: tf.pad(x, widths, g.one_of("CONSTANT", "REFLECT", "SYMMETRIC")),
        lambda: tf.pad(x, widths, constant_values=g.weight([])),
    )()


@step(3)
def slicing(g):
    """Bounds mix constants with run-time values, so the result's size may change too."""
    x = g.tensor(1)

    def bound(size):
        return g.one_of(None, g.between(-size - 1, size + 1))

    def entry(size):
        if g.chance(0.35):
            return g.index(size) - size * g.between(0, 1)
        if g.chance(0.15):
            return slice(g.index(size), bound(size))
        return slice(bound(size), bound(size), g.one_of(1, 1, 2, -1))

    entries = list(map(entry, x.shape))
    if g.chance(0.4):
        start = g.between(0, len(entries))
        entries[start : g.between(start, len(entries))] = [...]
    elif g.chance(0.3):
        entries = entries[: g.between(1, len(entries))]
    if g.chance(0.3):
        entries.insert(g.between(0, len(entries)), None)
    return settled(g, x[tuple(entries)])


@step()
def window(g):
    x = g.tensor(1)
    sizes = [g.one_of(-1, g.between(1, size)) for size in x.shape]
    begins = [
        g.one_of(0, 0, g.index(whole)) if size < 0 else g.index(whole - size + 1)
        for size, whole in zip(sizes, x.shape, strict=True)
    ]
    return settled(g, tf.slice(x, begins, sizes))


def settled(g, x):
    """`x`, or a summary of it where its shape is not static."""
    if x.shape.is_fully_defined():
        return x
    flat = tf.reshape(g.one_of(tf.tanh, tf.sin)(x), [-1])
    places = tf.cast(tf.range(tf.size(flat)), x.dtype)
    return tf.asinh(tf.stack([tf.reduce_sum(flat * tf.cos(places)), tf.reduce_sum(places)]))


@step(2)
def shape_arithmetic(g):
    x = g.tensor(1)
    dtype = g.one_of(tf.int32, tf.int64)
    dims, cut = tf.raw_ops.Shape(input=x, out_type=dtype), g.between(0, len(x.shape))
    if g.chance(0.25):  # The same numbers, but they now depend on data.
        dims += tf.cast(g.index(2) // 2, dtype)
    rest, last = tf.constant([-1], dtype), tf.cast(dims[-1], x.dtype)
    build, shape = g.one_of(
        (
            lambda: tf.reshape(x, tf.concat([dims[:cut], rest], 0)),
            [*x.shape[:cut], math.prod(x.shape[cut:])],
        ),
        (lambda: tf.reshape(x, tf.reverse(dims, [0])), list(x.shape)[::-1]),
        (lambda: tf.fill(dims // 2 + 1, g.shaped([])), [size // 2 + 1 for size in x.shape]),
        (lambda: x * tf.cast(tf.range(dims[-1]), x.dtype) / last, x.shape),
        (lambda: tf.broadcast_to(x, tf.concat([-2 * rest, dims], 0)), [2, *x.shape]),
        (lambda: tf.asinh(tf.cast(dims * tf.reduce_prod(dims), x.dtype)), [len(x.shape)]),
    )
    y = build()
    y.set_shape(shape)
    return y


@step(2)
def indexing(g):
    x = g.tensor(1)
    rows, axis = x.shape[0], g.axis(x)

    def ids(shape, count):
        return g.given(lambda: g.whole_numbers(shape, 0, count - 1))

    return g.one_of(
        lambda: tf.gather(x, ids(g.one_of([], [3], [2, 2]), x.shape[axis]), axis=axis),
        lambda: tf.gather_nd(x, ids([3, 1], rows)),
        lambda: tf.tensor_scatter_add(x, ids([2, 1], rows), g.shaped([2, *x.shape[1:]])),
        lambda: tf.tensor_scatter_update(x, [[g.index(rows)]], g.shaped([1, *x.shape[1:]])),
        lambda: tf.unsorted_segment_sum(x, ids([rows], 4) - 1, 3) / rows,
        lambda: settled(g, tf.segment_max(x, tf.range(rows) // (g.index(2) + 1))),
    )()


@step()
def integers(g):
    x = g.tensor()
    dtype = g.one_of(tf.int32, tf.int64)
    a = tf.cast(tf.tanh(x) * 9 + g.array([]), dtype)
    b = tf.cast((g.index(3) + 1) * g.one_of(-1, 1), dtype)
    bits = tf.bitwise
    combine = g.one_of(
        tf.floordiv, tf.floormod, tf.truncatediv, tf.truncatemod, tf.multiply, bits.bitwise_xor
    )
    return tf.cast(combine(a, b), x.dtype) / 8


@step(2)
def through_the_host(g):
    x = g.tensor(1)
    flat = tf.reshape(x, [-1])
    codes = tf.cast(tf.tanh(flat) * 4 + g.array([]), tf.int32)
    words = tf.as_string(codes)
    build = g.one_of(
        lambda: tf.boolean_mask(flat, g.mask(flat)),
        lambda: tf.where(g.mask(x)),
        lambda: tf.unique(codes)[g.between(0, 1)],
        lambda: tf.string_to_number(words + "." + tf.as_string(g.index(9))),
        lambda: tf.string_to_hash_bucket_fast(words, 3),
        lambda: tf.dynamic_partition(flat, codes % 2, 2)[1],
        lambda: tf.repeat(flat, codes % 3),
        lambda: tf.range(g.index(4)),
    )
    if g.depth == 0 and g.chance(0.3):
        g.extras.append(words)
    return settled(g, tf.cast(build(), x.dtype))


@step()
def algebra(g):
    size = g.between(1, 3)
    a = tf.tanh(g.shaped([2, size, size]))
    positive = tf.matmul(a, a, transpose_b=True) + np.eye(size, dtype=g.dtype)
    return g.one_of(
        lambda: tf.einsum("bij,jk->bki", a, g.weight([size, 2])),
        lambda: tf.matmul(a, g.weight([1, 2, size]), adjoint_b=True),
        lambda: tf.cholesky(positive),
        lambda: tf.matrix_solve(positive, a),
        lambda: tf.matrix_band_part(a, g.between(-1, 1), 0),
        lambda: tf.real(tf.signal.fft(tf.complex(a, positive))),
    )()


@step()
def image(g):
    x = g.shaped([g.between(1, 2), g.between(2, 6), g.between(2, 6), g.one_of(1, 4)])
    size, stride, padding = g.between(1, 2), g.between(1, 2), g.one_of("SAME", "VALID")
    new_size = [g.between(1, 7), g.between(1, 7)]
    y = g.one_of(
        lambda: tf.nn.max_pool2d(x + g.array(x.shape), size, stride, padding),
        lambda: tf.nn.avg_pool2d(x, size, stride, padding),
        lambda: tf.image.resize_bilinear(x, new_size, half_pixel_centers=g.chance(0.5)),
        lambda: tf.image.resize_nearest_neighbor(x, new_size, align_corners=g.chance(0.5)),
        lambda: tf.depth_to_space(tf.tile(x, [1, 1, 1, 4]), 2),
    )()
    return tf.cast(y, x.dtype)
