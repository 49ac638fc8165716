"""Shape functions of the ops that make, reshape, join and index arrays."""

from tf2jax.compiler.shapes.dims import (
    UNKNOWN,
    Dims,
    Sizes,
    broadcast,
    divide,
    inserted,
    is_known,
    merge,
    positive_axis,
    product,
    total,
    unknown,
    with_rank,
    with_rank_at_least,
    with_size,
)
from tf2jax.compiler.shapes.node import Node, shape_function
from tf2jax.errors import InvalidArgumentError


@shape_function("Const HostConst")
def const(node: Node) -> Dims:
    return tuple(node.attrs["value"].shape)


@shape_function("Shape ShapeN")
def shape(node: Node) -> list[Dims]:
    return [(UNKNOWN if dims is None else len(dims),) for dims in node.shapes]


@shape_function("""
    Empty Fill RandomStandardNormal RandomUniform RandomUniformInt StatelessRandomNormal
    StatelessRandomNormalV2 StatelessRandomUniform StatelessRandomUniformInt
    StatelessRandomUniformIntV2 StatelessRandomUniformV2 StatelessTruncatedNormal
    StatelessTruncatedNormalV2 StridedSliceGrad TruncatedNormal
""")
def spelled_by_first_input(node: Node) -> Dims:
    return node.as_shape(0)


@shape_function("ScatterNd")
def scatter_nd(node: Node) -> Dims:
    return node.as_shape(2)


@shape_function("Conv2DBackpropFilter Conv3DBackpropFilterV2 SparseToDense")
def spelled_by_second_input(node: Node) -> Dims:
    return node.as_shape(1)


@shape_function("BroadcastTo")
def broadcast_to(node: Node) -> Dims:
    target = node.as_shape(1)
    if is_known(target):
        merge(broadcast(node.shapes[0], target), target)
    return target


