import numpy as np

from tests.ops.dsl import (
    Case,
    Function,
    Op,
    bf16,
    const,
    f32,
    i8,
    i32,
    integers,
    normal,
    shape,
    u64,
    variable,
)
from tf2jax.dtypes import float32, int32, uint32
from tf2jax_protos import xla_pb2


def xla(op, name, inputs=(), attrs=None, **options):
    return Case(op, name, inputs, attrs or {}, xla=True, **options)


def binary(op):
    return Function([float32, float32], lambda x, y: [Op(op, [x, y])])


def numbers(message, **fields):
    return {"dimension_numbers": message(**fields).SerializeToString()}


def arg_max(best, best_index, value, index):
    keeps = Op("GreaterEqual", [best, value])
    return [Op("Select", [keeps, best, value]), Op("Select", [keeps, best_index, index])]


def is_eigensystem(inputs, outputs):
    (matrix,), (values, vectors) = inputs, outputs
    symmetric = np.tril(matrix) + np.tril(matrix, -1).T
    np.testing.assert_allclose(vectors * values @ vectors.T, symmetric, atol=1e-5)
    assert (np.diff(values) >= 0).all()


def is_svd(inputs, outputs):
    (matrix,), (values, left, right) = inputs, outputs
    np.testing.assert_allclose(left[:, :2] * values @ right.T, matrix, atol=1e-5)


DEFAULT = {"precision_config": b""}
HIGHEST = {
    "precision_config": xla_pb2.PrecisionConfig(operand_precision=[2, 2]).SerializeToString()
}
DOT = numbers(
    xla_pb2.DotDimensionNumbers,
    lhs_contracting_dimensions=[0],
    rhs_contracting_dimensions=[2],
    lhs_batch_dimensions=[1],
    rhs_batch_dimensions=[0],
)
CONV = numbers(
    xla_pb2.ConvolutionDimensionNumbers,
    input_feature_dimension=2,
    input_spatial_dimensions=[1],
    kernel_input_feature_dimension=1,
    kernel_output_feature_dimension=2,
    kernel_spatial_dimensions=[0],
    output_feature_dimension=1,
    output_spatial_dimensions=[2],
)
WINDOW = [i32([2]), i32([[1, -1]]), i32([2]), i32([3])]
ROWS = {"indices_are_sorted": False}
GATHER = ROWS | numbers(
    xla_pb2.GatherDimensionNumbers,
    offset_dims=[1],
    collapsed_slice_dims=[0],
    start_index_map=[0, 1],
)
SCATTER = ROWS | numbers(
    xla_pb2.ScatterDimensionNumbers,
    update_window_dims=[1],
    inserted_window_dims=[0],
    scatter_dims_to_operand_dims=[0],
    index_vector_dim=1,
)
TILES = [f32([[0, 1], [3, 4]]), f32([[2, 0], [5, 0]])]
WHOLE = f32([[0, 1, 2], [3, 4, 5]])
SPLIT = {"N": 2, "num_splits": [1, 2], "paddings": [0, 1]}
CONCAT = {"num_concats": [1, 2], "paddings": [0, 1]}

MODULE = """
module attributes {jax.uses_shape_polymorphism = true} {
func.func public @main(%platform: tensor<i32>, %x: tensor<?xf32>) -> (tensor<?xf32>, tensor<i32>) {
  %y = stablehlo.multiply %x, %x : tensor<?xf32>
  return %y, %platform : tensor<?xf32>, tensor<i32>
}}"""


def module_attrs(platforms):
    return {
        "version": 9,
        "module": MODULE,
        "Sout": [shape(-1), shape()],
        "Tout": [float32, int32],
        "platforms": platforms,
    }


