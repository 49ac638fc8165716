from tests.ops.dsl import Case, Function, Op, const, f32, i32, i64, normal, shape, strings
from tf2jax.dtypes import float32, int32, int64, string, variant

FLOAT = {"element_dtype": float32}
ANY = const(i32(-1))


def dims(*sizes):
    return const(i32(sizes))


def reserved(size, element_shape=ANY, dtype=float32):
    return Op("TensorListReserve", [element_shape, const(i32(size))], {"element_dtype": dtype})


def empty(element_shape=ANY, limit=-1, dtype=float32):
    return Op("EmptyTensorList", [element_shape, const(i32(limit))], {"element_dtype": dtype})


def rows_of(tensor, element_shape=ANY):
    return Op("TensorListFromTensor", [tensor, element_shape])


def pushed(*items, onto=None):
    onto = onto or empty()
    for item in items:
        onto = Op("TensorListPushBack", [onto, item])
    return onto


def put(values, index, item, **attrs):
    return Op("TensorListSetItem", [values, index, item], attrs)


def stacked(name, values, element_shape=ANY, **attrs):
    return Case("TensorListStack", name, [values, element_shape], FLOAT | attrs)


def loop(steps, body, *lists):
    """Runs `body(index, *lists)`, which returns the lists; output 0 is the counter."""
    dtypes = [int32, *[variant] * len(lists)]
    attrs = {
        "cond": Function(dtypes, lambda i, *_: [Op("Less", [i, const(i32(steps))])]),
        "body": Function(dtypes, lambda i, *xs: [Op("AddV2", [i, const(i32(1))]), *body(i, *xs)]),
    }
    return Op("StatelessWhile", [const(i32(0)), *lists], attrs)


def item(values, index):
    return Op("TensorListGetItem", [values, index, ANY], FLOAT)


def squares(i, source, target):
    return [source, put(target, i, Op("Square", [item(source, i)]))]


def prefixes(i, target):
    counted = Op("Range", [const(i32(0)), i, const(i32(1))])
    return [put(target, i, Op("Cast", [counted], {"DstT": float32}))]


RAGGED = pushed(normal(1, 2), normal(3, 2))
ROWS = rows_of(normal(3, 2))
BATCH = Op(
    "TensorListStack",
    [pushed(pushed(f32(1)), pushed(), onto=empty(dtype=variant)), ANY],
    {"element_dtype": variant},
)
PUSHED_BATCH = Op("TensorListPushBackBatch", [BATCH, normal(2)])
PARTLY_SET = put(reserved(3), i32(1), normal(2))
JOINED = Op("TensorListConcatLists", [ROWS, pushed(normal(2))], FLOAT)

WRAPPED_LIST = Op(
    "OptionalGetValue",
    [Op("OptionalFromValue", [Op("TensorListFromTensor", [normal(2, 3), dims(3)])])],
    {"output_types": [variant], "output_shapes": [shape()]},
)

