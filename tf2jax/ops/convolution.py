"""Convolutions and the ops that compute their gradients.

The ops of each rank and kind differ only in their `Convolution`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.registry import rule
from tf2jax.ops.signature import ShapeOnly, Static, Tensor
from tf2jax.ops.windowing import (
    channels_last_order,
    check_output_shape,
    from_channels_last,
    has_channels_first,
    sliding_window,
    to_channels_last,
)
from tf2jax_kernels.convolution import convolve
from tf2jax_kernels.convolution_gradients import convolve_transposed, filter_gradient
from tf2jax_kernels.windows import Window

_HINTS = ("use_cudnn_on_gpu",)


@dataclass(frozen=True)
class Convolution:
    """The attrs of a convolution op, and the three products that they define."""

    rank: int
    strides: Sequence[int]
    padding: str
    data_format: str = "NHWC"
    dilations: Sequence[int] = ()
    explicit_paddings: Sequence[int] = ()
    is_depthwise: bool = False

    def plan(
        self, input_shape: Sequence[int], filter_shape: Sequence[int]
    ) -> tuple[tuple[int, ...], tuple[int, ...], Window]:
        """The input's and the filter's shapes as the kernels take them, and the window."""
        shape = channels_last_order(input_shape, self.rank, self.data_format, "the input's shape")
        if len(filter_shape) != self.rank or any(size < 0 for size in (*shape, *filter_shape)):
            raise InvalidArgumentError(
                f"cannot convolve shape {list(input_shape)} with shape {list(filter_shape)}"
            )
        *sizes, depth, outputs = filter_shape
        if self.is_depthwise:
            fits, depth, outputs = depth == shape[-1], 1, depth * outputs
        else:
            fits = 0 < depth <= shape[-1] and shape[-1] % depth == 0
            fits = fits and outputs % (shape[-1] // depth) == 0
        if not fits:
            raise InvalidArgumentError(
                f"a filter of shape {list(filter_shape)} does not fit {shape[-1]} input channels"
            )
        window = sliding_window(
            shape,
            sizes,
            self.strides,
            self.padding,
            self.data_format,
            self.dilations,
            self.explicit_paddings,
        )
        return shape, (*sizes, depth, outputs), window

    def forward(self, x: Tensor, filters: Tensor) -> Tensor:
        _, filter_shape, window = self.plan(x.shape, filters.shape)
        y = convolve(to_channels_last(x, self.data_format), filters.reshape(filter_shape), window)
        return from_channels_last(y, self.data_format)

    def input_gradient(self, input_shape: Sequence[int], filters: Tensor, grad: Tensor) -> Tensor:
        shape, filter_shape, window = self.plan(input_shape, filters.shape)
        grad = to_channels_last(grad, self.data_format)
        check_output_shape(grad, shape, window, filter_shape[-1], "out_backprop")
        x = convolve_transposed(grad, filters.reshape(filter_shape), window, shape)
        return from_channels_last(x, self.data_format)

    def filter_gradient(self, x: Tensor, sizes: Sequence[int], grad: Tensor) -> Tensor:
        shape, filter_shape, window = self.plan(x.shape, sizes)
        x, grad = to_channels_last(x, self.data_format), to_channels_last(grad, self.data_format)
        check_output_shape(grad, shape, window, filter_shape[-1], "out_backprop")
        return filter_gradient(x, grad, window, filter_shape).reshape(sizes)


@rule("Conv2D", ignores=_HINTS)
def conv2d(
    x: Tensor,
    filters: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int],
    explicit_paddings: Sequence[int],
) -> Tensor:
    convolution = Convolution(4, strides, padding, data_format, dilations, explicit_paddings)
    return convolution.forward(x, filters)


@rule("Conv2DBackpropInput", ignores=_HINTS)
def conv2d_input_grad(
    sizes: Static[list[int]],
    filters: Tensor,
    grad: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int],
    explicit_paddings: Sequence[int],
) -> Tensor:
    if len(sizes) == 2:  # only the height and the width
        channels = filters.shape[2]
        is_first = has_channels_first(data_format)
        sizes = [len(grad), channels, *sizes] if is_first else [len(grad), *sizes, channels]
    convolution = Convolution(4, strides, padding, data_format, dilations, explicit_paddings)
    return convolution.input_gradient(sizes, filters, grad)


@rule("Conv2DBackpropInputV2", ignores=_HINTS)
def conv2d_input_grad_like(
    x: ShapeOnly[Tensor],
    filters: Tensor,
    grad: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int],
    explicit_paddings: Sequence[int],
) -> Tensor:
    convolution = Convolution(4, strides, padding, data_format, dilations, explicit_paddings)
    return convolution.input_gradient(x.shape, filters, grad)


@rule("Conv2DBackpropFilter", ignores=_HINTS)
def conv2d_filter_grad(
    x: Tensor,
    sizes: Static[list[int]],
    grad: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int],
    explicit_paddings: Sequence[int],
) -> Tensor:
    convolution = Convolution(4, strides, padding, data_format, dilations, explicit_paddings)
    return convolution.filter_gradient(x, sizes, grad)


@rule("Conv2DBackpropFilterV2", ignores=_HINTS)
def conv2d_filter_grad_like(
    x: Tensor,
    filters: ShapeOnly[Tensor],
    grad: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int],
    explicit_paddings: Sequence[int],
) -> Tensor:
    convolution = Convolution(4, strides, padding, data_format, dilations, explicit_paddings)
    return convolution.filter_gradient(x, filters.shape, grad)


@rule("DepthwiseConv2dNative")
def depthwise(
    x: Tensor,
    filters: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int],
    explicit_paddings: Sequence[int],
) -> Tensor:
    convolution = Convolution(
        4, strides, padding, data_format, dilations, explicit_paddings, is_depthwise=True
    )
    return convolution.forward(x, filters)


@rule("DepthwiseConv2dNativeBackpropInput")
def depthwise_input_grad(
    sizes: Static[list[int]],
    filters: Tensor,
    grad: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int],
    explicit_paddings: Sequence[int],
) -> Tensor:
    convolution = Convolution(
        4, strides, padding, data_format, dilations, explicit_paddings, is_depthwise=True
    )
    return convolution.input_gradient(sizes, filters, grad)


@rule("DepthwiseConv2dNativeBackpropFilter")
def depthwise_filter_grad(
    x: Tensor,
    sizes: Static[list[int]],
    grad: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int],
    explicit_paddings: Sequence[int],
) -> Tensor:
    convolution = Convolution(
        4, strides, padding, data_format, dilations, explicit_paddings, is_depthwise=True
    )
    return convolution.filter_gradient(x, sizes, grad)


@rule("Conv3D")
def conv3d(
    x: Tensor,
    filters: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    data_format: str = "NDHWC",
    dilations: Sequence[int],
) -> Tensor:
    _check_groups(x, filters, data_format, 1)
    convolution = Convolution(5, strides, padding, data_format, dilations)
    return convolution.forward(x, filters)


@rule("Conv3DBackpropInputV2")
def conv3d_input_grad(
    sizes: Static[list[int]],
    filters: Tensor,
    grad: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    data_format: str = "NDHWC",
    dilations: Sequence[int],
) -> Tensor:
    convolution = Convolution(5, strides, padding, data_format, dilations)
    return convolution.input_gradient(sizes, filters, grad)


@rule("Conv3DBackpropInput")
def conv3d_input_grad_like(
    x: ShapeOnly[Tensor],
    filters: Tensor,
    grad: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    dilations: Sequence[int],
) -> Tensor:
    convolution = Convolution(5, strides, padding, "NDHWC", dilations)
    return convolution.input_gradient(x.shape, filters, grad)


@rule("Conv3DBackpropFilterV2")
def conv3d_filter_grad(
    x: Tensor,
    sizes: Static[list[int]],
    grad: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    data_format: str = "NDHWC",
    dilations: Sequence[int],
) -> Tensor:
    convolution = Convolution(5, strides, padding, data_format, dilations)
    return convolution.filter_gradient(x, sizes, grad)


@rule("Conv3DBackpropFilter")
def conv3d_filter_grad_like(
    x: Tensor,
    filters: ShapeOnly[Tensor],
    grad: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    dilations: Sequence[int],
) -> Tensor:
    convolution = Convolution(5, strides, padding, "NDHWC", dilations)
    return convolution.filter_gradient(x, filters.shape, grad)


@rule("Conv")
def conv(
    x: Tensor,
    filters: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int],
    explicit_paddings: Sequence[int],
    batch_dims: int,
    groups: int,
) -> Tensor:
    if batch_dims < 0 or filters.ndim not in (4, 5):
        raise InvalidArgumentError("Conv needs two or three spatial axes, and batch_dims >= 0")
    check_rank(x, batch_dims + filters.ndim - 1, "the input")
    batch = x.shape[:batch_dims]
    x = x.reshape(math.prod(batch), *x.shape[batch_dims:])
    _check_groups(x, filters, data_format, groups)
    convolution = Convolution(x.ndim, strides, padding, data_format, dilations, explicit_paddings)
    y = convolution.forward(x, filters)
    return y.reshape(*batch, *y.shape[1:])


def _check_groups(x: Tensor, filters: Tensor, data_format: str, groups: int) -> None:
    channels = x.shape[1 if has_channels_first(data_format) else -1]
    if channels != filters.shape[-2] * groups:
        raise InvalidArgumentError(
            f"the input has {channels} channels, but the filter reads {filters.shape[-2] * groups}"
        )
