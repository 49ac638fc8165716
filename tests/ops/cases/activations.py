from math import nan

from tests.ops.dsl import Case, f16, f32, i8, normal

KINKS = f32([-100, -1, 0, 0.5, 6, 100])
NCHW = {"data_format": "NCHW"}

CASES = [
    *(
        case
        for op in ["Elu", "LeakyRelu", "Relu", "Relu6", "Selu", "Softplus", "Softsign"]
        for case in [Case(op, "kinks", [KINKS]), Case(f"{op}Grad", "kinks", [normal(6), KINKS])]
    ),
    Case("Relu", "nan", [f16([nan, -1, 1])]),
    Case("Relu6", "integers", [i8([-1, 3, 9])]),
    Case("LeakyRelu", "steep", [KINKS], {"alpha": 2.5}),
    Case("ReluGrad", "masked_nan", [f32([nan, nan]), f32([-1, 1])]),
    Case("BiasAdd", "last_axis", [normal(2, 3), normal(3)]),
    Case("BiasAdd", "second_axis", [normal(1, 2, 2), normal(2)], NCHW),
    Case("BiasAdd", "no_broadcast", [normal(2, 3), normal(1)]),
    Case("BiasAddV1", "last_axis", [normal(2, 1, 3), normal(3)]),
    Case("BiasAddGrad", "last_axis", [normal(2, 2, 3)]),
    Case("BiasAddGrad", "second_axis", [normal(2, 3, 2, 1)], NCHW),
]
