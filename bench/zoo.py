"""Builds the benchmark's models. This runs in the peers' environment, which has TensorFlow."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench import networks, weightless
from bench.cases import CACHE
from bench.networks import Network


class Entry(NamedTuple):
    network: Callable[[], Network]
    large_batch: int


MODELS = {
    "mobilenet_v2": Entry(partial(networks.application, "MobileNetV2"), 16),
    "resnet50": Entry(partial(networks.application, "ResNet50"), 16),
    "inception_v3": Entry(partial(networks.application, "InceptionV3", 299), 16),
    "convnext_tiny": Entry(partial(networks.application, "ConvNeXtTiny"), 8),
    "unet": Entry(networks.unet, 4),
    "bert_base": Entry(networks.bert, 8),
    "vit_base": Entry(networks.vit, 4),
    "gpt2_prefill": Entry(networks.gpt2_prefill, 4),
    "gpt2_decode": Entry(networks.gpt2_decode, 4),
    "lstm": Entry(partial(networks.sequential, (200, 64), partial(networks.lstm, units=128)), 32),
    "wide_lstm": Entry(
        partial(networks.sequential, (200, 128), partial(networks.lstm, units=256)), 32
    ),
    "mlp": Entry(partial(networks.sequential, (784,), networks.mlp), 256),
}


def case_folder(name: str, batch: int) -> Path:
    return CACHE / "models" / name / f"batch{batch}"


def build(name: str) -> None:
    """Writes the model, a case for each batch size, and the copy that `bench.gpu` runs."""
    import tensorflow as tf

    network, folder = MODELS[name].network(), case_folder(name, 1).parent
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    specs = {
        key: tf.TensorSpec([None, *value.shape[1:]], value.dtype, key)
        for key, value in network.inputs(1).items()
    }
    function = tf.function(network.call).get_concrete_function(**specs)
    if network.variables is None:
        description = _freeze(function, folder, network.recipes or {})
    else:
        description = save(function, folder, network)
    # The batch of one comes last, since its case.json is what marks the model as built.
    for batch in (MODELS[name].large_batch, 1):
        feeds, case = network.inputs(batch), case_folder(name, batch)
        case.mkdir()
        np.savez(case / "inputs.npz", allow_pickle=False, **feeds)
        outputs = function(**{key: tf.constant(value) for key, value in feeds.items()})
        np.savez(case / "expected.npz", **{key: value.numpy() for key, value in outputs.items()})
        (case / "case.json").write_text(json.dumps(description, indent=1))
    weightless.export(folder)


def _freeze(function: Any, folder: Path, recipes: weightless.Recipes) -> dict[str, Any]:
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
    graph_def = frozen.graph.as_graph_def()
    (folder / "model.pb").write_bytes(graph_def.SerializeToString())
    weightless.write_stripped(graph_def, recipes, folder)
    keys = sorted(function.structured_outputs)
    return {
        "kind": "graphdef",
        "model": "../model.pb",
        "inputs": {tensor.name: tensor.op.name for tensor in frozen.inputs},
        "outputs": {tensor.name: key for tensor, key in zip(frozen.outputs, keys, strict=True)},
    }


def save(function: Any, folder: Path, network: Network) -> dict[str, Any]:
    import tensorflow as tf

    module = tf.Module()
    module.weights = network.variables
    tf.saved_model.save(module, str(folder / "saved_model"), function)
    return {
        "kind": "saved_model",
        "model": "../saved_model",
        "tags": ["serve"],
        "signature": "serving_default",
        "inputs": {key: key for key in network.inputs(1)},
        "outputs": {key: key for key in function.structured_outputs},
    }
