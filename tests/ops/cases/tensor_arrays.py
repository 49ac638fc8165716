from tests.ops.dsl import Case, Op, const, f32, i32, i64, normal, shape, strings
from tf2jax.dtypes import float32, int32, string

FLOAT = {"dtype": float32}


def ending(version):
    return f"V{version}" if version > 1 else ""


def array(size, version=3, **attrs):
    """A handle and a flow."""
    node = Op(f"TensorArray{ending(version)}", [const(i32(size))], FLOAT | attrs)
    return node[0], node[1] if version == 3 else const(f32(0))


def after(op, state, *inputs):
    handle, flow = state
    return handle, Op(f"TensorArray{op}", [handle, *inputs, flow])


def query(op, name, state, *inputs, **attrs):
    handle, flow = state
    typed = {} if op.startswith("Size") else FLOAT
    return Case(f"TensorArray{op}", name, [handle, *inputs, flow], typed | attrs)


def each_version(v):
    tail = ending(v)
    rows = after(f"Scatter{tail}", array(3, v), i32([2, 0, 1]), normal(3, 2))
    pieces = after(f"Split{tail}", array(2, v), normal(3, 2), i64([1, 2]))
    written = after(f"Write{tail}", array(1, v, dynamic_size=True), i32(2), normal(2))
    closed = Op(f"TensorArrayClose{tail}", [array(1, v)[0]])
    return [
        query(f"Gather{tail}", "scattered", rows, i32([1, 2])),
        query(f"Concat{tail}", "split", pieces),
        query(f"Read{tail}", "written", written, i32(2)),
        query(f"Size{tail}", "grown", written),
        Case("Identity", f"after_close_v{v}", [f32(1)], after=[closed]),
    ]


def gradient_of(state, source="first"):
    """The gradient array that `source` names, after two writes to one place of the first."""
    first = Op("TensorArrayGradV3", state, {"source": "first"})
    written = after("ScatterV3", (first[0], first[1]), i32([1, 2]), normal(2, 2))
    _, flow = after("WriteV3", written, i32(1), normal(2))
    found = Op("TensorArrayGradV3", [state[0], flow], {"source": source})
    return found[0], found[1]


ROWS = after("ScatterV3", array(3), i32([0, 1, 2]), normal(3, 2))
ONE_OF_TWO = after("WriteV3", array(2), i32(0), normal(2))
UNIFORM = after("WriteV3", array(2, identical_element_shapes=True), i32(0), normal(2))
OPTIONAL = Op("OptionalFromValue", [normal(2), i32(3)])
CONTENTS = {"output_types": [float32, int32], "output_shapes": [shape(2), shape()]}
MAP = Op("EmptyTensorMap")
for key, value in [(1, normal(2)), (2, normal(3)), (1, normal(1))]:
    MAP = Op("TensorMapInsert", [MAP, i32(key), value])
ERASED = Op("TensorMapErase", [MAP, i32(2)], {"value_dtype": float32})


def stack_cases(suffix, *limit):
    stack = Op(f"Stack{suffix}", limit, {"elem_type": float32})
    first = Op(f"StackPush{suffix}", [stack, normal(2)])
    second = Op(f"StackPush{suffix}", [stack, normal(3)], after=[first])
    closed = Op(f"StackClose{suffix}", [stack], after=[first])
    pop = f"StackPop{suffix}"
    return [
        Case(pop, "last_in", [stack], {"elem_type": float32}, [second]),
        Case(pop, "empty", [stack], {"elem_type": float32}),
        Case(pop, "closed", [stack], {"elem_type": float32}, [closed]),
        Case("Identity", f"after_stack_close{suffix}", [f32(1)], after=[closed]),
    ]


CASES = [
    *each_version(1),
    query("Pack", "unpacked", after("Unpack", array(3, 1), normal(3, 2))),
    query("Pack", "too_few_rows", after("Unpack", array(3, 1), normal(2, 2))),
    query("GatherV3", "summed_gradients", gradient_of(ROWS), i32([0, 1, 2])),
    query("ReadV3", "gradients_of_another_source", gradient_of(ROWS, "other"), i32(1)),
    *each_version(2),
    *each_version(3),
    query("ReadV3", "past_end", ONE_OF_TWO, i32(2)),
    query("ReadV3", "unwritten", ONE_OF_TWO, i32(1)),
    query("ReadV3", "unwritten_of_known_shape", array(2, element_shape=shape(3)), i32(1)),
    query("ReadV3", "unwritten_of_learnt_shape", UNIFORM, i32(1)),
    query("ReadV3", "wrong_dtype", ONE_OF_TWO, i32(0), dtype=int32),
    query("ReadV3", "written_twice", after("WriteV3", ONE_OF_TWO, i32(0), normal(2)), i32(0)),
    query("ReadV3", "written_past_end", after("WriteV3", ONE_OF_TWO, i32(2), normal(2)), i32(0)),
    query("ReadV3", "ragged", after("WriteV3", ONE_OF_TWO, i32(1), normal(3)), i32(1)),
    query("ReadV3", "not_identical", after("WriteV3", UNIFORM, i32(1), normal(3)), i32(1)),
    query(
        "ReadV3",
        "strings",
        after("WriteV3", array(1, dtype=string), i32(0), strings("a")),
        i32(0),
        dtype=string,
    ),
    query(
        "GatherV3",
        "scattered_twice",
        after("ScatterV3", array(2), i32([0, 0]), normal(2)),
        i32([0]),
    ),
    query("GatherV3", "nothing", array(0), i32([]), element_shape=shape(2)),
    query("GatherV3", "nothing_of_unknown_shape", array(0), i32([])),
    query("ConcatV3", "nothing", array(0), element_shape_except0=shape(2)),
    query("ConcatV3", "too_few_lengths", after("SplitV3", array(2), normal(3), i64([3]))),
    *stack_cases(""),
    *stack_cases("V2", i32(-1)),
    Case("StackPushV2", "full", [Op("StackV2", [i32(0)], {"elem_type": float32}), f32(1)]),
    Case("OptionalHasValue", "full", [OPTIONAL]),
    Case("OptionalHasValue", "empty", [Op("OptionalNone")]),
    Case("OptionalGetValue", "full", [OPTIONAL], CONTENTS),
    Case("OptionalGetValue", "empty", [Op("OptionalNone")], CONTENTS),
    Case(
        "OptionalGetValue",
        "sum",
        [Op("AddN", [OPTIONAL, Op("ZerosLike", [OPTIONAL]), OPTIONAL])],
        CONTENTS,
    ),
    Case("TensorMapSize", "two", [MAP]),
    Case("TensorMapHasKey", "erased", [ERASED, i32(2)]),
    Case("TensorMapLookup", "replaced", [MAP, i32(1)], {"value_dtype": float32}),
    Case("TensorMapLookup", "sum", [Op("AddN", [MAP, ERASED]), i32(1)], {"value_dtype": float32}),
    Case("TensorMapLookup", "missing", [MAP, i32(3)], {"value_dtype": float32}),
    Case("TensorMapStackKeys", "one", [ERASED], {"key_dtype": int32}),
]
