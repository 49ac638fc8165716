import numpy as np

from tests.ops.dsl import Case, Function, Op, const, f16, f32, i8, i32, integers, normal
from tf2jax.dtypes import DType

SAME = {"strides": [1, 2, 2, 1], "padding": "SAME"}
VALID = {"strides": [1, 2, 2, 1], "padding": "VALID"}
EXPLICIT = SAME | {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 0, 1, 3, 0, 0]}
DILATED = {"strides": [1, 1, 1, 1], "padding": "SAME", "dilations": [1, 2, 3, 1]}
VOLUME = {"strides": [1, 1, 2, 2, 1], "padding": "SAME"}
FIRST = {"strides": [1, 1, 2, 1], "padding": "SAME", "data_format": "NCHW"}
MORPHOLOGY = {"strides": [1, 2, 1, 1], "rates": [1, 1, 2, 1], "padding": "SAME"}
MIRRORED = SAME | {"mode": "REFLECT"}

IMAGES, FILTERS, GRAD = normal(2, 6, 7, 3), normal(3, 2, 3, 4), normal(2, 3, 4, 4)
VOLUMES, CUBES, VOLUME_GRAD = normal(1, 3, 4, 5, 4), normal(2, 3, 2, 4, 2), normal(1, 3, 2, 3, 2)
TIED = [f32(integers(2, 6, 7, 3, high=3)), f32(integers(3, 2, 3, high=2))]
MOSTLY_NAN = np.where(IMAGES > -1, f32(np.nan), IMAGES)
MARGINS = i32([[0, 0], [1, 2], [2, 1], [0, 0]])
ROW, PAIR = f32(np.arange(4).reshape(1, 1, 4, 1)), f32([1, 10]).reshape(1, 2, 1, 1)
UNIT = {"strides": [1, 1, 1, 1], "padding": "VALID"}


def sizes(array):
    return const(i32(array.shape))


def fused(name, ops, args):
    attrs = SAME | {"fused_ops": ops, "num_args": len(args), "num_host_args": 0}
    attrs["TArgs"] = [DType.float32] * len(args)
    return Case("_FusedConv2D", name, [IMAGES, FILTERS, *args], attrs)


