import threading

import numpy as np
import pytest

import tf2jax
from tests.api.differentiating import check, f32, register
from tf2jax import GradientTape, float32, int32, resource
from tf2jax.compiler.gradients import evaluation


@pytest.fixture(scope="module")
def context():
    return tf2jax.Context()


@pytest.fixture(params=["eager", "traced"])
def run(request, context):
    """Calls `model(context, *tensors)` in each kind of context."""

    def call(model, *values):
        model = tf2jax.function(model) if request.param == "traced" else model
        return model(context, *map(context.constant, values))

    return call


def gradient_of(model, **options):
    def differentiated(context, *xs):
        with GradientTape(context, **options) as tape:
            tape.watch(xs)
            y = model(context, *xs)
        return tape.gradient(y, list(xs))

    return differentiated


def derivative(model):
    return lambda context, x: gradient_of(model)(context, x)[0]


def read(context, variable):
    return context.ops.ReadVariableOp(variable, dtype=float32)


def test_ops_are_recorded_with_their_attrs(run):
    a, b = f32([[1, 2], [3, 4]]), f32([[1, 0], [2, 5]])
    model = gradient_of(lambda c, a, b: c.ops.MatMul(a, b, transpose_a=True))
    check(run(model, a, b), [b @ np.ones((2, 2)), a @ np.ones((2, 2))])


def test_only_watched_trainable_inputs_count(run):
    def model(context, x, unwatched, count):
        with GradientTape(context) as tape:
            tape.watch([x, count])
            assert tape.should_record([unwatched, x])
            assert not tape.should_record([unwatched, count])
            y = context.ops.AddN([x, unwatched, context.ops.Cast(count, DstT=float32)])
        return tape.gradient(y, [x, unwatched, count])

    check(run(model, 1.0, 2.0, 3), [1, None, None])


def test_paths_and_targets_are_summed_and_an_unconnected_source_is_null(run):
    model = gradient_of(lambda c, x, z: [c.ops.AddV2(c.ops.Mul(x, x), x), x])
    check(run(model, f32(2, 3), 1.0), [[6, 8], None])


def test_output_gradients_and_intermediate_sources(run):
    def model(context, x):
        with GradientTape(context) as tape:
            tape.watch(x)
            square = context.ops.Square(x)
            y = context.ops.Mul(square, 3)
        found = tape.gradient(y, {"x": x, "square": square}, [1, 10])
        return found["x"], found["square"]

    check(run(model, f32(1, 2)), [[6, 120], [3, 30]])


def test_unused_outputs_pass_null(run):
    model = gradient_of(lambda c, a, b: c.ops.IdentityN([a, b])[1])
    check(run(model, 1.0, 2.0), [None, 1])


@pytest.mark.parametrize("op", ["Floor", "StopGradient", "ZerosLike", "Round"])
def test_an_op_that_is_not_differentiable_gives_null(run, op):
    assert not tf2jax.is_differentiable(op)
    check(run(gradient_of(lambda c, x: c.execute(op, [x])), 1.5), [None])


def test_an_op_without_a_gradient_is_not_found_only_if_it_is_on_the_way(run):
    with pytest.raises(tf2jax.NotFoundError, match="TruncateMod"):
        run(gradient_of(lambda c, x: c.ops.TruncateMod(x, 2)), 3.0)
    check(run(gradient_of(lambda c, x: [c.ops.TruncateMod(x, 2), c.ops.Neg(x)][1]), 3.0), [-1])


def test_a_bad_output_gradient_is_refused(context):
    x = context.constant([1.0, 2.0])
    with GradientTape(context, persistent=True) as tape:
        tape.watch(x)
        y = context.ops.Exp(x)
    for seed in f32(1, 2, 3), context.constant([1, 2]):
        with pytest.raises(tf2jax.InvalidArgumentError, match="its gradient is"):
            tape.gradient(y, x, seed)
    with pytest.raises(tf2jax.InvalidArgumentError, match="use context"):
        tape.watch(f32(1))


def test_the_registry(run):
    registry = tf2jax.GradientRegistry(use_rules=False)
    registry.register("Exp", lambda c, op, dy: [c.ops.Mul(dy, op.inputs[0])])
    registry.register("IdentityN", lambda c, op, *dys: dys)
    registry.register("Neg", None)
    registry.register_not_differentiable("Sin")
    with pytest.raises(tf2jax.AlreadyExistsError):
        registry.register("Exp", None)

    def through(op):
        return run(
            gradient_of(
                lambda c, x: c.execute(op, [x, x][: 1 + (op == "IdentityN")])[-1], registry=registry
            ),
            3.0,
        )

    check([through("Exp"), through("IdentityN"), through("Sin")], [[3], [1], [None]])
    with pytest.raises(tf2jax.InvalidArgumentError, match="Neg"):
        through("Neg")
    with pytest.raises(tf2jax.NotFoundError, match="Cos"):
        through("Cos")


