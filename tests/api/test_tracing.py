import numpy as np
import pytest

import tf2jax
from tests.api.differentiating import check, f32


@pytest.fixture
def context():
    return tf2jax.Context()


def sums(context, a, b):
    return [context.ops.AddV2(a, b), context.ops.AddV2(b, b)]


def test_one_model_runs_eagerly_or_traced(context):
    inputs = [context.constant(2.0), context.constant(3.0)]
    check(sums(context, *inputs), [5, 6])
    tracing = tf2jax.TracingContext("sums")
    parameters = [tracing.add_parameter(tf2jax.float32) for _ in inputs]
    context.add_function(tracing.finalize(sums(tracing, *parameters)))
    check(context.execute("sums", inputs), [5, 6])


def test_parameters_keep_partial_shapes_and_names_are_made_unique():
    tracing = tf2jax.TracingContext("f")
    x = tracing.add_parameter(tf2jax.float32, [None, 3])
    [y] = tracing.execute("Neg", [x], name="step")
    [z] = tracing.execute("Neg", [y], name="step")
    assert x.shape == z.shape == (None, 3)
    assert tracing.add_parameter(tf2jax.int32).shape is None
    definition = tracing.finalize([z]).to_function_def()
    assert [node.name for node in definition.node_def] == ["step", "step_1"]
    [shape] = definition.arg_attr[0].attr["_output_shapes"].list.shape
    assert [dim.size for dim in shape.dim] == [-1, 3]


def test_null_outputs_are_left_out_and_restored(context):
    @tf2jax.function
    def model(context, x):
        return None, context.ops.Neg(x), None, {"same": x}

    assert len(model.get_function(context, f32(2)).signature.outputs) == 2
    first, negated, third, rest = model(context, f32(2))
    check([first, negated, third, rest["same"]], [None, -2, None, 2])


def test_the_two_kinds_of_context_do_not_mix(context):
    tracing = tf2jax.TracingContext("f")
    traced, eager = tracing.add_parameter(tf2jax.float32), context.constant(1.0)
    foreign = tf2jax.TracingContext("g").add_parameter(tf2jax.float32)
    for misuse in (
        lambda: context.add_parameter(tf2jax.float32),
        lambda: context.finalize([eager]),
        lambda: context.ops.Neg(traced),
        traced.numpy,
        lambda: bool(traced),
        lambda: tracing.variable(1.0),
        lambda: tracing.execute("Cast", [traced]),
        lambda: tracing.execute("AddV2", [traced]),
        lambda: tracing.ops.AddV2(traced, eager),
        lambda: tracing.ops.Neg(foreign),
    ):
        with pytest.raises(tf2jax.InvalidArgumentError):
            misuse()
    with pytest.raises(tf2jax.UnimplementedError, match="eager tensor"):
        tracing.finalize([eager])
    with pytest.raises(tf2jax.UnimplementedError, match="register"):
        tracing.add_function(tracing.finalize([traced]))


def test_a_function_is_traced_once_per_signature(context):
    traces = []

    @tf2jax.function
    def scale(context, inputs, *, by):
        traces.append((inputs["x"].shape, by))
        return context.ops.Mul(inputs["x"], by)

    check(scale(context, {"x": f32(1, 2)}, by=2), [2, 4])
    check(scale(context, {"x": context.constant([3.0, 4.0])}, by=2), [6, 8])
    check(scale(context, {"x": f32(1, 2)}, by=3), [3, 6])
    check(scale(context, {"x": f32(1)}, by=3), 3)
    assert traces == [((2,), 2), ((2,), 3), ((), 3)]
    context.remove_function(scale.get_function(context, {"x": f32(1)}, by=3).name)
    check(scale(context, {"x": f32(2)}, by=3), 6)
    check(scale(tf2jax.Context(), {"x": f32(2)}, by=3), 6)


def test_bad_arguments_are_refused(context):
    same = tf2jax.function(lambda context, x: x)
    with pytest.raises(tf2jax.InvalidArgumentError, match="must be a context"):
        same(f32(1), f32(1))
    with pytest.raises(tf2jax.InvalidArgumentError, match="hashable"):
        same(context, {1, 2})


def test_captured_variables_stay_live_and_effects_keep_their_order(context):
    total, step = context.variable(f32(1)), context.constant(10.0)

    @tf2jax.function
    def read(context):
        return context.ops.ReadVariableOp(total, dtype=tf2jax.float32)

    @tf2jax.function
    def advance(context):
        before = read(context)
        assert before.shape == ()
        context.ops.AssignAddVariableOp(total, step)
        after = read(context)
        context.ops.AssignVariableOp(total, context.ops.Mul(after, 2))
        return before, after

    check(advance(context), [1, 11])
    check(advance(context), [22, 32])
    check(read(context), 64)


def test_python_numbers_take_the_dtype_of_the_op(context):
    halve = tf2jax.function(lambda context, x: context.ops.Mul(x, 0.1))
    assert halve(context, np.float64(1)).numpy() == 0.1


def test_operators_on_captured_tensors_are_traced_too(context):
    weight, total = context.constant(3.0), context.variable(f32(1))

    @tf2jax.function
    def model(_, x):
        return -weight * x + context.ops.ReadVariableOp(total, dtype=tf2jax.float32)

    check(model(context, f32(2)), -5)
    context.ops.AssignVariableOp(total, 10.0)
    with tf2jax.GradientTape(context) as tape:
        tape.watch(weight)
        y = model(context, f32(2))
    check([y, *tape.gradient(y, [weight, total])], [4, -2, 1])
