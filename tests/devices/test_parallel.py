from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tf2jax
from tests.devices.helpers import TASK, all_reduce, compiled_on, cpu, read, values, xla_device
from tf2jax import InvalidArgumentError, ParallelDevice, UnimplementedError


@pytest.fixture
def pair(any_context):
    return ParallelDevice(any_context, ["CPU:1", "CPU:2"])


@pytest.fixture
def sync_pair(context):
    with ParallelDevice(context, ["CPU:1", "CPU:2"]) as parallel:
        yield parallel


def ones(*shape):
    return np.ones(shape, np.float32)


def test_the_replication_ops_pack_and_unpack(pair):
    ops = pair.context.ops
    x = ops.TPUReplicatedInput([3.0, 5.0], device=pair.name)
    y = ops.Mul(x, x, device=pair.name)
    parts = ops.TPUReplicatedOutput(y, num_replicas=2, device=pair.name)
    assert (y.device.name, y.dtype, y.shape) == (f"{TASK}/device:CUSTOM:0", tf2jax.float32, ())
    assert [(float(part), part.device.name) for part in parts] == [(9, cpu(1)), (25, cpu(2))]


def test_bad_packing_and_unpacking(pair):
    x, plain = pair.pack([1.0, 2.0]), pair.context.constant(1.0)
    for misuse in (
        lambda: pair.pack([1.0]),
        lambda: pair.pack([1.0, 2.0, 3.0]),
        lambda: pair.pack([x, x]),
        lambda: pair.unpack(plain),
        lambda: pair.context.ops.TPUReplicatedOutput(x, num_replicas=3, device=pair.name),
        lambda: ParallelDevice(pair.context, []),
        lambda: ParallelDevice(pair.context, ["CPU:0", "CPU:9"]),
    ):
        with pytest.raises(InvalidArgumentError):
            misuse()


def test_nothing_is_copied_on_or_off(pair):
    x, plain = pair.pack([1.0, 2.0]), pair.context.constant(1.0)
    for copy in x.numpy, lambda: x.copy_to_device("CPU:0"), lambda: plain.copy_to_device(pair.name):
        with pytest.raises(UnimplementedError):
            copy()


def test_a_plain_input_and_an_unplaced_op(pair):
    x = pair.pack([1.0, 2.0])
    with pytest.raises(InvalidArgumentError, match="pack a tensor for each"):
        pair.context.ops.Mul(x, pair.context.constant(1.0), device=pair.name)
    with pytest.raises(tf2jax.InternalError, match="is not placed there"):
        x * x
    with pair:
        assert values(pair, x * 3.0) == [3, 6]


def test_unlike_components(pair):
    assert pair.pack([ones(2, 3), ones(4, 3)]).shape == (None, 3)
    v = pair.context.variable(pair.pack([ones(1), ones(2)]), device=pair.name)
    assert values(pair, read(pair.context, v, device=pair.name)) == [[1], [1, 1]]
    mixed = pair.pack([ones(2), ones(2, 1)])
    with pytest.raises(UnimplementedError):
        _ = mixed.shape
    assert values(pair, pair.context.ops.Rank(mixed, device=pair.name)) == [1, 2]
    with pytest.raises(tf2jax.InternalError, match="one dtype"):
        pair.pack([np.float32(1), np.int32(1)])


def test_summaries_label_the_components(pair):
    assert pair.pack([1.0, 2.5]).summarize() == '{"CPU:1": 1., "CPU:2": 2.5}'
    assert '"CPU:2": [4]' in repr(pair.pack([[3], [4]]))


def test_components_of_different_tasks_have_full_names(context):
    inner = ParallelDevice(context, ["CPU:1"], "/job:other/replica:0/task:1/device:CUSTOM:0")
    outer = ParallelDevice(context, ["CPU:0", inner.name])
    summary = outer.pack([1, inner.pack([2])]).summarize()
    assert summary == f'{{"{cpu(0)}": 1, "{inner.name}": {{"CPU:1": 2}}}}'


