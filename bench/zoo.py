"""Builds the benchmark's models. This runs in the peers' environment, which has TensorFlow."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench import networks, training
from bench.cases import CACHE, Arrays, answer_key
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
TRAINING_STEPS = {"train_cnn": training.cnn, "train_transformer": training.transformer}
TRAINING_BATCH = 32
_TRAINING_CALLS = 3  # The later losses depend on the gradients and the optimiser.


def case_folder(name: str, batch: int) -> Path:
    return CACHE / "models" / name / f"batch{batch}"


def build(name: str) -> None:
    """Writes the model, and a case for each batch size."""
    import tensorflow as tf

    network, folder = MODELS[name].network(), case_folder(name, 1).parent
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    function = trace(network, network.inputs(1))
    if network.variables is None:
        description = freeze(function, folder)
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


def build_training_step(name: str) -> None:
    import tensorflow as tf

    network, case = TRAINING_STEPS[name](), case_folder(name, TRAINING_BATCH)
    shutil.rmtree(case.parent, ignore_errors=True)
    case.mkdir(parents=True)
    feeds = network.inputs(TRAINING_BATCH)
    function = trace(network, feeds)
    description = save(function, case.parent, network) | {"calls": _TRAINING_CALLS}
    answers = {
        answer_key(key, call): value.numpy()
        for call in range(1, _TRAINING_CALLS + 1)
        for key, value in function(**{key: tf.constant(x) for key, x in feeds.items()}).items()
    }
    np.savez(case / "inputs.npz", allow_pickle=False, **feeds)
    np.savez(case / "expected.npz", **answers)
    (case / "case.json").write_text(json.dumps(description, indent=1))


def trace(network: Network, feeds: Arrays) -> Any:
    """Its concrete function, for any batch of examples like these."""
    import tensorflow as tf

    specs = {key: tf.TensorSpec([None, *x.shape[1:]], x.dtype, key) for key, x in feeds.items()}
    return tf.function(network.call).get_concrete_function(**specs)


def freeze(function: Any, folder: Path) -> dict[str, Any]:
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
    (folder / "model.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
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
