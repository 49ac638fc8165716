from math import inf, nan

from tests.ops.dsl import Case, f16, f32, f64, uniform

EDGES = f64([nan, -1.5, -1, 0, 0.5, 1, 2, 3, inf])
GRID = [EDGES[:, None], EDGES]
POSITIVE = [uniform(4, low=0.1, high=20), uniform(4, low=0.1, high=20, seed=1)]
BETA_EDGES = [
    f32([0, 0, 2, 2, 2, -1, 2]),
    f32([0, 2, 0, 3, 3, 1, 1]),
    f32([0.5, 0, 1, 0, 1, 0.5, 2]),
]

CASES = [
    Case("Erf", "half", [f16([-3, 0, 0.5])]),
    Case("Erfc", "tail", [f64([-3, 0, 0.5, 9])]),
    Case("Erfinv", "inside", [f32([-0.99, 0, 0.5])]),
    Case("Ndtri", "inside", [f32([1e-6, 0.5, 0.9])]),
    Case("Lgamma", "both_signs", [f32([-2.5, 0.1, 1, 30])]),
    Case("Digamma", "both_signs", [f64([-20.25, -0.5, 0.1, 30])]),
    Case("Zeta", "negative_offset", [f64([2, 3, 1.5]), f64([-30.5, -7.25, 4])]),
    Case("Polygamma", "orders", [f32([0, 1, 4]), f32([0.5, -2.5, 9])]),
    *(Case(op, "positive", POSITIVE) for op in ["Igamma", "Igammac"]),
    Case("Betainc", "inside", [*POSITIVE, f32(0.4)]),
    Case("Betainc", "no_broadcast", [f32([1, 2]), f32([1]), f32(0.5)]),
    # Gradients are undefined at poles and outside the domain.
    *(
        Case(op, "edges", [EDGES], gradient=False)
        for op in ["Digamma", "Erfinv", "Lgamma", "Ndtri"]
    ),
    *(
        Case(op, "edges", GRID, gradient=False)
        for op in ["Igamma", "IgammaGradA", "Igammac", "Zeta"]
    ),
    Case("RandomGammaGrad", "edges", GRID),
    Case("Betainc", "edges", BETA_EDGES, gradient=False),
]