def test_an_operation_recorded_by_hand_and_a_deleted_trace(run):
    def model(context, x):
        with GradientTape(context) as tape:
            tape.watch(x)
            with tape.stop_recording():
                y = context.ops.Exp(x)
            tape.record_operation("Mine", [x], [y], lambda c, op, dy: [c.ops.Mul(dy, 7)])
            tape.delete_trace(x)
            z = context.ops.AddV2(y, x)
        return tape.gradient(z, x)

    check(run(model, 1.0), 7)


@tf2jax.custom_gradient
def steep_exp(context, x):
    y = context.ops.Exp(x)
    return y, lambda context, dy: y * dy * 2


@pytest.mark.parametrize("model", [steep_exp, tf2jax.function(steep_exp)], ids=["bare", "function"])
def test_a_custom_gradient_is_honoured_and_can_be_differentiated(run, model):
    check(run(model, 1.0), np.e)
    check(run(derivative(model), 1.0), 2 * np.e)
    check(run(derivative(derivative(model)), 1.0), 2 * np.e)


def test_only_a_persistent_tape_is_reusable(context):
    x = context.constant(3.0)
    with GradientTape(context, persistent=True) as kept, GradientTape(context) as spent:
        kept.watch(x)
        spent.watch(x)
        y = context.ops.Square(x)
    check([kept.gradient(y, x) for _ in range(3)] + [spent.gradient(y, x)], [6] * 4)
    with pytest.raises(tf2jax.FailedPreconditionError, match="persistent"):
        spent.gradient(y, x)
    assert "execute" not in vars(context)


def test_a_tape_records_only_its_own_thread(context):
    x, results = context.constant(3.0), []
    with GradientTape(context) as tape:
        tape.watch(x)
        thread = threading.Thread(target=lambda: results.append(context.ops.Neg(x)))
        thread.start()
        thread.join()
    assert tape.gradient(results, x) is None


def test_higher_orders(run):
    third = derivative(derivative(derivative(lambda c, x: c.ops.Sin(x))))
    for _ in range(2):
        check(run(third, 0.5), -np.cos(0.5))


def test_complex_gradients_are_conjugated(run):
    check(run(derivative(lambda c, x: c.ops.Square(x)), np.complex64(1 + 2j)), 2 - 4j)


def test_a_function_call_keeps_null_and_missing_gradients(run, context):
    def body(ops, x, floored, unused):
        return [ops.Mul(ops.Mul(x, x), ops.FloorDiv(floored, 1)), ops.TruncateMod(x, 2)]

    register(context, "partly", [float32] * 3, body)
    first = gradient_of(lambda c, *xs: c.ops.partly(*xs)[0])
    check(run(first, 3.0, 2.5, 1.0), [12, None, None])
    with pytest.raises(tf2jax.NotFoundError, match="TruncateMod"):
        run(gradient_of(lambda c, *xs: c.ops.partly(*xs)[1]), 3.0, 2.5, 1.0)


def test_variables_are_seen_as_the_forward_pass_saw_them(run, context):
    variable = context.variable(f32(3))

    def model(context):
        with GradientTape(context) as outer:
            with GradientTape(context) as tape:
                first = context.ops.Square(read(context, variable))
                context.ops.AssignVariableOp(variable, 5.0)
                y = context.ops.AddV2(first, read(context, context.ops.Identity(variable)))
            context.ops.AssignVariableOp(variable, 100.0)
            slope = tape.gradient(y, variable)
        return slope, outer.gradient(slope, variable)

    check(run(model), [7, 2])


def test_a_backward_pass_repeats_no_side_effect(run, context, capsys):
    def body(ops, x, v):
        ops.PrintV2("forward", output_stream="stdout")
        ops.AssignAddVariableOp(v, x)
        return ops.Mul(ops.Square(x), ops.ReadVariableOp(v, dtype=float32))

    register(context, "counting", [float32, resource], body)
    variable = context.variable(f32(1))

    def model(context, x):
        with GradientTape(context) as outer:
            outer.watch(x)
            with GradientTape(context) as tape:
                tape.watch(x)
                y = context.ops.counting(x, variable)
            context.ops.AssignAddVariableOp(variable, 100.0)
            gradients = tape.gradient(y, [x, variable])
        return gradients, outer.gradient(gradients[0], [x, variable])

    check(run(model, 3.0), [[24, 9], [8, 6]])
    check(read(context, variable), 104)
    assert capsys.readouterr().out == "forward\n"


def test_a_variable_passed_twice_counts_once(run, context):
    def body(ops, a, b):
        return ops.Mul(*(ops.ReadVariableOp(v, dtype=float32) for v in (a, b)))

    register(context, "product", [resource, resource], body)
    v = context.variable(f32(3))
    check(run(lambda c: derivative(lambda c, v: c.ops.product(v, v))(c, v)), 6)


