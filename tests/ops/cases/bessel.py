from math import inf, nan

from tests.ops.dsl import Case, f32, f64

# On both sides of each change of expansion.
POSITIVE = f64([1e-3, 0.7, 1.99, 2.01, 3.9, 4.1, 5.9, 6.1, 20, 47, 49, 300])
EVERYWHERE = f32([-30, -2.5, 0, 0.3, 5, 7])
EDGES = f32([nan, -1, 0, inf])
HALF_LINE = ["BesselK0", "BesselK0e", "BesselK1", "BesselK1e", "BesselY0", "BesselY1", "Expint"]
WHOLE_LINE = ["BesselI0", "BesselI0e", "BesselI1", "BesselI1e", "BesselJ0", "BesselJ1", "Dawsn"]

CASES = [
    *(Case(op, "positive", [POSITIVE]) for op in [*HALF_LINE, "Spence"]),
    *(Case(op, "both_signs", [EVERYWHERE]) for op in WHOLE_LINE),
    *(Case(op, "both_signs", [f64(EVERYWHERE)]) for op in ["FresnelCos", "FresnelSin"]),
    # Gradients are undefined outside the domain.
    *(
        Case(op, "edges", [EDGES], gradient=False)
        for op in ["BesselK1", "BesselY1", "Dawsn", "Expint", "FresnelCos", "Spence"]
    ),
]
