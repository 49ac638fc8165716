"""Shape functions of the ops that move blocks of an image to its batch or channels, and back."""

from tf2jax.compiler.shapes.dims import (
    UNKNOWN,
    Dims,
    divide,
    product,
    total,
    with_rank,
    with_rank_at_least,
)
from tf2jax.compiler.shapes.node import Node, shape_function
from tf2jax.errors import InvalidArgumentError


@shape_function("DepthToSpace SpaceToDepth")
def depth_and_space(node: Node) -> Dims:
    layout, block = node.attrs["data_format"], node.attrs["block_size"]
    if layout == "NCHW_VECT_C":
        return None
    sizes = dict(zip(layout, with_rank(node.shapes[0], 4), strict=True))
    for axis, factor in {"H": block, "W": block, "C": block * block}.items():
        grows = (axis == "C") == (node.operation.op_type == "SpaceToDepth")
        sizes[axis] = product((sizes[axis], factor)) if grows else divide(sizes[axis], factor)
    return tuple(sizes.values())


@shape_function("BatchToSpaceND SpaceToBatchND")
def batch_and_space(node: Node) -> Dims:
    block, margins = node.known_ints(1), node.known_ints(2)
    dims = with_rank_at_least(node.shapes[0], 1 + len(block or ()))
    if dims is None or block is None or margins is None:
        return node.like_rank_of(0)
    if len(margins) != 2 * len(block) or min(block, default=1) < 1 or min(margins, default=0) < 0:
        raise InvalidArgumentError(f"blocks of {block} cannot have the margins {margins}")
    axes = zip(
        dims[1:], block, map(sum, zip(margins[::2], margins[1::2], strict=True)), strict=False
    )
    if node.operation.op_type == "SpaceToBatchND":
        batch = product((dims[0], *block))
        space = [divide(total((size, margin)), factor) for size, factor, margin in axes]
    else:
        batch = divide(dims[0], product(block))
        space = [max(size * factor - margin, UNKNOWN) for size, factor, margin in axes]
    return (batch, *space, *dims[1 + len(block) :])
