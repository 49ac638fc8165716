"""Builds a graph by hand: Newton's square root, as a function called from a loop."""

import numpy as np

import tf2jax


def newton_step() -> tf2jax.Function:
    """(guess + x / guess) / 2"""
    body = tf2jax.Graph()
    guess = body.placeholder(tf2jax.float64, name="guess")
    x = body.placeholder(tf2jax.float64, name="x")
    ratio = body.new_operation("RealDiv", "ratio").add_input(x).add_input(guess).finish()
    total = body.new_operation("AddN", "total").add_input_list([guess, ratio]).finish()
    better = body.add_operation("Mul", "better", [total, body.constant(0.5, tf2jax.float64)])
    return body.to_function("newton_step", inputs=[guess, x], outputs=better.outputs)


def is_far(graph: tf2jax.Graph, guess: tf2jax.Output, x: tf2jax.Output) -> tf2jax.Operation:
    square = graph.add_operation("Square", inputs=[guess])
    errors = graph.add_operation("SquaredDifference", inputs=[square, x])
    worst = graph.add_operation("Max", inputs=[errors, graph.constant(0)])
    return graph.add_operation("Greater", inputs=[worst, graph.constant(1e-20, tf2jax.float64)])


def improve(graph: tf2jax.Graph, guess: tf2jax.Output, x: tf2jax.Output) -> list[tf2jax.Output]:
    return [*graph.add_operation("newton_step", inputs=[guess, x]).outputs, x]


def main() -> None:
    step = newton_step()
    print(step.debug_string())

    graph = tf2jax.Graph()
    graph.copy_function(step)
    x = graph.placeholder(tf2jax.float64, shape=[None], name="x")
    root, _ = graph.while_loop(is_far, improve, [x, x], name="newton")

    # These bytes are an ordinary GraphDef, which TensorFlow runs too.
    copy = tf2jax.Graph()
    copy.import_graph_def(graph.to_graph_def().SerializeToString())
    values = np.array([2.0, 9.0, 1000.0])
    with tf2jax.Session(copy) as session:
        [roots] = session.run([root.name], {"x:0": values})
    print(f"square roots of {values}: {roots}")
    np.testing.assert_allclose(roots, np.sqrt(values), rtol=1e-10)


if __name__ == "__main__":
    main()
