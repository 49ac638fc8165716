"""Times building and importing a chain of nodes, to show that the cost per node is constant."""

import argparse
import time
from collections.abc import Callable

import tf2jax


def build_chain(length: int) -> tf2jax.Graph:
    graph = tf2jax.Graph()
    x = y = graph.placeholder(tf2jax.float32, [None, 8])
    for _ in range(length - 1):
        [y] = graph.new_operation("AddV2").add_input(y).add_input(x).finish().outputs
    return graph


def microseconds_per_node(length: int) -> dict[str, float]:
    costs = {}

    def timed[T](name: str, action: Callable[[], T]) -> T:
        start = time.process_time()
        result = action()
        costs[name] = (time.process_time() - start) / length * 1e6
        return result

    built = timed("build", lambda: build_chain(length))
    data = timed("export", lambda: built.to_graph_def().SerializeToString())
    timed("lenient import", lambda: tf2jax.Graph().import_graph_def(data, validate=False))
    graph = tf2jax.Graph()
    timed("import", lambda: graph.import_graph_def(data))
    timed("shapes", lambda: graph.get_tensor_shape(graph.operations[-1]))
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lengths", nargs="*", type=int, default=[10_000, 100_000])
    for length in parser.parse_args().lengths:
        costs = ", ".join(f"{name} {us:.0f}" for name, us in microseconds_per_node(length).items())
        print(f"{length:>7} nodes, CPU µs per node: {costs}")


if __name__ == "__main__":
    main()
