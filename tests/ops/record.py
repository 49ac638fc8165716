"""Records TensorFlow's answers to the op cases: `python -m tests.ops.record [FAMILY...]`."""

import argparse

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

from tests.ops import records
from tests.ops.graphs import FAMILIES, CaseGraph, cotangent, is_differentiable, load_cases
from tf2jax.errors import Code


def record_case(case, built):
    graph_def = tf.compat.v1.GraphDef.FromString(built.graph.to_graph_def().SerializeToString())
    retired = [op.op_def.deprecation for op in built.graph.operations if op.op_def.deprecation]
    if retired:
        graph_def.versions.producer = min(item.version for item in retired) - 1
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = -1
    try:
        if case.xla:
            return {"outputs": list(map(records.encode, run_with_xla(graph_def, built)))}
        with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
            tf.import_graph_def(graph_def, name="")

            def run(fetches, feeds, targets):
                return list(map(as_stored, session.run([fetches, targets], feeds)[0]))

            outputs = built.run(run)
            record = {"outputs": list(map(records.encode, outputs))}
            if case.gradient and not case.verify and not built.initializers:
                record["gradients"] = record_gradients(session, built, outputs)
            return record
    except tf.errors.OpError as error:
        return refusal(case, Code(error.error_code).name, error.message)
    except ValueError as error:  # Shape inference refused the graph.
        return refusal(case, "INVALID_ARGUMENT", str(error))


def refusal(case, code, message):
    print(f"  {case} raises {code}: {' '.join(message.split())[-240:]}")
    return {"error": code}


def run_with_xla(graph_def, built):
    for function in graph_def.library.function:
        context.ensure_initialized()
        context.context().add_function_def(function)

    @tf.function(jit_compile=True)
    def compiled():
        feeds = {name: tf.constant(array) for name, array in built.feeds.items()}
        return tf.import_graph_def(graph_def, feeds, built.fetches, name="")

    return [as_stored(output.numpy()) for output in compiled()]


def as_stored(value):
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    return array.view(array.dtype[0]) if array.dtype.names else array  # A quantised dtype.


def record_gradients(session, built, outputs):
    """By feed name. Inputs to which TensorFlow gives no gradient are left out."""
    tensor = session.graph.get_tensor_by_name
    ys = {name: y for name, y in zip(built.fetches, outputs, strict=True) if is_differentiable(y)}
    xs = [name for name, x in built.feeds.items() if is_differentiable(x)]
    if not xs or not ys:
        return {}
    try:
        seeds = [tf.constant(cotangent(y)) for y in ys.values()]
        found = tf.gradients(list(map(tensor, ys)), list(map(tensor, xs)), seeds)
        dense = {
            x: tf.convert_to_tensor(g) for x, g in zip(xs, found, strict=True) if g is not None
        }
        values = session.run(dense, built.feeds)
    except (LookupError, NotImplementedError, TypeError, ValueError, tf.errors.OpError):
        return {}  # TensorFlow has no gradient for this op, or none for this dtype or shape.
    return {name: records.encode(as_stored(value)) for name, value in values.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", choices=FAMILIES)
    parser.add_argument("--again", action="store_true", help="also redo unchanged cases")
    args = parser.parse_args()
    tf.compat.v1.disable_control_flow_v2()  # The gradients of TensorArray ops need this.
    for family in args.families or FAMILIES:
        print(family)
        fresh = []
        for case in load_cases(family):
            if case.want is not None:
                continue
            built = CaseGraph(case)
            heading = {"case": str(case), "fingerprint": built.fingerprint()}
            old = records.read(family).get(str(case), {})
            is_current = not args.again and old.get("fingerprint") == heading["fingerprint"]
            fresh.append(old if is_current else heading | record_case(case, built))
        records.write(family, fresh)


if __name__ == "__main__":
    main()
