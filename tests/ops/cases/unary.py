from math import inf, nan

from tests.ops.dsl import Case, Op, bf16, c64, f16, f32, f64, i8, i32, i64, normal

INSIDE_UNIT = f32([-0.9, -0.25, 0.1, 0.6])
POSITIVE = f32([0.01, 1.5, 7, 40])
EDGES = f32([nan, inf, -inf, 0, -1.5, 2.5])
COMPLEX = normal(4, dtype="complex64")
GRADIENT_OPS = ["InvGrad", "ReciprocalGrad", "RsqrtGrad", "SigmoidGrad", "SqrtGrad", "TanhGrad"]

CASES = [
    *(
        Case(op, "inside_unit", [INSIDE_UNIT])
        for op in ["Acos", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Expm1", "Inv", "Log1p"]
    ),
    *(
        Case(op, "positive", [POSITIVE])
        for op in ["Exp", "Log", "Neg", "Rsqrt", "Sigmoid", "Sinh", "Square", "Tanh"]
    ),
    *(
        Case(op, "many_turns", [f32([0, -1e-5, 2, -77, 31416, 1e9])])
        for op in ["Cos", "Sin", "Tan"]
    ),
    *(
        Case(op, "edges", [EDGES])
        for op in ["Ceil", "Floor", "IsFinite", "IsInf", "IsNan", "Rint", "Round", "Sign"]
    ),
    *(
        Case(op, "complex", [COMPLEX])
        for op in ["Angle", "Conj", "Imag", "Real", "Reciprocal", "Sigmoid", "Sign", "Sqrt"]
    ),
    Case("Abs", "flat_at_zero", [bf16([-2, 0, 3])]),
    Case("Abs", "lowest_integer", [i8([-128, -1, 5])]),
    Case("Acosh", "float64", [f64([1.5, 1e200])]),
    Case("Complex", "infinite_part", [f32([1, 2]), f32(inf)]),
    Case("ComplexAbs", "flat_at_zero", [c64([0, 3 - 4j])]),
    Case("Round", "integers", [i64([2**53 + 1, -3])]),
    Case("Sign", "integers", [i32([-4, 0, 9])]),
    Case("Tanh", "half_scalar", [f16(0.5)]),
    Case("Mul", "masked_root_of_zero", [Op("Sqrt", [f32([0, 4])]), f32([0, 1])]),
    *(Case(op, "real", [INSIDE_UNIT, POSITIVE]) for op in GRADIENT_OPS),
    # TensorFlow's second derivatives of complex functions misplace conjugates.
    *(
        Case(op, "complex", [COMPLEX, COMPLEX[::-1]], gradient=False)
        for op in ["ReciprocalGrad", "RsqrtGrad", "SqrtGrad"]
    ),
    # The second derivative at the pole is undefined.
    Case("SqrtGrad", "zero_by_zero", [f32([0, 0]), f32([0, 1])], gradient=False),
    Case("TanhGrad", "no_broadcast", [normal(2), normal(1)]),
]