def test_a_backward_pass_sees_the_same_random_numbers(run, context):
    register(
        context,
        "noisy",
        [float32],
        lambda ops, x: ops.Mul(x, ops.RandomUniform([4], dtype=float32)),
    )

    def model(context, x):
        with GradientTape(context) as tape:
            tape.watch(x)
            ys = [context.ops.noisy(x), context.ops.noisy(x)]
        return ys, tape.gradient(ys, x, [None, f32(2, 2, 2, 2)])

    for _ in range(3):
        (first, second), gradient = run(model, f32(1, 1, 1, 1))
        assert not np.allclose(first, second)
        check(gradient, first.numpy() + 2 * second.numpy())


def test_a_conditional(run, context):
    register(context, "square", [float32], lambda ops, x: ops.Square(x))
    register(context, "negate", [float32], lambda ops, x: ops.Neg(x))
    branches = {"then_branch": "square", "else_branch": "negate", "Tout": [float32]}
    slope = derivative(lambda c, x: c.ops.If(c.ops.Greater(x, 0), [x], **branches))
    check([run(slope, 3.0), run(slope, -3.0)], [6, -1])


@pytest.mark.parametrize(
    ("name", "goes_on"),
    [
        ("counted", lambda ops, i, y, x: ops.Less(i, 3)),
        ("open_ended", lambda ops, i, y, x: ops.Less(y, 10)),
    ],
)
def test_loops_to_second_order(run, context, name, goes_on):
    dtypes = [int32, float32, float32]
    register(context, name, dtypes, goes_on)
    register(context, "multiply", dtypes, lambda ops, i, y, x: [ops.AddV2(i, 1), ops.Mul(y, x), x])

    @tf2jax.function
    def fourth_power(context, x):
        return context.ops.While([0, x, x], cond=name, body="multiply")[1]

    check(run(derivative(fourth_power), 2.0), 32)
    check(run(derivative(derivative(fourth_power)), 2.0), 48)


def test_host_ops(run):
    def positives(context, x):
        ops = context.ops
        kept = ops.GatherNd(x, ops.Where(ops.Greater(x, 0)))
        return ops.SegmentSum(ops.Square(kept), [0, 0])

    check(run(derivative(positives), f32(1, -2, 3)), [2, 0, 6])
    check(run(derivative(tf2jax.function(positives)), f32(1, -2, 3)), [2, 0, 6])


def test_tensor_lists(run):
    def model(context, x):
        ops = context.ops
        items = ops.TensorListFromTensor(x, -1)
        first = ops.TensorListGetItem(items, 0, -1, element_dtype=float32)
        items = ops.TensorListPushBack(items, ops.Square(first))
        return ops.TensorListStack(items, -1, element_dtype=float32)

    check(run(derivative(model), f32(3, 5)), [7, 1])


def test_a_user_op_is_differentiable(run):
    if "TapeCube" not in tf2jax.supported_ops():
        tf2jax.define_op("TapeCube", inputs=["x: float"], outputs=["y: float"])
        tf2jax.rule("TapeCube")(lambda x: x**3)
    assert tf2jax.is_differentiable("TapeCube")
    check(run(derivative(lambda c, x: c.ops.TapeCube(x)), 2.0), 12)


def test_an_asynchronous_context():
    context = tf2jax.Context(is_async=True)
    variable = context.variable(f32(3))
    check(derivative(lambda c, v: c.ops.Square(read(c, v)))(context, variable), 6)


def test_a_recurring_backward_pass_is_one_cached_call(context, compiles):
    slope = derivative(lambda c, x: c.ops.Tanh(c.ops.Mul(c.ops.Exp(x), x)))
    values = np.linspace(-1, 1, 5, dtype=np.float32)
    counts = []
    for x in values:
        product = np.exp(x) * x
        check(slope(context, context.constant(x)), np.exp(x) * (1 + x) / np.cosh(product) ** 2)
        counts.append(len(compiles))
    assert counts[-1] == counts[1] == counts[0] + 1


def test_a_fed_trip_count_and_host_ops_off_the_path_still_compile(context, monkeypatch):
    monkeypatch.setattr(evaluation, "_unrolled", None)  # Driving from Python would now fail.
    dtypes = [int32, float32, int32]
    register(context, "below", dtypes, lambda ops, i, y, limit: i < limit)
    register(context, "double", dtypes, lambda ops, i, y, limit: [i + 1, y * 2, limit])

    @tf2jax.function
    def model(context, x, text):
        limit = context.ops.StringToNumber(text, out_type=int32)
        return context.ops.While([0, x, limit], cond="below", body="double")[1]

    for text, want in (b"3", 8), (b"5", 32):
        slope = derivative(lambda c, x, text=text: model(c, x, c.constant(text)))
        check(slope(context, context.constant(1.0)), want)


def test_a_backward_pass_refuses_to_change_a_table_again(context):
    kinds = {"key_dtype": int32, "value_dtype": float32}
    table = context.ops.MutableHashTableV2(**kinds)

    @tf2jax.function
    def model(context, x):
        factor = context.ops.LookupTableFindV2(table, 0, 1.0)
        context.ops.LookupTableInsertV2(table, 0, factor + 1)
        return x * factor

    with pytest.raises(tf2jax.UnimplementedError, match="side effect"):
        derivative(model)(context, context.constant(1.0))
