import numpy as np

from tests.ops.dsl import Case, bf16, f16, i8, i64, integers, normal, u8
from tf2jax.dtypes import DType

BOTH = {"transpose_a": True, "transpose_b": True}
ADJOINTS = {"adj_x": True, "adj_y": True}


def complex_normal(*size):
    return normal(*size, dtype=np.complex64)


def einsum(name, equation, *shapes):
    return Case("Einsum", name, [normal(*shape) for shape in shapes], {"equation": equation})


def fused(*ops, arguments=1):
    inputs = [normal(3, 4), normal(4, 5), *[normal(5, seed=n) for n in range(arguments)]]
    return Case("_FusedMatMul", "_".join(ops), inputs, {"fused_ops": ops, "leakyrelu_alpha": 0.3})


CASES = [
    Case("_UnaryOpsComposition", "chain", [normal(5)], {"op_names": ["Relu", "Sqrt", "Tanh"]}),
    Case("MatMul", "transposed", [normal(4, 3), normal(5, 4)], BOTH),
    Case("MatMul", "no_conjugate", [complex_normal(3, 2), complex_normal(4, 3)], BOTH),
    Case("MatMul", "keeps_64_bits", [i64([[2**40 + 1, 1]]), i64([[2**20 + 1], [1]])]),
    Case("MatMul", "half", [f16(normal(2, 64)), f16(normal(64, 3))]),
    Case("MatMul", "empty_sum", [normal(2, 0), normal(0, 3)]),
    Case("MatMul", "mismatch", [normal(2, 3), normal(2, 3)]),
    Case("SparseMatMul", "mixed", [bf16(normal(3, 2)), normal(4, 3)], BOTH),
    Case("BatchMatMul", "adjoint", [complex_normal(2, 3, 4), complex_normal(2, 5, 3)], ADJOINTS),
    Case("BatchMatMul", "no_broadcast", [normal(1, 2, 3), normal(2, 3, 2)]),
    Case("BatchMatMulV2", "broadcast", [normal(2, 1, 3, 4), normal(5, 2, 3)], ADJOINTS),
    Case("BatchMatMulV2", "shared_matrix", [normal(2, 3, 4), normal(5, 4)], {"adj_y": True}),
    Case("BatchMatMulV2", "integers", [integers(2, 3), integers(4, 3, 2)]),
    Case("BatchMatMulV3", "widens", [u8([[200, 200]]), i8([[-100], [-99]])], {"Tout": DType.int32}),
    einsum("attention", "bqhd,bkhd->bhqk", (2, 3, 2, 4), (2, 5, 2, 4)),
    einsum("broadcast", "a...c,...c->...a", (2, 3, 1, 4), (5, 4)),
    einsum("diagonal", "i...i->...i", (3, 2, 3)),
    einsum("inflated", "a...c,bc->a...ba", (2, 3, 4), (5, 4)),
    einsum("named_axes_do_not_broadcast", "ab,bc->ac", (2, 3), (1, 3)),
    einsum("lost_ellipsis", "...a->a", (2, 3)),
    *[fused("BiasAdd", op) for op in ("Relu6", "Elu", "LeakyRelu", "Tanh", "Sigmoid")],
]