def test_each_component_has_its_own_variable(pair):
    context = pair.context
    named = context.ops.VarHandleOp(dtype="float32", shape=[], shared_name="v", device=pair.name)
    packed = pair.pack([context.variable(0.0, device=cpu(at)) for at in (1, 2)])
    with pair:
        for v in named, packed, context.variable(0.0, device=pair.name):
            context.ops.AssignVariableOp(v, 20.0)
            context.ops.AssignAddVariableOp(v, pair.pack([3.0, -2.0]))
            assert values(pair, read(context, v)) == [23, 18]


def test_components_may_repeat(any_context):
    with ParallelDevice(any_context, ["CPU:1", "CPU:1", "CPU:2"]) as parallel:
        x = parallel.pack([1.0, 2.0, 4.0])
        f = tf2jax.function(lambda context, x: all_reduce(context.ops, x * x, 3) + x)
        assert values(parallel, f(any_context, x)) == [22, 23, 25]


def test_parallel_devices_nest(any_context):
    inner = [ParallelDevice(any_context, [cpu(at), cpu(at + 1)]) for at in (0, 2)]
    with ParallelDevice(any_context, [each.name for each in inner]) as outer:
        x = outer.pack([inner[0].pack([1.0, 2.0]), inner[1].pack([3.0, 4.0])])
        f = tf2jax.function(lambda context, x: all_reduce(context.ops, x, 4) + x)
        for y, wanted in (x * x, [[1, 4], [9, 16]]), (f(any_context, x), [[11, 12], [13, 14]]):
            assert list(map(values, inner, outer.unpack(y))) == wanted


@pytest.mark.parametrize(("merge", "wanted"), [("Add", 16), ("Mul", 63), ("Min", 7), ("Max", 9)])
def test_a_collective_as_an_op_and_in_a_function(pair, merge, wanted):
    def f(context, x):
        return all_reduce(context.ops, x, merge_op=merge)

    with pair:
        for call in f, tf2jax.function(f):
            assert values(pair, call(pair.context, pair.pack([7.0, 9.0]))) == [wanted] * 2


