import pytest

import tf2jax


@pytest.fixture
def loaded(g, tmp_path):
    """Loads the graph built so far as a model, and runs these initialisers."""

    def load(*initializers, **options):
        path = tmp_path / "graph.pb"
        path.write_bytes(g.graph.to_graph_def().SerializeToString())
        model = tf2jax.load(path, **options)
        if initializers:
            model.run([], targets=[operation.name for operation in initializers])
        return model

    return load
