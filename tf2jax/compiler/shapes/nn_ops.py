"""Shape functions of convolutions, pools and the other layers of networks."""

from collections.abc import Sequence

from tf2jax.compiler.shapes.dims import (
    UNKNOWN,
    Dims,
    Sizes,
    broadcast,
    merge,
    merge_size,
    product,
    with_rank,
    with_rank_at_least,
    with_size,
)
from tf2jax.compiler.shapes.node import Node, shape_function
from tf2jax.errors import InvalidArgumentError


def _channel_axis(node: Node) -> int:
    return 1 if node.attrs.get("data_format", "NHWC").startswith("NC") else -1


def _slide(node: Node, dims: Sizes, window: Sequence[int]) -> Sizes:
    """The positions of a window, which has a size for every axis, on an image."""
    rank, padding = len(dims), node.attrs["padding"]
    strides, dilations = node.attrs["strides"], node.attrs.get("dilations", (1,) * rank)
    pads = node.attrs["explicit_paddings"] if padding == "EXPLICIT" else (0, 0) * rank
    if {len(window), len(strides), len(dilations), len(pads) / 2} != {rank} or min(strides) < 1:
        raise InvalidArgumentError(
            f"the window, strides, dilations and paddings must each cover {rank} axes, "
            "and strides must be positive"
        )
    sizes = []
    for axis, (size, width, stride) in enumerate(zip(dims, window, strides, strict=True)):
        if size != UNKNOWN and padding == "SAME":
            sizes.append(-(-size // stride))
        elif UNKNOWN in (size, width):
            sizes.append(UNKNOWN)
        else:
            room = size + sum(pads[2 * axis : 2 * axis + 2]) - (width - 1) * dilations[axis] - 1
            if room < -stride:
                raise InvalidArgumentError(f"a window of {width} does not fit in {size} elements")
            sizes.append(room // stride + 1)
    return tuple(sizes)


@shape_function("Conv2D Conv3D DepthwiseConv2dNative")
def convolution(node: Node) -> Dims:
    if node.attrs["data_format"] == "NCHW_VECT_C":
        return None
    rank, axis = 5 if node.operation.op_type == "Conv3D" else 4, _channel_axis(node)
    image, kernel = with_rank(node.shapes[0], rank), with_rank(node.shapes[1], rank)
    *window, inputs, outputs = kernel
    if node.operation.op_type == "DepthwiseConv2dNative":
        outputs = product((merge_size(image[axis], inputs), outputs))
    elif inputs > 0 and image[axis] > 0 and image[axis] % inputs:
        raise InvalidArgumentError(
            f"the input's {image[axis]} channels are not a multiple of the filter's {inputs}"
        )
    full_window = (1, 1, *window) if axis == 1 else (1, *window, 1)
    return with_size(_slide(node, image, full_window), axis, outputs)


@shape_function("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def transposed_convolution(node: Node) -> Dims:
    rank = len(node.attrs["strides"])
    dims = node.as_shape(0)
    # Conv2DBackpropInput also takes just a height and a width.
    return with_rank(dims if dims and len(dims) == rank else None, rank)


@shape_function("AvgPool AvgPool3D MaxPool MaxPool3D")
def pool(node: Node) -> Dims:
    if node.attrs["data_format"] == "NCHW_VECT_C":
        return None
    rank = 5 if node.operation.op_type.endswith("3D") else 4
    return _slide(node, with_rank(node.shapes[0], rank), node.attrs["ksize"])


@shape_function("BiasAdd BiasAddV1")
def bias_add(node: Node) -> Dims:
    dims, (channels,) = with_rank_at_least(node.shapes[0], 2), with_rank(node.shapes[1], 1)
    axis = _channel_axis(node)
    return dims and with_size(dims, axis, merge_size(dims[axis], channels))


@shape_function("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def batch_norm(node: Node) -> list[Dims]:
    dims, axis = with_rank(node.shapes[0], len(node.attrs["data_format"])), _channel_axis(node)
    (channels,) = with_rank(merge((dims[axis],), *node.shapes[1:3]), 1)
    statistics: list[Dims] = [(channels,)] * 4
    return [with_size(dims, axis, channels), *statistics, None][: len(node.operation.outputs)]


@shape_function("LogSoftmax Softmax")
def softmax(node: Node) -> Dims:
    return with_rank_at_least(node.shapes[0], 1)


@shape_function("SoftmaxCrossEntropyWithLogits")
def cross_entropy(node: Node) -> list[Dims]:
    dims = with_rank(broadcast(*node.shapes), 2)
    return [dims[:1], dims]


@shape_function("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(node: Node) -> list[Dims]:
    rows, classes = with_rank(node.shapes[0], 2)
    rows = merge_size(rows, with_rank(node.shapes[1], 1)[0])
    return [(rows,), (rows, classes)]


@shape_function("ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor")
def resize(node: Node) -> Dims:
    batch, _, _, channels = with_rank(node.shapes[0], 4)
    return (batch, *with_rank(node.as_shape(1), 2), channels)