class TestShardedPrograms:
    def test_a_function_is_one_program_with_xlas_collective(self, context, compiles):
        @tf2jax.function
        def step(context, w, x):
            total = all_reduce(context.ops, context.ops.MatMul(x, read(context, w)), 4)
            context.ops.AssignAddVariableOp(w, total + np.arange(25, dtype="f4").reshape(5, 5))
            return total + x

        with ParallelDevice(context, [cpu(at) for at in (2, 0, 3, 1)]) as parallel:
            w = context.variable(np.eye(5, dtype=np.float32), device=parallel.name)
            x = parallel.pack([ones(5, 5) * at for at in range(4)])
            compiles.clear()
            first, second = (parallel.unpack(step(context, w, x)) for _ in range(2))
            assert compiled_on(compiles) == [[0, 1, 2, 3]]
            assert "all-reduce" in compiles[0].parts()[1].as_text()
            assert [xla_device(y.value) for y in first] == [2, 0, 3, 1]
            assert [xla_device(v.value.value) for v in parallel.unpack(w)] == [2, 0, 3, 1]
            assert [y.numpy()[0, 0] for y in first] == [6, 7, 8, 9]
            assert [y.numpy()[0, 0] for y in second] == [486, 487, 488, 489]

    def test_every_kind_of_collective_agrees_with_the_hosts(self, context, compiles):
        def f(context, x, key):
            ops, group = context.ops, (2, 1, key, [])
            return [
                ops.CollectiveGatherV2(x, *group),
                ops.CollectiveAllToAllV2(x, *group),
                ops.CollectiveReduceV2(x, *group, merge_op="Add", final_op="Div"),
                ops.CollectiveReduceScatterV2(x, *group, merge_op="Max", final_op="Id"),
            ]

        with ParallelDevice(context, ["CPU:3", "CPU:1"]) as parallel:
            inputs = parallel.pack([np.int64([-3, 2**40]), np.int64([0, 2])]), parallel.pack([5, 5])
            wanted = [values(parallel, y) for y in f(context, *inputs)]
            assert [values(parallel, y) for y in tf2jax.function(f)(context, *inputs)] == wanted
        assert wanted[0] == [[0, 2, -3, 2**40]] * 2
        assert compiled_on(compiles) == [[1, 3]]

    def test_keys_that_differ_make_separate_groups(self, context):
        @tf2jax.function
        def f(context, x, size, key):
            return context.ops.CollectiveReduceV2(
                x, size, key, 1, [], merge_op="Add", final_op="Id"
            )

        with ParallelDevice(context, [cpu(at) for at in range(4)]) as parallel:
            x, keys = parallel.pack([1.0, 2.0, 4.0, 8.0]), parallel.pack([1, 2, 1, 2])
            assert values(parallel, f(context, x, 2, keys)) == [5, 10, 5, 10]
            with pytest.raises(InvalidArgumentError, match="only 2 of its group of 4"):
                f(context, x, 4, keys)

    def test_a_large_collective_is_xlas_too(self, sync_pair, compiles):
        y = all_reduce(sync_pair.context.ops, sync_pair.pack([ones(5000), 2 * ones(5000)]))
        assert values(sync_pair, y) == [[3] * 5000] * 2 and compiled_on(compiles) == [[1, 2]]

    def test_each_component_continues_its_own_random_sequence(self, sync_pair, compiles):
        @tf2jax.function
        def draw(context, x):
            return x * context.ops.RandomUniform([3], dtype="float32", seed=7)

        alone = tf2jax.Context()
        wanted = [draw(alone, np.float32(1)).numpy().tolist() for _ in range(2)]
        compiles.clear()
        x = sync_pair.pack([1.0, 1.0])
        found = [values(sync_pair, draw(sync_pair.context, x)) for _ in range(2)]
        assert found == [[each] * 2 for each in wanted] and compiled_on(compiles) == [[1, 2]]

    def test_a_failed_check_has_its_own_error_and_frees_the_others(self, sync_pair):
        @tf2jax.function
        def f(context, index):
            return all_reduce(context.ops, context.ops.GatherV2([1.0, 2.0], index, 0))

        with pytest.raises(InvalidArgumentError, match="5 is not in"):
            f(sync_pair.context, sync_pair.pack([0, 5]))
        assert values(sync_pair, f(sync_pair.context, sync_pair.pack([0, 1]))) == [3, 3]

    def test_changing_shapes_stop_being_compiled_for_the_mesh(self, sync_pair, compiles, g):
        x = g.input()
        sync_pair.context.add_function(g.graph.to_function("f", [x], [all_reduce(g, x)]))
        for size in range(1, 20):
            y = sync_pair.context.ops.f(sync_pair.pack([ones(size)] * 2))
            assert values(sync_pair, y) == [[2] * size] * 2
        assert len(compiles) == 8


class TestConcurrentComponents:
    def test_differing_shapes_and_host_ops(self, pair):
        @tf2jax.function
        def f(context, words):
            ops = context.ops
            return all_reduce(ops, ops.Sum(ops.StringLength(words), 0))

        with pair:
            assert values(pair, f(pair.context, pair.pack([[b"abc"], [b"de", b"f"]]))) == [6, 6]

    def test_a_broadcast_from_one_branch_to_another(self, sync_pair, g):
        context, x, flag = sync_pair.context, g.input(), g.input("flag", bool)
        for name, y in (
            ("send", g.CollectiveBcastSendV2(x, 2, 1, 1)),
            ("receive", g.CollectiveBcastRecvV2(2, 1, 1, np.int32([]), T="float32")),
        ):
            body = [y.operation, *(t.operation for t in y.operation.inputs if t is not x)]
            context.add_function(g.graph.to_function(name, [x], [y], operations=body))
        flag, x = sync_pair.pack([False, True]), sync_pair.pack([1.0, 2.0])
        [y] = context.ops.If(flag, [x], then_branch="send", else_branch="receive", Tout=["float32"])
        assert values(sync_pair, y) == [2, 2]

    def test_a_loop_that_one_component_leaves_early_does_not_hang(self, sync_pair):
        context = sync_pair.context
        x = context.constant(0.0)
        test = tf2jax.function(lambda context, x: x < 9.0).get_function(context, x)
        body = tf2jax.function(lambda c, x: x + all_reduce(c.ops, x)).get_function(context, x)

        def loop(*starts):
            return context.ops.While([sync_pair.pack(starts)], cond=test.name, body=body.name)[0]

        assert values(sync_pair, loop(1.0, 2.0)) == [13, 14]
        with pytest.raises(InvalidArgumentError, match="no other component will"):
            loop(1.0, 6.0)

    def test_threads_keep_to_their_own_members(self, sync_pair):
        def total(n):
            with sync_pair:
                x = sync_pair.pack([n, 1000 * n])
                return values(sync_pair, all_reduce(sync_pair.context.ops, x))

        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(total, range(200))) == [[1001 * n] * 2 for n in range(200)]

    def test_members_must_agree(self, sync_pair):
        with pytest.raises(InvalidArgumentError, match="another member's is"):
            all_reduce(sync_pair.context.ops, sync_pair.pack([ones(2), ones(3)]))
        with pytest.raises(InvalidArgumentError, match="only 2 of its group of 3"):
            all_reduce(sync_pair.context.ops, sync_pair.pack([1.0, 2.0]), 3)