CASES = [
    xla("XlaDot", "batched", [normal(3, 2, 4), normal(2, 5, 3)], DOT | HIGHEST),
    xla(
        "XlaDotV2",
        "widening",
        [i8(np.full((3, 2, 1), 100)), i8(np.full((2, 1, 3), 99))],
        DOT | DEFAULT | {"preferred_element_type": int32},
    ),
    xla("XlaEinsum", "transposed", [normal(2, 3), normal(4, 3)], {"equation": "ab,cb->ca"}),
    xla("XlaConv", "dilated", [normal(2, 7, 4), normal(2, 2, 6), *WINDOW, i32(2)], CONV | DEFAULT),
    xla(
        "XlaConvV2",
        "widening",
        [bf16(normal(2, 7, 4)), bf16(normal(2, 4, 6)), *WINDOW, i32(1)],
        CONV | DEFAULT | {"preferred_element_type": float32, "batch_group_count": 2},
    ),
    xla(
        "XlaSelfAdjointEig",
        "lower",
        [normal(3, 3)],
        {"lower": True, "max_iter": 50, "epsilon": 1e-7},
        verify=is_eigensystem,
    ),
    xla(
        "XlaSvd", "tall", [normal(3, 2)], DEFAULT | {"max_iter": 50, "epsilon": 1e-7}, verify=is_svd
    ),
    xla("XlaSharding", "replicated", [normal(2)]),
    xla("XlaSetBound", "within", [i32(3), i32(5)]),
    Case("XlaReplicaId", "only", want=[i32(0)]),
    xla("XlaOptimizationBarrier", "pair", [normal(2), i32(1)]),
    xla(
        "XlaReducePrecision",
        "half",
        [f32([1.0007, 1e6, 1e-9])],
        {"exponent_bits": 5, "mantissa_bits": 10},
    ),
    xla("XlaBroadcastHelper", "middle", [normal(3), normal(2, 3, 4), i32([1])]),
    xla("XlaBroadcastHelper", "scalar", [normal(2, 3), f32(1), i32([])]),
    xla("XlaPad", "interior", [normal(2, 3), f32(9), i32([1, -1]), i32([0, 2]), i32([1, 0])]),
    xla("XlaDynamicSlice", "clamped", [normal(4, 5), i32([-1, 4]), i32([2, 3])]),
    xla("XlaDynamicUpdateSlice", "clamped", [normal(4, 5), normal(2, 2), i32([-1, 4])]),
    xla(
        "XlaGather",
        "coordinates_first",
        [normal(4, 5), i32([[0, 3, 9], [1, 4, -2]]), i32([1, 2])],
        GATHER,
    ),
    xla(
        "XlaScatter",
        "subtracts_and_drops",
        [normal(4, 2), i32([3, 9, 0, 3, -1]), normal(5, 2)],
        SCATTER | {"update_computation": binary("Sub")},
    ),
    xla(
        "XlaReduce",
        "product",
        [normal(2, 3, 2), f32(1)],
        {"dimensions_to_reduce": [0, 2], "reducer": binary("Mul")},
    ),
    xla(
        "XlaVariadicReduce",
        "one",
        [normal(2, 3), f32(-np.inf)],
        {"N": 1, "dimensions_to_reduce": [1], "reducer": binary("Maximum")},
    ),
    xla(
        "XlaVariadicReduceV2",
        "arg_max",
        [normal(5), i32(range(5)), f32(-np.inf), i32(0)],
        {
            "T": [float32, int32],
            "dimensions_to_reduce": [0],
            "reducer": Function([float32, int32] * 2, arg_max),
        },
    ),
    xla(
        "XlaReduceWindow",
        "dilated",
        [normal(7), f32(0), i32([2]), i32([2]), i32([2]), i32([3]), i32([[1, 2]])],
        {"computation": binary("AddV2")},
    ),
    xla(
        "XlaSelectAndScatter",
        "max_pool_gradient",
        [normal(7), i32([3]), i32([2]), i32([[1, 1]]), normal(4), f32(0)],
        {"select": binary("GreaterEqual"), "scatter": binary("AddV2")},
    ),
    xla("XlaSort", "rows", [f32([[3, np.nan, -np.inf, 0], [2, 2, -1, -np.nan]])]),
    xla("XlaKeyValueSort", "pairs", [normal(6), i32(range(6))]),
    xla(
        "XlaVariadicSort",
        "stable_descending",
        [integers(11, 2, high=4), normal(11, 2), i32(0)],
        {
            "is_stable": True,
            "comparator": Function(
                [int32, int32, float32, float32], lambda a, b, *_: [Op("Greater", [a, b])]
            ),
        },
    ),
    xla(
        "XlaRngBitGenerator",
        "threefry",
        [const(i32(2)), u64([5, 2**40]), const(i32([2, 3]))],
        {"dtype": uint32},
    ),
    xla(
        "XlaRngBitGenerator",
        "philox",
        [const(i32(1)), u64([5, 2**40, 3]), const(i32([2, 3]))],
        {"dtype": uint32},
    ),
    xla("XlaRngBitGenerator", "default", [const(i32(3)), u64([5, 2**40, 3]), const(i32([3, 5]))]),
    xla("XlaSplitND", "padded", [WHOLE], SPLIT),
    xla("XlaConcatND", "padded", TILES, CONCAT),
    Case(
        "ReadVariableXlaSplitND",
        "padded",
        [variable(WHOLE)],
        SPLIT | {"T": float32},
        want=[*TILES, WHOLE],
    ),
    Case("AssignVariableXlaConcatND", "padded", [variable(-WHOLE), *TILES], CONCAT, want=[WHOLE]),
    xla("XlaCallModule", "polymorphic", [normal(3)], module_attrs(["TPU", "CPU"])),
    xla("XlaCallModule", "wrong_rank", [normal(3, 1)], module_attrs(["TPU", "CPU"])),
    xla("XlaCallModule", "other_platforms", [normal(3)], module_attrs(["TPU", "METAL"])),
    xla("XlaDynamicSlice", "too_large", [normal(4, 5), i32([0, 0]), i32([2, 6])]),
]
