import numpy as np

from tests.ops.dsl import (
    Case,
    Function,
    Op,
    boolean,
    const,
    f32,
    i32,
    normal,
    shape,
    strings,
    variable,
)
from tf2jax.dtypes import DType

FLOAT, INT, HANDLE = DType.float32, DType.int32, DType.resource


def unary(op):
    return Function([FLOAT], lambda x: [Op(op, [x])])


def doubled_length(x):
    return Op("ConcatV2", [x, x, const(i32(0))])


def conditional(op, name, selector, first, second, *inputs, dtypes=(FLOAT,)):
    attrs = {"then_branch": first, "else_branch": second, "Tout": dtypes}
    return Case(op, name, [selector, *(inputs or [normal(3)])], attrs)


def loop(op, name, limit, step, start, dtype=FLOAT, **options):
    dtypes = [INT, INT, dtype]
    cond = Function(dtypes, lambda i, n, x: [Op("Less", [i, n])])
    body = Function(dtypes, lambda i, n, x: [Op("AddV2", [i, const(i32(1))]), n, step(i, x)])
    return Case(op, name, [const(i32(0)), limit, start], {"cond": cond, "body": body}, **options)


def sine(i, x):
    return Op("Sin", [x])


def counted(i, handle):
    update = Op("AssignAddVariableOp", [handle, Op("Cast", [i], {"DstT": FLOAT})])
    return Op("Identity", [handle], after=[update])


def lookup(i, x):
    return Op("AddV2", [x, Op("GatherV2", [const(f32([1, 2, 3])), i, const(i32(0))])])


def merged(predicate):
    switch = Op("Switch", [normal(3), predicate])
    return [Op("Neg", [switch[0]]), Op("Sin", [switch[1]])]


def switched(index):
    switch = Op("_SwitchN", [normal(3), index], {"num_outs": 3})
    return [Op(op, [switch[at]]) for at, op in enumerate(["Neg", "Sin", "Cos"])]


BATCHING = {"num_batch_threads": 1, "max_batch_size": 8, "batch_timeout_micros": 10}
BRANCHES = {"branches": [unary("Sin"), unary("Cos"), unary("Neg")], "Tout": [FLOAT]}
LONGER = Function([FLOAT], lambda x: [doubled_length(x)])
CALL = {"f": unary("Sin"), "Tout": [FLOAT]}

CASES = [
    Case("Identity", "strings", [strings(["a", "b\0"])]),
    Case("IdentityN", "mixed", [normal(2), i32([1, 2])]),
    Case("PlaceholderWithDefault", "default", [normal(2)], {"shape": [2]}),
    Case("Neg", "after_no_op", [normal(2)], after=[Op("NoOp"), Op("ControlTrigger")]),
    Case("Neg", "host_constant", [Op("HostConst", attrs=const(f32([1, 2])).attrs)]),
    Case("PlaceholderV2", "unfed", [], {"dtype": FLOAT, "shape": [2]}),
    Case("PartitionedCall", "unary", [normal(3)], CALL),
    Case("StatefulPartitionedCall", "unary", [normal(3)], CALL),
    Case("SymbolicGradient", "unary", [normal(3), normal(3, seed=1)], CALL, gradient=False),
    conditional("If", "flag", boolean(True), unary("Sin"), unary("Cos")),
    conditional(
        "StatelessIf", "computed", Op("Less", [f32(2), f32(1)]), unary("Sin"), unary("Cos")
    ),
    conditional("If", "number", f32(0.5), unary("Sin"), unary("Cos")),
    conditional("If", "vector_of_false", boolean([False]), unary("Sin"), unary("Cos")),
    conditional("If", "empty_string", strings(""), unary("Sin"), unary("Cos")),
    conditional("If", "shapes_differ", Op("Less", [f32(1), f32(2)]), LONGER, unary("Cos")),
    Case(
        "XlaIf",
        "flag",
        [boolean(False), normal(3)],
        {"then_branch": unary("Sin"), "else_branch": unary("Cos"), "Tout": [FLOAT]},
        want=[np.cos(normal(3))],
    ),
    Case("Case", "second", [i32(1), normal(3)], BRANCHES),
    Case("StatelessCase", "negative_takes_last", [i32(-1), normal(3)], BRANCHES),
    Case("StatelessCase", "beyond_takes_last", [i32(7), normal(3)], BRANCHES),
    loop("While", "counted", const(i32(5)), sine, normal(3)),
    loop("StatelessWhile", "fed_limit", i32(4), sine, normal(3), gradient=False),
    loop("While", "never_runs", i32(0), sine, normal(3), gradient=False),
    loop("While", "grows", i32(3), lambda i, x: doubled_length(x), normal(1), gradient=False),
    loop("While", "updates_variable", i32(4), counted, variable(f32(10)), HANDLE),
    loop("While", "fails_late", i32(5), lookup, f32(0)),
    loop("While", "stops_in_time", const(i32(3)), lookup, f32(0)),
    loop("XlaWhile", "counted", i32(3), sine, normal(3), xla=True),
    Case("Merge", "false_side", merged(boolean(False))),
    Case("Merge", "computed", merged(Op("Less", [f32(1), f32(2)]))),
    *[Case("Merge", f"many_way_{at}", switched(i32(at)), gradient=False) for at in range(-1, 4)],
    Case(
        "BatchFunction",
        "captures",
        [normal(2, 3), normal(3)],
        BATCHING
        | {"f": Function([FLOAT, FLOAT], lambda x, w: [Op("Sub", [x, w])]), "Tout": [FLOAT]}
        | {"Tin": [FLOAT], "Tcaptured": [FLOAT]},
    ),
    Case("Switch", "dead_output", [normal(2), boolean(True)], outputs=[0]),
    Case("Switch", "live_output", [normal(2), boolean(True)], outputs=[1]),
    Case("DeviceIndex", "listed", attrs={"device_names": ["GPU", "CPU", "TPU"]}),
    Case("DeviceIndex", "absent", attrs={"device_names": ["GPU"]}),
    Case("FakeParam", "partial", attrs={"dtype": FLOAT, "shape": shape(2, -1)}),
    Case("CollectiveAssignGroupV2", "second_row", [i32([[0, 3], [2, 1]]), i32(1), i32(100)]),
    Case(
        "Identity",
        "locked",
        [f32(1)],
        after=[Op("ConsumeMutexLock", [Op("MutexLock", [Op("MutexV2")])])],
    ),
]
