"""What accelerators lack. Such nodes run on the CPU, between the regions of the device."""

from collections.abc import Collection
from typing import NamedTuple

from tf2jax.dtypes import DType
from tf2jax.ops.rules import Rule, Runs


class Gap(NamedTuple):
    platform: str
    reason: str
    ops: Collection[str] = ()  # none means every op
    dtypes: Collection[DType] = ()  # of any tensor on the device; none means every dtype


_INTEGERS = [dtype for dtype in DType if dtype.is_integer]
_PRODUCTS = """
    BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum MatMul XlaConv XlaConvV2 XlaDot XlaDotV2
    XlaEinsum
"""
_FLOAT64_INSIDE = """
    Betainc Dequantize FractionalAvgPool FractionalAvgPoolGrad FractionalMaxPool HistogramFixedWidth
    Igamma IgammaGradA Igammac IsotonicRegression Multinomial ParameterizedTruncatedNormal Polygamma
    QuantizeDownAndShrinkRange QuantizeV2 QuantizedAdd QuantizedBatchNormWithGlobalNormalization
    QuantizedBiasAdd QuantizedConcat QuantizedConv2D QuantizedInstanceNorm QuantizedMatMul
    QuantizedMul QuantizedRelu QuantizedRelu6 RandomGamma RandomGammaGrad RandomPoisson
    RandomPoissonV2 RequantizationRange Requantize StatefulRandomBinomial StatelessMultinomial
    StatelessParameterizedTruncatedNormal StatelessRandomBinomial StatelessRandomGammaV2
    StatelessRandomGammaV3 StatelessRandomPoisson UniformQuantizedAdd UniformQuantizedConvolution
    UniformQuantizedConvolutionHybrid UniformQuantizedDot UniformQuantizedDotHybrid
    UniformRequantize Zeta
"""

GAPS = [
    Gap("gpu", "cuDNN has no integer convolution", ["XlaConv", "XlaConvV2"], _INTEGERS),
    Gap("tpu", "A TPU has no double precision", dtypes=[DType.float64, DType.complex128]),
    Gap("tpu", "It has no 64-bit products", _PRODUCTS.split(), [DType.int64, DType.uint64]),
    Gap("tpu", "These work in float64 inside", frozenset(_FLOAT64_INSIDE.split())),
    Gap("tpu", "The regulariser is always float64", ["BatchMatrixSolveLs", "MatrixSolveLs"]),
    Gap("tpu", "The root is taken in float64", ["EuclideanNorm"], _INTEGERS),
]


def lacked_dtypes(platform: str) -> list[DType]:
    """The dtypes that no op can use on the platform."""
    return [
        dtype for gap in GAPS if gap.platform == platform and not gap.ops for dtype in gap.dtypes
    ]


def needs_cpu(rule: Rule, platform: str, dtypes: Collection[DType] = ()) -> bool:
    """Whether the op stays out of the platform's regions, given the dtypes of its tensors."""
    if rule.runs is Runs.HOST or (rule.cpu_only and platform != "cpu"):
        return True
    return any(
        gap.platform == platform
        and (not gap.ops or rule.op_type in gap.ops)
        and (not gap.dtypes or any(dtype in gap.dtypes for dtype in dtypes))
        for gap in GAPS
    )
