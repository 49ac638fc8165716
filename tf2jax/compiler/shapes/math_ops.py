"""Shape functions of elementwise ops, products and reductions."""

import functools
import math

from tf2jax.compiler.shapes.dims import (
    UNKNOWN,
    Dims,
    broadcast,
    merge,
    merge_size,
    positive_axis,
    with_rank,
    with_rank_at_least,
    with_size,
)
from tf2jax.compiler.shapes.node import Node, shape_function
from tf2jax.errors import InvalidArgumentError


@shape_function("""
    Abs Acos Acosh Angle AsString Asin Asinh Atan Atanh BesselI0 BesselI0e BesselI1 BesselI1e
    Bucketize Cast Ceil CheckNumerics CheckNumericsV2 ClipByValue ComplexAbs Conj Cos Cosh Cumprod
    Cumsum CumulativeLogsumexp DeepCopy Digamma Elu Erf Erfc Erfinv Exp Expm1
    FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel Floor
    GuaranteeConst Identity Imag Inv Invert IsFinite IsInf IsNan LRN LeakyRelu Lgamma Log Log1p
    LogicalNot MatrixBandPart Ndtri Neg OnesLike PopulationCount PreventGradient Print
    RandomShuffle Real Reciprocal RefIdentity RegexFullMatch RegexReplace Relu Relu6 Reverse
    ReverseSequence ReverseV2 Rint Roll Round Rsqrt Selu Sigmoid Sign Sin Sinh Snapshot Softplus
    Softsign Sqrt Square StaticRegexFullMatch StaticRegexReplace StopGradient StringLength
    StringLower StringStrip StringToHashBucket StringToHashBucketFast StringToHashBucketStrong
    StringToNumber StringUpper Tan Tanh TensorScatterAdd TensorScatterMax TensorScatterMin
    TensorScatterSub TensorScatterUpdate ZerosLike
""")
def like_first_input(node: Node) -> Dims:
    return node.shapes[0]


@shape_function("""
    Add AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Complex Div DivNoNan FloorDiv FloorMod Greater
    GreaterEqual Igamma Igammac LeftShift Less LessEqual LogicalAnd LogicalOr Maximum Minimum Mod
    Mul MulNoNan NextAfter Polygamma Pow RealDiv RightShift SelectV2 SquaredDifference Sub
    TruncateDiv TruncateMod Xdivy Xlog1py Xlogy Zeta
""")
def broadcasting(node: Node) -> Dims:
    return functools.reduce(broadcast, node.shapes)


@shape_function("Equal NotEqual")
def equality(node: Node) -> Dims:
    if node.attrs["incompatible_shape_error"]:
        return broadcasting(node)
    # Shapes that do not broadcast give a scalar, and unknown sizes may turn out not to.
    return node.shapes[0] if node.shapes[1] == () else None


@shape_function("""
    AccumulateNV2 AddN ApproximateEqual EluGrad InvGrad LeakyReluGrad ReciprocalGrad Relu6Grad
    ReluGrad RsqrtGrad SeluGrad SigmoidGrad SoftplusGrad SoftsignGrad SqrtGrad TanhGrad
""")
def all_alike(node: Node) -> Dims:
    return merge(*node.shapes)


@shape_function("Select")
def select(node: Node) -> Dims:
    condition, result = node.shapes[0], merge(*node.shapes[1:])
    if condition and len(condition) == 1 and result:
        return with_size(result, 0, merge_size(condition[0], result[0]))
    return merge(condition, result) if condition and len(condition) > 1 else result


@shape_function("MatMul")
def matmul(node: Node) -> Dims:
    a, b = (with_rank(dims, 2) for dims in node.shapes)
    return _matrix_product(a, b, node.attrs["transpose_a"], node.attrs["transpose_b"])


