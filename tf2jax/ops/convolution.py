"""Convolutions and the ops that compute their gradients.

The ops of each rank and kind differ only in their `Convolution`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Required, TypedDict, Unpack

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


class ConvolutionAttrs(TypedDict, total=False):
    strides: Required[Sequence[int]]
    padding: Required[str]
    data_format: str
    dilations: Sequence[int]
    explicit_paddings: Sequence[int]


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
def conv2d(x: Tensor, filters: Tensor, **attrs: Unpack[ConvolutionAttrs]) -> Tensor:
    return Convolution(4, **attrs).forward(x, filters)


@rule("Conv2DBackpropInput", ignores=_HINTS)
def conv2d_input_grad(
    sizes: Static[list[int]], filters: Tensor, grad: Tensor, **attrs: Unpack[ConvolutionAttrs]
) -> Tensor:
    if len(sizes) == 2:  # only the height and the width
        channels = filters.shape[2]
        is_first = has_channels_first(attrs["data_format"])
        sizes = [len(grad), channels, *sizes] if is_first else [len(grad), *sizes, channels]
    return Convolution(4, **attrs).input_gradient(sizes, filters, grad)


@rule("DepthwiseConv2dNative")
def depthwise(x: Tensor, filters: Tensor, **attrs: Unpack[ConvolutionAttrs]) -> Tensor:
    return Convolution(4, **attrs, is_depthwise=True).forward(x, filters)


@rule("Conv3D")
def conv3d(
    x: Tensor, filters: Tensor, *, _XlaMustCompile: bool = False, **attrs: Unpack[ConvolutionAttrs]
) -> Tensor:
    # TensorFlow's own kernel has no groups, so Keras hands a grouped one to XLA.
    if not _XlaMustCompile:
        _check_groups(x, filters, attrs["data_format"], 1)
    return Convolution(5, **attrs).forward(x, filters)


def _register_input_grad(op_type: str, rank: int, is_depthwise: bool = False) -> None:
    @rule(op_type)
    def input_grad(
        sizes: Static[list[int]], filters: Tensor, grad: Tensor, **attrs: Unpack[ConvolutionAttrs]
    ) -> Tensor:
        convolution = Convolution(rank, **attrs, is_depthwise=is_depthwise)
        return convolution.input_gradient(sizes, filters, grad)


def _register_filter_grad(op_type: str, rank: int, is_depthwise: bool = False) -> None:
    @rule(op_type, ignores=_HINTS)
    def filter_grad(
        x: Tensor, sizes: Static[list[int]], grad: Tensor, **attrs: Unpack[ConvolutionAttrs]
    ) -> Tensor:
        return Convolution(rank, **attrs, is_depthwise=is_depthwise).filter_gradient(x, sizes, grad)


def _register_grads_like(input_op: str, filter_op: str, rank: int) -> None:
    """The versions that take a tensor where the others take its sizes."""

    @rule(input_op, ignores=_HINTS)
    def input_grad(
        x: ShapeOnly[Tensor], filters: Tensor, grad: Tensor, **attrs: Unpack[ConvolutionAttrs]
    ) -> Tensor:
        return Convolution(rank, **attrs).input_gradient(x.shape, filters, grad)

    @rule(filter_op, ignores=_HINTS)
    def filter_grad(
        x: Tensor, filters: ShapeOnly[Tensor], grad: Tensor, **attrs: Unpack[ConvolutionAttrs]
    ) -> Tensor:
        return Convolution(rank, **attrs).filter_gradient(x, filters.shape, grad)


_register_input_grad("DepthwiseConv2dNativeBackpropInput", 4, is_depthwise=True)
_register_input_grad("Conv3DBackpropInputV2", 5)
_register_filter_grad("Conv2DBackpropFilter", 4)
_register_filter_grad("DepthwiseConv2dNativeBackpropFilter", 4, is_depthwise=True)
_register_filter_grad("Conv3DBackpropFilterV2", 5)
_register_grads_like("Conv2DBackpropInputV2", "Conv2DBackpropFilterV2", 4)
_register_grads_like("Conv3DBackpropInput", "Conv3DBackpropFilter", 5)


@rule("Conv")
def conv(
    x: Tensor, filters: Tensor, *, batch_dims: int, groups: int, **attrs: Unpack[ConvolutionAttrs]
) -> Tensor:
    if batch_dims < 0 or filters.ndim not in (4, 5):
        raise InvalidArgumentError("Conv needs two or three spatial axes, and batch_dims >= 0")
    check_rank(x, batch_dims + filters.ndim - 1, "the input")
    batch = x.shape[:batch_dims]
    x = x.reshape(math.prod(batch), *x.shape[batch_dims:])
    _check_groups(x, filters, attrs["data_format"], groups)
    y = Convolution(x.ndim, **attrs).forward(x, filters)
    return y.reshape(*batch, *y.shape[1:])


def _check_groups(x: Tensor, filters: Tensor, data_format: str, groups: int) -> None:
    channels = x.shape[1 if has_channels_first(data_format) else -1]
    if channels != filters.shape[-2] * groups:
        raise InvalidArgumentError(
            f"the input has {channels} channels, but the filter reads {filters.shape[-2] * groups}"
        )
