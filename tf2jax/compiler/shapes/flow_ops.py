"""Shape functions of placeholders, variables and control flow."""

from tf2jax.compiler.shapes.dims import Dims, merge, relax, with_rank
from tf2jax.compiler.shapes.node import Node, shape_function
from tf2jax.dtypes import DType
from tf2jax.errors import InvalidArgumentError


@shape_function("Placeholder PlaceholderV2 TemporaryVariable VariableV2")
def declared(node: Node) -> Dims:
    dims: Dims = node.attrs["shape"].dims
    return dims


@shape_function("Variable")
def old_variable(node: Node) -> Dims:
    """This op cannot tell a scalar from an unknown shape."""
    return declared(node) or None


@shape_function("PlaceholderWithDefault")
def placeholder_with_default(node: Node) -> Dims:
    ensure_shape(node)
    return declared(node)


@shape_function("EnsureShape")
def ensure_shape(node: Node) -> Dims:
    return merge(node.shapes[0], declared(node))


@shape_function("""
    EmptyTensorList HashTableV2 HistogramSummary IsVariableInitialized L2Loss LookupTableSizeV2
    MergeSummary MutableHashTableV2 Rank ScalarSummary ShardedFilename Size StringFormat
    TensorListFromTensor TensorListLength TensorListPushBack TensorListReserve TensorListSetItem
    Timestamp ToBool VarHandleOp VarIsInitializedOp
""")
def scalar(node: Node) -> Dims:
    return ()


@shape_function("ReadVariableOp")
def read_variable(node: Node) -> Dims:
    return node.handle_shape(0)


@shape_function("Assign")
def assign(node: Node) -> Dims:
    return merge(*node.shapes) if node.attrs["validate_shape"] else node.shapes[1]


@shape_function("AssignAdd AssignSub")
def update(node: Node) -> Dims:
    return merge(*node.shapes)


@shape_function("Exit IdentityN NextIteration RefExit RefNextIteration")
def forward(node: Node) -> list[Dims]:
    return node.shapes


@shape_function("Enter RefEnter")
def enter(node: Node) -> Dims:
    """A loop variable may change its shape from one iteration to the next."""
    return node.shapes[0] if node.attrs["is_constant"] else None


@shape_function("LoopCond")
def loop_cond(node: Node) -> Dims:
    return with_rank(node.shapes[0], 0)


@shape_function("RefSwitch Switch")
def switch(node: Node) -> Dims:
    with_rank(node.shapes[1], 0)
    return node.shapes[0]


@shape_function("Merge RefMerge")
def merge_(node: Node) -> list[Dims]:
    return [relax(*node.shapes), ()]


@shape_function("Case If StatelessCase StatelessIf StatelessWhile While")
def declared_outputs(node: Node) -> Dims | list[Dims]:
    shapes = [shape.dims for shape in node.attrs["output_shapes"]]
    return shapes if len(shapes) == len(node.operation.outputs) else None


@shape_function("SymbolicGradient")
def gradient(node: Node) -> list[Dims]:
    inputs = node.operation.inputs
    sources = node.attrs.get("_sources", range(len(node.operation.outputs)))
    if not all(0 <= at < len(inputs) for at in sources):
        raise InvalidArgumentError("it has fewer inputs than outputs")
    return [
        node.handle_shape(at) if inputs[at].dtype is DType.resource else node.shapes[at]
        for at in sources
    ]