@shape_function("Reshape")
def reshape(node: Node) -> Dims:
    sizes = node.ints(1)
    if sizes is None:
        return None
    if sizes.count(-1) > 1 or any(size is not None and size < -1 for size in sizes):
        raise InvalidArgumentError(f"cannot reshape to {sizes}: only one size may be -1")
    target = tuple(UNKNOWN if size is None else size for size in sizes)
    count = UNKNOWN if node.shapes[0] is None else product(node.shapes[0])
    fixed = product(size for size in target if size != UNKNOWN)
    missing = target.count(UNKNOWN)
    if count == UNKNOWN or (missing and not fixed):
        return target
    if count % fixed if missing else count != fixed:
        raise InvalidArgumentError(f"cannot reshape {count} elements to {sizes}")
    return with_size(target, target.index(UNKNOWN), count // fixed) if missing == 1 else target


@shape_function("ExpandDims")
def expand_dims(node: Node) -> Dims:
    dims, axis = node.shapes[0], node.scalar(1)
    if dims is None:
        return None
    return unknown(len(dims) + 1) if axis is None else inserted(dims, axis, 1)


@shape_function("Squeeze")
def squeeze(node: Node) -> Dims:
    dims, axes = node.shapes[0], node.attrs["squeeze_dims"]
    if dims is None or (not axes and UNKNOWN in dims):
        return None
    if not axes:
        return tuple(size for size in dims if size != 1)
    dropped = {positive_axis(axis, len(dims)) for axis in axes}
    for axis in dropped:
        if dims[axis] not in (1, UNKNOWN):
            raise InvalidArgumentError(f"cannot squeeze axis {axis}, of size {dims[axis]}")
    return tuple(size for axis, size in enumerate(dims) if axis not in dropped)


@shape_function("ConjugateTranspose Transpose")
def transpose(node: Node) -> Dims:
    order = node.ints(1)
    if order is None or node.shapes[0] == ():
        return node.like_rank_of(0)
    dims = with_rank(node.shapes[0], len(order))
    return tuple(UNKNOWN if i is None else dims[positive_axis(i, len(dims))] for i in order)


@shape_function("Concat ConcatV2")
def concat(node: Node) -> Dims:
    axis_first = node.operation.op_type == "Concat"
    parts = node.shapes[1:] if axis_first else node.shapes[:-1]
    axis = node.scalar(0 if axis_first else len(parts))
    rank = next((len(dims) for dims in parts if dims is not None), None)
    if rank is None or axis is None:
        return unknown(rank)
    ranked = [with_rank(dims, rank) for dims in parts]
    rest = merge(*(with_size(dims, axis, UNKNOWN) for dims in ranked))
    return rest and with_size(rest, axis, total(dims[axis] for dims in ranked))


@shape_function("Pack")
def pack(node: Node) -> Dims:
    dims = merge(*node.shapes)
    return None if dims is None else inserted(dims, node.attrs["axis"], len(node.shapes))


@shape_function("Unpack")
def unpack(node: Node) -> Dims:
    dims, axis = node.shapes[0], node.attrs["axis"]
    if dims is None:
        return None
    merge(dims, with_size(dims, axis, node.attrs["num"]))
    return with_size(dims, axis)


@shape_function("Split")
def split(node: Node) -> Dims:
    axis, dims, count = node.scalar(0), node.shapes[1], node.attrs["num_split"]
    if dims is None or axis is None:
        return node.like_rank_of(1)
    return with_size(dims, axis, divide(dims[positive_axis(axis, len(dims))], count))


@shape_function("SplitV")
def split_v(node: Node) -> Dims | list[Dims]:
    dims, sizes, axis = node.shapes[0], node.known_ints(1), node.scalar(2)
    if dims is None or axis is None:
        return node.like_rank_of(0)
    if sizes is None:
        return with_size(dims, axis, UNKNOWN)
    whole = dims[positive_axis(axis, len(dims))]
    rest = whole - sum(size for size in sizes if size != -1)
    adds_up = whole == UNKNOWN or (rest >= 0 if -1 in sizes else rest == 0)
    if len(sizes) != node.attrs["num_split"] or sizes.count(-1) > 1 or min(sizes) < -1:
        adds_up = False
    if not adds_up:
        raise InvalidArgumentError(f"cannot split axis {axis} into parts of sizes {sizes}")
    return [with_size(dims, axis, max(rest, UNKNOWN) if size == -1 else size) for size in sizes]


@shape_function("Slice")
def slice_(node: Node) -> Dims:
    sizes = node.ints(2)
    if sizes is None:
        return node.like_rank_of(0)
    dims, begins = with_rank(node.shapes[0], len(sizes)), node.ints(1) or [None] * len(sizes)
    merge((len(begins),), (len(sizes),))
    result = []
    for whole, begin, size in zip(dims, begins, sizes, strict=True):
        if size == -1 and whole != UNKNOWN and begin is not None:
            size = whole - begin
        result.append(UNKNOWN if size is None else max(size, UNKNOWN))
    return tuple(result)


@shape_function("StridedSlice")
def strided_slice(node: Node) -> Dims:
    dims, begins, ends, strides = node.shapes[0], node.ints(1), node.ints(2), node.ints(3)
    if dims is None or begins is None or ends is None or strides is None:
        return None
    merge((len(begins),), (len(ends),), (len(strides),))

    def is_set(mask: str, position: int) -> bool:
        return bool(node.attrs[f"{mask}_mask"] >> position & 1)

    indexed = sum(not (is_set("ellipsis", i) or is_set("new_axis", i)) for i in range(len(ends)))
    with_rank_at_least(dims, indexed)
    remaining, result = list(dims), []
    for position, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        if is_set("ellipsis", position):
            result += remaining[: len(dims) - indexed]
            del remaining[: len(dims) - indexed]
        elif is_set("new_axis", position):
            result.append(1)
        elif stride == 0 or not remaining:
            raise InvalidArgumentError("a slice needs non-zero strides and at most one ellipsis")
        elif is_set("shrink_axis", position):
            remaining.pop(0)
        else:
            size, open_begin = remaining.pop(0), is_set("begin", position)
            open_end = is_set("end", position)
            given = (open_begin or begin is not None) and (open_end or end is not None)
            if given and stride is not None and size != UNKNOWN:
                taken = slice(None if open_begin else begin, None if open_end else end, stride)
                result.append(len(range(size)[taken]))
            else:
                result.append(UNKNOWN)
    return (*result, *remaining)


@shape_function("Tile")
def tile(node: Node) -> Dims:
    multiples = node.as_shape(1)
    if multiples is None:
        return node.like_rank_of(0)
    return tuple(
        map(product, zip(with_rank(node.shapes[0], len(multiples)), multiples, strict=True))
    )


@shape_function("MirrorPad Pad PadV2")
def pad(node: Node) -> Dims:
    amounts = node.ints(1)
    merge(node.shapes[1], (UNKNOWN, 2))
    if amounts is None:
        return node.like_rank_of(0)
    if any(amount is not None and amount < 0 for amount in amounts):
        raise InvalidArgumentError(f"paddings cannot be negative, but are {amounts}")
    sizes = [UNKNOWN if amount is None else amount for amount in amounts]
    dims = with_rank(node.shapes[0], len(sizes) // 2)
    return tuple(map(total, zip(dims, sizes[::2], sizes[1::2], strict=True)))


@shape_function("OneHot")
def one_hot(node: Node) -> Dims:
    dims = node.shapes[0]
    return None if dims is None else inserted(dims, node.attrs["axis"], node.size(1))


@shape_function("Gather GatherV2 ResourceGather")
def gather(node: Node) -> Dims:
    op_type, indices = node.operation.op_type, node.shapes[1]
    params = node.handle_shape(0) if op_type == "ResourceGather" else node.shapes[0]
    if params is None or indices is None:
        return None
    batch = node.attrs.get("batch_dims", 0)
    batch += len(indices) if batch < 0 else 0
    axis = node.scalar(2) if op_type == "GatherV2" else batch
    if axis is None:
        return unknown(len(params) - 1 + len(indices) - batch)
    return with_size(params, axis, *indices[batch:])


@shape_function("GatherNd")
def gather_nd(node: Node) -> Dims:
    params, indices = node.shapes[0], with_rank_at_least(node.shapes[1], 1)
    if params is None or indices is None or indices[-1] == UNKNOWN:
        return None
    with_rank_at_least(params, indices[-1])
    return indices[:-1] + params[indices[-1] :]


@shape_function("Where")
def where(node: Node) -> Sizes:
    dims = node.shapes[0]
    return UNKNOWN, UNKNOWN if dims is None else len(dims)


@shape_function("Unique UniqueWithCounts")
def unique(node: Node) -> list[Dims]:
    shapes: list[Dims] = [(UNKNOWN,), with_rank(node.shapes[0], 1), (UNKNOWN,)]
    return shapes[: len(node.operation.outputs)]