class TestGradients:
    def test_of_ops_and_variables(self, pair):
        context, x = pair.context, pair.pack([2.0, 3.0])
        v = context.variable(pair.pack([5.0, 7.0]), device=pair.name)
        for _ in range(3):
            with pair, tf2jax.GradientTape(context) as tape:
                tape.watch(x)
                y = read(context, v) * x * x * 2.0
            assert [values(pair, dx) for dx in tape.gradient(y, [x, v])] == [[40, 84], [8, 18]]

    def test_of_a_function_is_one_program_and_sees_the_forward_state(self, sync_pair, compiles):
        @tf2jax.function
        def f(context, v):
            w = read(context, v)
            return w * w * context.ops.RandomUniform([3], dtype="float32")

        context = sync_pair.context
        v = context.variable(sync_pair.pack([ones(3), 2 * ones(3)]), device=sync_pair.name)
        with tf2jax.GradientTape(context) as tape:
            y = f(context, v)
        context.ops.AssignVariableOp(v, 0 * ones(3))
        compiles.clear()
        found = values(sync_pair, tape.gradient(y, v))
        np.testing.assert_allclose(found, np.multiply(values(sync_pair, y), [[2], [1]]), rtol=1e-6)
        assert compiled_on(compiles) == [[1, 2]]

    def test_through_packing_and_unpacking(self, sync_pair):
        a, b = sync_pair.context.constant(2.0), sync_pair.context.constant(3.0)
        with tf2jax.GradientTape(sync_pair.context) as tape:
            tape.watch([a, b])
            x = sync_pair.pack([a, b])
            _, second = sync_pair.unpack(x * x)
            y = second * a
        assert [float(dx) for dx in tape.gradient(y, [a, b])] == [9, 12]

    def test_data_parallel_training_matches_one_device(self, sync_pair, compiles):
        @tf2jax.function
        def step(context, w, x, y, size):
            with tf2jax.GradientTape(context) as tape:
                error = context.ops.MatMul(x, read(context, w)) - y
                loss = context.ops.Sum(error * error, [0, 1])
            gradient = all_reduce(context.ops, tape.gradient(loss, w), size)
            context.ops.AssignSubVariableOp(w, gradient * 0.02)

        context, x = sync_pair.context, np.random.default_rng(0).normal(size=(8, 3)).astype("f4")
        y, start = x @ np.float32([[1], [2], [3]]), np.zeros((3, 1), np.float32)
        mirrored, single = context.variable(start, device=sync_pair.name), context.variable(start)
        shards = [sync_pair.pack(np.split(each, 2)) for each in (x, y)]
        for _ in range(5):
            step(context, mirrored, *shards, 2)
            step(context, single, x, y, 1)
        wanted = read(context, single).numpy()
        np.testing.assert_allclose(
            values(sync_pair, read(context, mirrored)), [wanted] * 2, rtol=1e-5
        )
        assert compiled_on(compiles).count([1, 2]) == 1
