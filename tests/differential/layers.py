"""Convolutions and products with the padding, scales and shifts that rewrites look for."""

import tensorflow.compat.v1 as tf

from tests.differential.growing import step


def _dense(g):
    rows, inner, outer = (g.between(1, 4) for _ in range(3))
    flip_a, flip_b = g.chance(0.2), g.chance(0.4)
    x = g.shaped([inner, rows] if flip_a else [rows, inner])
    return tf.matmul(x, g.weight([outer, inner] if flip_b else [inner, outer]), flip_a, flip_b)


def _convolve(g, x, stride=1, padding="VALID"):
    size = [g.between(1, min(3, extent)) for extent in x.shape[1:3]]
    filters = g.weight([*size, x.shape[3], g.between(1, 3)], -0.5, 0.5)
    convolve = g.one_of(tf.nn.conv2d, tf.nn.depthwise_conv2d_native)
    return g.keep(convolve(x, filters, [1, stride, stride, 1], padding))


def _planar(g):
    x = g.shaped([g.between(1, 2), g.between(1, 7), g.between(1, 7), g.one_of(1, 2, 3, 8)])
    if g.chance(0.6):
        widths = [
            [g.between(0, 3 if axis in (1, 2) else g.chance(0.1)) for _ in "ab"]
            for axis in range(4)
        ]
        x = g.keep(tf.pad(x, widths, constant_values=g.one_of(0, 0, 0, 0.5)))
    return _convolve(g, x, g.between(1, 3), g.one_of("VALID", "VALID", "SAME"))


def _dilated(g):
    rates = [g.between(1, 3) for _ in range(g.between(1, 2))]
    widths = [[g.between(0, rate - 1), g.between(0, 1)] for rate in rates]
    extents = [rate * g.between(2, 4) - sum(w) for rate, w in zip(rates, widths, strict=True)]
    x = g.shaped([g.between(1, 2), *extents, g.between(1, 3)])
    x = g.keep(tf.space_to_batch_nd(x, rates, widths))
    if len(rates) == 2:
        y = _convolve(g, x, padding=g.one_of("VALID", "VALID", "SAME"))
    else:
        axis = g.one_of(1, 1, -3, 2)
        y = tf.squeeze(_convolve(g, tf.expand_dims(x, axis)), [axis])
    return tf.batch_to_space_nd(y, rates, [[0, g.between(0, rate - 1)] for rate in rates])


def _volume(g):
    x = g.shaped([1, 3, 2, 3, 2])
    filters = g.weight([2, 1, 2, 2, g.between(1, 3)], -0.5, 0.5)
    return tf.nn.conv3d(x, filters, [1] * 5, g.one_of("SAME", "VALID"))


def _affine(g, x):
    rank, channels = len(x.shape), x.shape[-1]
    shape = g.one_of(
        *[[channels]] * 4,
        [],
        [1],
        [*[1] * (rank - 1), channels],
        [*[1] * min(rank, 4), channels],
        [x.shape[-2], 1],
        [3] if channels == 1 else x.shape,
    )
    data_format = g.one_of("NHWC", "NHWC", "NHWC", "NCHW" if rank > 2 else "NHWC")
    per_channel = [x.shape[1 if data_format == "NCHW" else -1]]

    def batch_norm():
        if rank != 4 or x.dtype != tf.float32:
            return x
        gain, offset, mean = (g.weight(per_channel) for _ in range(3))
        variance = g.weight(per_channel, 0.3, 2)
        y, running_mean, _ = tf.nn.fused_batch_norm(
            x, gain, offset, mean, variance, 0.01, data_format, is_training=False
        )
        g.keep(running_mean)
        return y

    return g.one_of(
        lambda: x * g.weight(shape),
        lambda: g.weight(shape) * x,
        lambda: x / g.weight(shape, 0.5, 2),
        lambda: x + g.weight(shape),
        lambda: g.weight(shape) + x,
        lambda: x - g.weight(shape),
        lambda: g.weight(shape) - x,
        lambda: x * tf.rsqrt(g.weight(shape, 0.5, 2)),
        lambda: x + x * g.weight(shape),
        lambda: tf.nn.bias_add(x, g.weight(per_channel), data_format),
        batch_norm,
        batch_norm,
    )()


@step(8)
def layer(g):
    x = g.one_of(_dense, _dense, _planar, _planar, _planar, _dilated, _dilated, _volume)(g)
    for _ in range(g.between(0, 4)):
        x = _affine(g, g.keep(x))
    return tf.asinh(x) if g.chance(0.7) else x
