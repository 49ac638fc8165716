import numpy as np

from tests.ops.dsl import Case, Op, const, f16, f32, i8, i32, i64, integers, normal

SAME = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
EXPLICIT = SAME | {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 0, 0, 1, 0, 0]}
FIRST = {"ksize": [1, 1, 3, 2], "strides": [1, 1, 2, 2], "padding": "SAME", "data_format": "NCHW"}
PAIRS = {"ksize": [1, 1, 2, 1], "strides": [1, 1, 2, 1], "padding": "VALID"}
CHANNELS = {"ksize": [1, 1, 1, 2], "strides": [1, 1, 1, 2], "padding": "VALID"}
VOLUME = {"ksize": [1, 2, 2, 3, 1], "strides": [1, 1, 2, 2, 1], "padding": "SAME"}
WINDOW = [const(i32(SAME["ksize"])), const(i32(SAME["strides"]))]
ONLY_PADDING = {"padding": "SAME"}
BATCHED = SAME | {"include_batch_in_index": True}

TIED, GRAD = f32(integers(2, 5, 4, 3, low=-3, high=0)), normal(2, 3, 4, 3)
VOLUMES, VOLUME_GRAD = f32(integers(1, 3, 4, 5, 2, low=-4, high=0)), normal(1, 3, 2, 3, 2)
EDGES = f32([np.nan, 1, 1, np.nan, np.nan, np.nan, -np.inf, -np.inf, np.inf, 1]).reshape(
    1, 1, -1, 1
)
POOLED, POOLED_VOLUMES = (
    Op("MaxPool", [const(TIED)], SAME),
    Op("MaxPool3D", [const(VOLUMES)], VOLUME),
)
ARGMAX = Op("MaxPoolWithArgmax", [const(TIED)], SAME)[1]

FRACTION = {"pooling_ratio": [1, 1.5, 2.3, 1], "deterministic": True, "seed": 3, "seed2": 4}
LARGER, CUTS = f32(integers(2, 11, 13, 2, high=4)), [i64([0, 2, 3, 5]), i64([0, 1, 2, 3, 4])]
OVERLAPPING = {"overlapping": True}


def is_fractional_mean(inputs, outputs):
    [x], (y, rows, columns) = inputs, outputs
    assert set(np.diff(rows)) == {1, 2} and set(np.diff(columns)) == {2, 3}
    assert (rows[0], rows[-1], columns[0], columns[-1]) == (0, 11, 0, 13)
    for i, j in np.ndindex(y.shape[1:3]):
        cell = x[:, rows[i] : rows[i + 1], columns[j] : columns[j + 1]]
        np.testing.assert_allclose(y[:, i, j], cell.mean((1, 2)), rtol=1e-6)


CASES = [
    Case("AvgPool", "padding_does_not_count", [normal(2, 5, 4, 3)], SAME),
    Case("AvgPool", "half", [f16(TIED)], PAIRS),
    Case("AvgPool", "channels_first", [TIED], FIRST, xla=True),
    Case("AvgPool", "empty", [TIED[:0]], SAME),
    Case("AvgPool3D", "same", [VOLUMES], VOLUME),
    Case("AvgPoolGrad", "same", [const(i32(TIED.shape)), GRAD], SAME),
    Case("AvgPool3DGrad", "same", [const(i32(VOLUMES.shape)), VOLUME_GRAD], VOLUME),
    Case("MaxPool", "first_of_a_tie", [TIED], SAME),
    Case("MaxPool", "explicit_integers", [i8(TIED)], EXPLICIT),
    Case("MaxPool", "skips_nans", [EDGES], PAIRS),
    Case("MaxPool", "over_channels", [EDGES.reshape(1, 1, 1, -1)], CHANNELS),
    Case("MaxPool", "over_batch", [TIED], SAME | {"ksize": [2, 1, 1, 1]}),
    Case("MaxPoolV2", "same", [TIED, *WINDOW], ONLY_PADDING),
    Case("MaxPool3D", "all_of_a_tie", [VOLUMES], VOLUME),
    Case("MaxPoolGrad", "ties", [TIED, POOLED, GRAD], SAME),
    Case("MaxPoolGradV2", "integers", [i32(TIED), i32(GRAD), i32(GRAD * 9), *WINDOW], ONLY_PADDING),
    # TensorFlow's derivative of this op follows one element of a tie, though the op feeds all.
    Case("MaxPool3DGrad", "ties", [VOLUMES, POOLED_VOLUMES, VOLUME_GRAD], VOLUME, gradient=False),
    Case("MaxPoolGradGrad", "ties", [TIED, POOLED, normal(*TIED.shape)], SAME),
    Case("MaxPoolGradGradV2", "ties", [TIED, POOLED, normal(*TIED.shape), *WINDOW], ONLY_PADDING),
    Case(
        "MaxPool3DGradGrad",
        "distinct",
        [
            normal(*VOLUMES.shape),
            Op("MaxPool3D", [const(normal(*VOLUMES.shape))], VOLUME),
            VOLUMES,
        ],
        VOLUME,
    ),
    Case("MaxPoolWithArgmax", "ties", [TIED], SAME),
    Case("MaxPoolWithArgmax", "batched", [TIED], BATCHED),
    Case("MaxPoolWithArgmax", "keeps_a_first_nan", [EDGES], PAIRS),
    Case("MaxPoolGradWithArgmax", "overlapping", [TIED, GRAD, ARGMAX], SAME),
    Case("MaxPoolGradWithArgmax", "out_of_range", [TIED, GRAD, i64(GRAD * 99)], BATCHED),
    Case(  # TensorFlow has no CPU kernel.
        "MaxPoolGradGradWithArgmax",
        "per_image",
        [normal(2, 1, 2, 1), f32([1, 2, 3, 4]).reshape(2, 1, 2, 1), i64([[[[1]]], [[[0]]]])],
        PAIRS,
        want=[f32([[[[2]]], [[[3]]]])],
    ),
    Case("FractionalMaxPool", "shuffled", [LARGER], FRACTION | OVERLAPPING),
    Case("FractionalMaxPool", "needless_seed", [LARGER], FRACTION | {"deterministic": False}),
    Case("FractionalAvgPool", "pseudo_random", [LARGER], FRACTION | {"pseudo_random": True}),
    Case("FractionalAvgPool", "truncates", [i32(LARGER) - 2], FRACTION | OVERLAPPING),
    Case(
        "FractionalAvgPool",
        "unseeded",
        [LARGER],
        {"pooling_ratio": FRACTION["pooling_ratio"]},
        verify=is_fractional_mean,
    ),
    Case(
        "FractionalMaxPoolGrad",
        "ties",
        [TIED * 0 - 1, GRAD * 0 - 1, GRAD, *CUTS],
        OVERLAPPING,
    ),
    Case("FractionalAvgPoolGrad", "overlapping", [i64(TIED.shape), GRAD, *CUTS], OVERLAPPING),
    Case("FractionalAvgPoolGrad", "integers", [i64(TIED.shape), i32(GRAD * 9), *CUTS], OVERLAPPING),
]