CASES = [
    Case("TensorListStack", "from_an_optional", [WRAPPED_LIST, dims(3)], FLOAT, gradient=False),
    stacked("round_trip", ROWS),
    stacked("wrong_count", ROWS, num_elements=2),
    stacked("wrong_dtype", rows_of(i32([1]))),
    stacked("wrong_hint", ROWS, i32([3])),
    stacked("unset_are_zero", put(reserved(3), i32(1), normal(2))),
    stacked("all_unset", reserved(2, dims(-1, 3)), dims(2, -1)),
    stacked("all_unset_of_unknown_shape", reserved(2)),
    stacked("empty", empty(dims(2))),
    stacked("ragged", RAGGED),
    stacked("overwritten", put(ROWS, i32(2), normal(2))),
    stacked("overwritten_at_constant", put(ROWS, const(i32(0)), normal(2))),
    stacked("set_past_end", put(ROWS, i32(3), normal(2))),
    stacked("set_grows", put(ROWS, i32(4), normal(2), resize_if_index_out_of_bounds=True)),
    stacked("set_wrong_shape", put(reserved(1, dims(3)), i32(0), normal(2))),
    stacked("push_past_limit", pushed(f32(1), f32(2), onto=empty(limit=1))),
    stacked("grown", Op("TensorListResize", [ROWS, i32(4)])),
    stacked("shrunk", Op("TensorListResize", [ROWS, i32(1)])),
    stacked("scattered", Op("TensorListScatter", [normal(2, 2), i32([3, 0]), ANY])),
    stacked("scattered_v2", Op("TensorListScatterV2", [normal(2, 2), i32([2, 0]), ANY, i32(4)])),
    stacked("scattered_past_end", Op("TensorListScatterV2", [normal(1), i32([2]), ANY, i32(2)])),
    stacked("scattered_negative", Op("TensorListScatter", [normal(1), i32([-1]), ANY])),
    stacked(
        "scattered_into", Op("TensorListScatterIntoExistingList", [ROWS, normal(2, 2), i32([3, 1])])
    ),
    stacked("split_evenly", Op("TensorListSplit", [normal(4, 3), dims(-1, 3), i64([2, 2])])),
    stacked("split_badly", Op("TensorListSplit", [normal(4), ANY, i64([2, 1])])),
    stacked("partly_set_grown", Op("TensorListResize", [PARTLY_SET, i32(5)])),
    stacked("partly_set_pushed", pushed(normal(2, seed=1), onto=PARTLY_SET)),
    stacked("partly_set_reshaped", put(PARTLY_SET, const(i32(1)), normal(3))),
    stacked(
        "partly_set_scattered",
        Op("TensorListScatterIntoExistingList", [PARTLY_SET, normal(1, 2), const(i32([2]))]),
    ),
    stacked("zeros", Op("ZerosLike", [ROWS])),
    stacked("sum", Op("AddN", [ROWS, put(reserved(3), i32(1), normal(2)), reserved(3)])),
    stacked("sum_of_different_lengths", Op("AddN", [ROWS, reserved(2)])),
    stacked("joined", JOINED),
    stacked("popped", Op("TensorListPopBack", [ROWS, ANY], FLOAT)),
    stacked(
        "pushed_in_batch",
        Op("TensorListGetItem", [rows_of(PUSHED_BATCH), i32(0), ANY], {"element_dtype": variant}),
    ),
    stacked("filled_by_loop", loop(3, squares, ROWS, reserved(3))[2]),
    stacked("loop_past_end", loop(4, squares, ROWS, reserved(4))[2]),
    stacked("loop_of_no_steps", loop(0, squares, rows_of(normal(0, 2)), reserved(0))[2], dims(2)),
    stacked(
        "pushed_by_loop", loop(3, lambda i, x, y: [x, pushed(item(x, i), onto=y)], ROWS, empty())[2]
    ),
    Case("TensorListConcat", "growing_items_from_loop", [loop(4, prefixes, reserved(4))[1]], FLOAT),
    Case(
        "TensorListStack",
        "strings",
        [put(reserved(2, dtype=string), i32(1), strings("a")), ANY],
        {"element_dtype": string},
    ),
    Case("TensorListGetItem", "row", [ROWS, i32(1), ANY], FLOAT),
    Case("TensorListGetItem", "ragged", [RAGGED, i32(1), ANY], FLOAT),
    Case("TensorListGetItem", "unset", [reserved(2), i32(1), i32([2])], FLOAT),
    Case("TensorListGetItem", "unset_of_unknown_shape", [reserved(2), i32(1), ANY], FLOAT),
    Case("TensorListGetItem", "unset_of_other_shape", [PARTLY_SET, i32(0), dims(4)], FLOAT),
    Case("TensorListGather", "unset_of_other_shape", [PARTLY_SET, i32([0]), dims(4)], FLOAT),
    Case("TensorListGetItem", "past_end", [ROWS, i32(3), ANY], FLOAT),
    Case("TensorListGather", "reordered", [ROWS, i32([2, 0]), ANY], FLOAT),
    # For a repeated index, TensorFlow's gradient keeps the last term where it should add them.
    Case("TensorListGather", "repeats", [ROWS, i32([2, 0, 2]), ANY], FLOAT, gradient=False),
    Case("TensorListGather", "from_ragged", [RAGGED, i32([1]), ANY], FLOAT),
    Case("TensorListGather", "nothing", [ROWS, i32([]), dims(2)], FLOAT),
    Case("TensorListGather", "past_end", [ROWS, i32([3]), ANY], FLOAT),
    Case("TensorListPopBack", "last", [RAGGED, ANY], FLOAT),
    Case("TensorListPopBack", "empty", [empty(), ANY], FLOAT),
    Case("TensorListLength", "three", [ROWS]),
    Case("TensorListElementShape", "unknown", [ROWS], {"shape_type": int32}),
    Case("TensorListElementShape", "partial", [empty(dims(-1, 2))], {"shape_type": int64}),
    Case("TensorListConcat", "ragged", [RAGGED], FLOAT),
    Case("TensorListConcat", "scalars", [rows_of(normal(2))], FLOAT),
    Case("TensorListConcat", "empty", [empty()], FLOAT | {"element_shape": shape(-1, 2)}),
    Case("TensorListConcatV2", "stacked", [rows_of(normal(2, 3, 2)), ANY, i64([])], FLOAT),
    Case(
        "TensorListConcatV2",
        "unset",
        [put(reserved(2), i32(1), normal(1, 2)), ANY, i64([3, 1])],
        FLOAT,
    ),
    Case(
        "TensorListConcatV2",
        "unset_takes_common_length",
        [put(reserved(2), i32(1), normal(3, 2)), ANY, i64([])],
        FLOAT,
    ),
    Case(
        "TensorListConcatV2",
        "split_unevenly",
        [Op("TensorListSplit", [normal(4, 3), ANY, i64([1, 0, 3])]), ANY, i64([])],
        FLOAT,
    ),
]
