from math import inf

from tests.ops.dsl import Case, f32, f64, i8, i32, i64, normal

BOTH = {"exclusive": True, "reverse": True}

CASES = [
    Case("Cumsum", "exclusive_negative_axis", [normal(2, 3), i32(-1)], {"exclusive": True}),
    Case("Cumsum", "wraps", [i8([100, 100, 1]), i64(0)], {"reverse": True}),
    Case("Cumsum", "empty", [normal(0, 2), i32(0)], BOTH),
    Case("Cumprod", "zeros", [f32([[2, 0, 3], [0, 5, 0]]), i32(1)]),
    Case("Cumprod", "exclusive_reverse", [normal(3, 2), i32(0)], BOTH),
    Case("CumulativeLogsumexp", "exclusive_reverse", [normal(2, 3), i32(1)], BOTH),
    # The gradient at infinity is undefined.
    Case(
        "CumulativeLogsumexp", "infinite", [f32([-inf, -inf, 1, inf, inf]), i32(0)], gradient=False
    ),
    Case("Range", "downwards", [i32(5), i32(-2), i32(-3)]),
    Case("Range", "beyond_float64", [i64(2**60), i64(2**60 + 3), i64(2)]),
    Case("Range", "rounded_length", [f32(0), f32(0.3), f32(0.1)]),
    Case("Range", "empty", [f64(1), f64(1), f64(1)]),
    Case("Range", "wrong_way", [i32(1), i32(0), i32(1)]),
    Case("Range", "no_step", [i32(0), i32(0), i32(0)]),
    Case("LinSpace", "five", [f32(1), f32(-2), i32(5)]),
    Case("LinSpace", "one", [f64(1), f64(2), i32(1)]),
    Case("LinSpace", "none", [f32(1), f32(2), i32(0)]),
]