CASES = [
    Case("Conv2D", "same", [IMAGES, FILTERS], SAME),
    Case("Conv2D", "explicit", [normal(1, 6, 7, 8), normal(3, 2, 8, 4)], EXPLICIT),
    Case("Conv2D", "dilated_half", [f16(IMAGES), f16(FILTERS)], DILATED),
    Case("Conv2D", "grouped", [normal(1, 5, 5, 6), FILTERS], VALID),
    Case("Conv2D", "integers", [integers(1, 4, 4, 2), integers(2, 2, 2, 3)], SAME),
    Case("Conv2D", "channels_first", [normal(2, 3, 5, 4), FILTERS], FIRST, xla=True),
    Case("Conv2D", "too_small", [normal(1, 1, 4, 3), normal(5, 1, 3, 1)], VALID),
    Case("Conv2D", "wrong_depth", [normal(1, 4, 4, 4), FILTERS], SAME),
    Case("Conv", "two_batch_axes", [normal(2, 2, 4, 4, 3), FILTERS], SAME | {"batch_dims": 2}),
    Case("Conv2DBackpropInput", "same", [sizes(IMAGES), FILTERS, GRAD], SAME),
    Case("Conv2DBackpropInput", "left_over", [sizes(IMAGES), FILTERS, GRAD[:, :2, :3]], VALID),
    Case("Conv2DBackpropInput", "two_sizes", [const(i32([6, 7])), FILTERS, GRAD], SAME),
    Case("Conv2DBackpropInput", "wrong_size", [sizes(IMAGES), FILTERS, GRAD], VALID),
    Case("Conv2DBackpropFilter", "same", [IMAGES, sizes(FILTERS), GRAD], SAME),
    Case(
        "Conv2DBackpropFilter",
        "holes",
        [IMAGES, sizes(FILTERS), normal(2, 6, 7, 4)],
        DILATED,
        xla=True,
    ),
    Case("DepthwiseConv2dNative", "multiplier", [IMAGES, normal(3, 2, 3, 2)], EXPLICIT),
    Case("DepthwiseConv2dNative", "dilated", [IMAGES, normal(3, 2, 3, 1)], DILATED, xla=True),
    Case(
        "DepthwiseConv2dNativeBackpropInput",
        "multiplier",
        [sizes(IMAGES), FILTERS, normal(2, 3, 4, 12)],
        SAME,
    ),
    Case(
        "DepthwiseConv2dNativeBackpropFilter",
        "multiplier",
        [IMAGES, sizes(FILTERS), normal(2, 3, 4, 12)],
        SAME,
    ),
    Case("Conv3D", "same", [VOLUMES, CUBES], VOLUME),
    Case("Conv3D", "no_groups", [VOLUMES, CUBES[:, :, :, :2]], VOLUME),
    Case("Conv3DBackpropInput", "same", [VOLUMES, CUBES, VOLUME_GRAD], VOLUME),
    Case("Conv3DBackpropInputV2", "same", [sizes(VOLUMES), CUBES, VOLUME_GRAD], VOLUME),
    Case("Conv3DBackpropFilter", "same", [VOLUMES, CUBES, VOLUME_GRAD], VOLUME),
    Case("Conv3DBackpropFilterV2", "same", [VOLUMES, sizes(CUBES), VOLUME_GRAD], VOLUME),
    # TensorFlow has no CPU kernel for these two.
    Case(
        "Conv2DBackpropInputV2",
        "row",
        [ROW, PAIR, ROW[:, :, 1:]],
        UNIT,
        want=[f32([1, 12, 23, 30]).reshape(ROW.shape)],
    ),
    Case(
        "Conv2DBackpropFilterV2",
        "row",
        [ROW, PAIR, ROW[:, :, 1:]],
        UNIT,
        want=[f32([8, 14]).reshape(PAIR.shape)],
    ),
    fused("bias", ["BiasAdd", "Relu"], [normal(4)]),
    fused("batch_norm", ["FusedBatchNorm", "Elu"], [abs(normal(4, seed=n)) for n in range(4)]),
    # TensorFlow's kernels for these two reuse the first image's rows for the others.
    Case("FusedPadConv2D", "reflect", [IMAGES[:1], const(MARGINS), FILTERS], MIRRORED),
    Case(
        "FusedResizeAndPadConv2D",
        "aligned",
        [IMAGES[:1], const(i32([9, 5])), const(MARGINS), FILTERS],
        MIRRORED | {"mode": "SYMMETRIC", "resize_align_corners": True},
    ),
    Case("Dilation2D", "ties", TIED, MORPHOLOGY),
    Case("Dilation2D", "wraps", [i8(TIED[0] * 60), i8(TIED[1] * 50)], MORPHOLOGY),
    # A window of NaNs gives a constant, to which TensorFlow gives an arbitrary gradient.
    Case("Dilation2D", "nans", [MOSTLY_NAN, TIED[1]], MORPHOLOGY, gradient=False),
    Case("Dilation2DBackpropInput", "nans", [MOSTLY_NAN, TIED[1], normal(2, 3, 7, 3)], MORPHOLOGY),
    Case("Dilation2DBackpropInput", "ties", [*TIED, normal(2, 3, 7, 3)], MORPHOLOGY),
    Case("Dilation2DBackpropFilter", "ties", [*TIED, normal(2, 3, 7, 3)], MORPHOLOGY),
    Case("ExtractImagePatches", "dilated", [IMAGES], MORPHOLOGY | {"ksizes": [1, 2, 3, 1]}),
    Case("ExtractVolumePatches", "same", [VOLUMES], VOLUME | {"ksizes": [1, 2, 3, 2, 1]}),
    Case(
        "PartitionedCall",
        "grouped_conv3d_for_xla",
        [VOLUMES, CUBES[:, :, :, :2]],
        {
            "f": Function([DType.float32] * 2, lambda *inputs: [Op("Conv3D", inputs, VOLUME)]),
            "Tout": [DType.float32],
            "_XlaMustCompile": True,
        },
    ),
]
