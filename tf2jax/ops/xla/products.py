"""XLA's products, convolutions and decompositions."""

import jax
import jax.numpy as jnp

from tf2jax.dtypes import DType
from tf2jax.ops.registry import jax_rule
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.xla.attrs import parse, precision
from tf2jax_protos.xla_pb2 import ConvolutionDimensionNumbers, DotDimensionNumbers


def _promoted(lhs: Tensor, rhs: Tensor, result: DType | None) -> list[Tensor]:
    """XLA accumulates in the result's type, and takes operands of different types."""
    common = jnp.result_type(lhs, rhs, lhs if result is None else result.numpy)
    return [lhs.astype(common), rhs.astype(common)]


@jax_rule("XlaDot", "XlaDotV2")
def dot(
    lhs: Tensor,
    rhs: Tensor,
    *,
    dimension_numbers: bytes,
    precision_config: bytes,
    preferred_element_type: DType | None = None,
) -> Tensor:
    axes = parse(DotDimensionNumbers, dimension_numbers)
    contracting = tuple(axes.lhs_contracting_dimensions), tuple(axes.rhs_contracting_dimensions)
    batch = tuple(axes.lhs_batch_dimensions), tuple(axes.rhs_batch_dimensions)
    lhs, rhs = _promoted(lhs, rhs, preferred_element_type)
    return jax.lax.dot_general(lhs, rhs, (contracting, batch), precision(precision_config))


@jax_rule("XlaEinsum")
def einsum(lhs: Tensor, rhs: Tensor, *, equation: str) -> Tensor:
    return jnp.einsum(equation, lhs, rhs)


@jax_rule("XlaConv", "XlaConvV2")
def convolve(
    lhs: Tensor,
    rhs: Tensor,
    strides: Static[list[int]],
    padding: Static[list[list[int]]],
    lhs_dilation: Static[list[int]],
    rhs_dilation: Static[list[int]],
    feature_group_count: Static[int],
    *,
    dimension_numbers: bytes,
    precision_config: bytes,
    preferred_element_type: DType | None = None,
    batch_group_count: int = 1,
) -> Tensor:
    axes = parse(ConvolutionDimensionNumbers, dimension_numbers)
    layouts = jax.lax.ConvDimensionNumbers(
        (axes.input_batch_dimension, axes.input_feature_dimension, *axes.input_spatial_dimensions),
        (
            axes.kernel_output_feature_dimension,
            axes.kernel_input_feature_dimension,
            *axes.kernel_spatial_dimensions,
        ),
        (
            axes.output_batch_dimension,
            axes.output_feature_dimension,
            *axes.output_spatial_dimensions,
        ),
    )
    lhs, rhs = _promoted(lhs, rhs, preferred_element_type)
    return jax.lax.conv_general_dilated(
        lhs,
        rhs,
        strides,
        [(low, high) for low, high in padding],
        lhs_dilation or None,
        rhs_dilation or None,
        layouts,
        feature_group_count,
        batch_group_count,
        precision(precision_config),
    )


@jax_rule("XlaSelfAdjointEig", widen=True, ignores=("max_iter", "epsilon"))
def eigh(matrix: Tensor, *, lower: bool) -> tuple[Tensor, Tensor]:
    """Solved to full accuracy, which meets any `epsilon`."""
    values, vectors = jnp.linalg.eigh(matrix, "L" if lower else "U", symmetrize_input=False)
    return values, vectors


@jax_rule("XlaSvd", widen=True, ignores=("max_iter", "epsilon", "precision_config"))
def svd(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    left, values, right = jnp.linalg.svd(matrix)
    return values, left, right.mT.conj()