@shape_function("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def batch_matmul(node: Node) -> Dims:
    a, b = (with_rank_at_least(dims, 2) for dims in node.shapes)
    if a is None or b is None:
        return None
    combine = merge if node.operation.op_type == "BatchMatMul" else broadcast
    matrix = _matrix_product(a[-2:], b[-2:], node.attrs["adj_x"], node.attrs["adj_y"])
    return (*(combine(a[:-2], b[:-2]) or ()), *matrix)


def _matrix_product(
    a: tuple[int, ...], b: tuple[int, ...], flip_a: bool, flip_b: bool
) -> tuple[int, int]:
    rows, inner_a = a[::-1] if flip_a else a
    inner_b, columns = b[::-1] if flip_b else b
    merge_size(inner_a, inner_b)
    return rows, columns


@shape_function("Einsum")
def einsum(node: Node) -> Dims:
    terms, arrow, result = node.attrs["equation"].partition("->")
    operands = terms.split(",")
    if not arrow or len(operands) != len(node.shapes):
        raise InvalidArgumentError(f"the equation must name {len(node.shapes)} inputs and a result")
    sizes: dict[str, int] = {}
    batch: Dims = ()
    for term, dims in zip(operands, node.shapes, strict=True):
        head, dots, tail = term.partition("...")
        dims = (with_rank_at_least if dots else with_rank)(dims, len(head + tail))
        if dims is None:
            batch = None
            continue
        stop = len(dims) - len(tail)
        batch = broadcast(batch, dims[len(head) : stop])
        for label, size in zip(head + tail, dims[: len(head)] + dims[stop:], strict=True):
            sizes[label] = merge_size(sizes.get(label, UNKNOWN), size)
    head, dots, tail = result.partition("...")
    if dots and batch is None:
        return None
    before, after = ([sizes.get(label, UNKNOWN) for label in part] for part in (head, tail))
    return (*before, *(batch if dots and batch else ()), *after)


@shape_function("All Any EuclideanNorm Max Mean Min Prod ReduceJoin Sum")
def reduction(node: Node) -> Dims:
    dims, axes, keep = node.shapes[0], node.known_ints(1), node.attrs["keep_dims"]
    if dims is None or axes is None:
        return node.like_rank_of(0) if keep else None
    reduced = {positive_axis(axis, len(dims)) for axis in axes}
    if keep:
        return tuple(1 if axis in reduced else size for axis, size in enumerate(dims))
    return tuple(size for axis, size in enumerate(dims) if axis not in reduced)


@shape_function("ArgMax ArgMin")
def arg_reduction(node: Node) -> Dims:
    dims, axis = node.shapes[0], node.scalar(1)
    if not dims:
        return dims
    return (UNKNOWN,) * (len(dims) - 1) if axis is None else with_size(dims, axis)


@shape_function("SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum")
def sorted_segments(node: Node) -> Dims:
    dims = with_rank_at_least(node.shapes[0], 1)
    return dims and with_size(dims, 0, UNKNOWN)


@shape_function("UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum")
def unsorted_segments(node: Node) -> Dims:
    data, ids, _ = node.shapes
    if data is None or ids is None:
        return None
    merge(data[: len(ids)], ids)
    return (node.size(2), *data[len(ids) :])


@shape_function("Range")
def range_(node: Node) -> Dims:
    values = [node.value(index) for index in range(3)]
    # Rounding decides the length of a range of floats, so only integers are counted.
    numbers = [v.item() for v in values if v is not None and v.size == 1 and v.dtype.kind in "iu"]
    if len(numbers) < 3:
        return (UNKNOWN,)
    start, limit, delta = numbers
    if delta == 0 or (limit - start) * delta < 0:
        raise InvalidArgumentError(f"steps of {delta} do not lead from {start} to {limit}")
    return (-((start - limit) // delta),)


@shape_function("LinSpace")
def linspace(node: Node) -> Dims:
    return (node.size(2),)


@shape_function("TopKV2")
def top_k(node: Node) -> Dims:
    dims, k = with_rank_at_least(node.shapes[0], 1), node.size(1)
    if dims and k > (dims[-1] if dims[-1] != UNKNOWN else math.inf):
        raise InvalidArgumentError(f"k is {k}, but the last axis has size {dims[-1]}")
    return dims and with_size(dims, -1, k)
