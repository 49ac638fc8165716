import numpy as np

from tests.ops.test_cases import DIFFERENTIATED, CaseGraph, records
from tf2jax.ops.gradients import has_gradient, is_differentiable, null_inputs


def test_the_three_kinds_of_op():
    ops = ["MatMul", "Floor", "Bitcast", "NoSuchOp"]
    assert list(map(is_differentiable, ops)) == [True, False, False, False]
    assert list(map(has_gradient, ops)) == [True, True, False, False]


def test_no_gradient_recorded_from_tensorflow_is_listed_as_null():
    for case, record in (item.values for item in DIFFERENTIATED):
        graph = CaseGraph(case).graph
        for name, gradient in record["gradients"].items():
            uses = graph.output_by_name(name).consumers if np.any(records.decode(gradient)) else []
            for operation, index in uses:
                assert has_gradient(operation.op_type), case
                assert index not in null_inputs(operation.op_type, len(operation.inputs)), case
