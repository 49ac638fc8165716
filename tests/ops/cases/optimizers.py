import numpy as np

from tests.ops.dsl import Case, Op, f32, i32, i64, normal, ref_variable, shape, uniform, variable
from tf2jax.dtypes import float32
from tf2jax.graph.op_registry import op_def

DENSE = ["Apply", "ResourceApply"]
ALL = [*DENSE, "SparseApply", "ResourceSparseApply"]
FORMS = {
    **dict.fromkeys(["GradientDescent", "Adam", "AdaMax", "AddSign", "PowerSign"], DENSE),
    **dict.fromkeys(["Momentum", "Adagrad", "AdagradV2", "AdagradDA", "Adadelta", "Ftrl"], ALL),
    **dict.fromkeys(["FtrlV2", "RMSProp", "CenteredRMSProp", "ProximalAdagrad"], ALL),
    "ProximalGradientDescent": ALL,
    "KerasMomentum": ["ResourceApply", "ResourceSparseApply"],
    "AdamWithAmsgrad": ["ResourceApply"],
}
SIGNED = {"var", "m", "mom", "linear", "gradient_accumulator"}
BLANK = Op("VarHandleOp", attrs={"dtype": float32, "shape": shape(4, 3), "shared_name": "blank"})


def step(op, name, attrs=None, dtype=np.float32, **given):
    """A case with a distinct, valid value for each input that is not given."""
    inputs = []
    for seed, arg in enumerate(op_def(op).inputs):
        if arg.is_ref or arg.dtypes({"T": float32, "Tindices": float32})[0].name == "resource":
            low, high = (-1, 1) if arg.name in SIGNED else (0, 0.5) if arg.name == "mg" else (1, 2)
            value = uniform(4, 3, low=low, high=high, dtype=dtype, seed=seed)
            value = (ref_variable if arg.is_ref else variable)(value)
        elif arg.name in ("grad", "delta"):
            value = normal(4, 3, dtype=dtype)
        else:
            special = {"indices": i32([2, 0, 2, 2]), "global_step": i64(3)}
            scalar = -0.4 if arg.name == "lr_power" else 0.05 + 0.07 * seed
            value = special.get(arg.name, np.asarray(scalar, dtype))
        inputs.append(given.get(arg.name, value))
    return Case(op, name, inputs, attrs or {})


CASES = [
    *(step(form + name, "plain") for name, forms in FORMS.items() for form in forms),
    *(
        step(op, "nesterov", {"use_nesterov": True})
        for op in ("ApplyAdam", "SparseApplyMomentum", "ResourceApplyKerasMomentum")
    ),
    step("ApplyAdagrad", "frozen_slots", {"update_slots": False}),
    step("ApplyFtrl", "scaled_linear", {"multiply_linear_by_lr": True}),
    step("SparseApplyFtrlV2", "scaled_linear", {"multiply_linear_by_lr": True}),
    step("ApplyFtrl", "square_root", lr_power=f32(-0.5)),
    *(
        step(f"{form}FtrlV2", f"wrong_sign_of_{name}", **{name: f32(value)})
        for form in ("Apply", "SparseApply")
        for name, value in [("lr", -1), ("l1", -1), ("l2_shrinkage", -1), ("lr_power", 0.5)]
    ),
    step("SparseApplyProximalAdagrad", "negative_l2", l2=f32(-1)),
    step("ApplyProximalAdagrad", "no_l1", l1=f32(0)),
    step("ApplyProximalAdagrad", "zero_rate", lr=f32(0)),
    step("ApplyAdagradDA", "no_l1", l1=f32(0)),
    step("ResourceApplyAdam", "half", dtype=np.float16),
    step("ResourceApplyAdam", "double", dtype=np.float64),
    step("ResourceApplyRMSProp", "complex", dtype=np.complex64),
    step("ApplyGradientDescent", "scalar", var=ref_variable(f32(1)), delta=f32(2)),
    step("ApplyGradientDescent", "vector_rate", alpha=f32([1, 2, 3])),
    step("ResourceApplyGradientDescent", "unassigned", var=BLANK),
    step("ApplyMomentum", "wrong_gradient", grad=normal(3)),
    step("ApplyMomentum", "wrong_slot", accum=ref_variable(normal(3))),
    step("SparseApplyAdagrad", "out_of_range", indices=i32([0, 1, 2, 4])),
    step("SparseApplyAdagrad", "nothing", indices=i32([]), grad=normal(0, 3)),
    step("SparseApplyAdagrad", "too_few_indices", indices=i32([0])),
]
