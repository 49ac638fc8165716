"""Builds the benchmark's models. This runs in the peers' environment, which has TensorFlow."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench import weightless
from bench.cases import CACHE, Arrays


class Network(NamedTuple):
    call: Callable[..., Any]  # from the inputs, by name, to a dict of outputs
    inputs: Callable[[int], Arrays]  # for a batch size
    variables: list[Any] | None = None  # for a SavedModel; without them the graph is frozen
    recipes: weightless.Recipes | None = None


def _images(size: int, batch: int, seed: int = 0) -> Arrays:
    """Patches of colour under noise: pure noise would give every image the same features."""
    random = np.random.default_rng(seed)
    coarse = random.uniform(-1, 1, (batch, 8, 8, 3)) * random.uniform(0.3, 1, (batch, 1, 1, 1))
    cells = np.arange(size) * 8 // size
    noise = 0.2 * random.standard_normal((batch, size, size, 3))
    return {"x": (coarse[:, cells][:, :, cells] + noise).astype(np.float32)}


def _seed_weights(model: Any, sample: np.ndarray) -> weightless.Recipes:
    """Draws the weights, then gives each batch norm the statistics of its input on `sample`."""
    import keras

    recipes: weightless.Recipes = {}
    for seed, weight in enumerate(model.trainable_weights):
        shape = tuple(weight.shape)
        if len(shape) > 1:
            recipe = weightless.Recipe(seed, float(np.prod(shape[:-1]) ** -0.5))
            value = recipe.draw(shape)
            recipes[weightless.digest(value.tobytes())] = recipe
        else:
            # Positive offsets keep most units active. Without them a deep random network is
            # chaotic, and magnifies rounding errors as no trained one does.
            centre = 1.0 if weight.name == "gamma" else 0.5 if weight.name == "beta" else 0.0
            value = centre + weightless.Recipe(seed, 0.1).draw(shape)
        weight.assign(value)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
        elif isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0
    model(sample, training=True)
    return recipes


def _application(name: str, size: int = 224) -> Network:
    import keras

    model = getattr(keras.applications, name)(weights=None)
    recipes = _seed_weights(model, _images(size, 8, seed=1)["x"])
    return Network(lambda x: {"y": model(x, training=False)}, partial(_images, size), None, recipes)


def _bert() -> Network:
    import transformers
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from transformers.modeling_tf_pytorch_utils import load_pytorch_state_dict_in_tf2_model

    # `from_pretrained` cannot read these weights with safetensors 0.8.
    source = "google-bert/bert-base-uncased"
    model = transformers.TFBertModel(transformers.BertConfig.from_pretrained(source))
    model.build_in_name_scope()
    weights = load_file(hf_hub_download(source, "model.safetensors"))
    load_pytorch_state_dict_in_tf2_model(model, weights, allow_missing_keys=False)

    def call(**inputs: Any) -> dict[str, Any]:
        result = model(**inputs, training=False)
        return {"hidden": result.last_hidden_state, "pooled": result.pooler_output}

    def inputs(batch: int) -> Arrays:
        ids = np.random.default_rng(0).integers(1000, 30000, (batch, 128), np.int32)
        ids[:, 0], ids[:, 119], ids[:, 120:] = 101, 102, 0  # [CLS], [SEP] and padding
        return {"input_ids": ids, "attention_mask": (ids != 0).astype(np.int32)}

    return Network(call, inputs)


def _sequential(shape: tuple[int, ...], layers: Callable[[Any], list[Any]]) -> Network:
    import tf_keras

    tf_keras.utils.set_random_seed(0)
    model = tf_keras.Sequential([tf_keras.Input(shape), *layers(tf_keras.layers)])

    def inputs(batch: int) -> Arrays:
        return {"x": np.random.default_rng(0).standard_normal((batch, *shape), np.float32)}

    return Network(lambda x: {"y": model(x, training=False)}, inputs, list(model.variables))


def _lstm(layers: Any) -> list[Any]:
    return [layers.LSTM(256, return_sequences=True), layers.LSTM(256), layers.Dense(10)]


def _mlp(layers: Any) -> list[Any]:
    return [layers.Dense(256, "relu"), layers.Dense(128, "relu"), layers.Dense(10, "softmax")]


class Entry(NamedTuple):
    network: Callable[[], Network]
    large_batch: int


MODELS = {
    "mobilenet_v2": Entry(partial(_application, "MobileNetV2"), 16),
    "resnet50": Entry(partial(_application, "ResNet50"), 16),
    "bert_base": Entry(_bert, 8),
    "lstm": Entry(partial(_sequential, (200, 128), _lstm), 32),
    "mlp": Entry(partial(_sequential, (784,), _mlp), 256),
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
    function = tf.function(network.call, autograph=False).get_concrete_function(**specs)
    if network.variables is None:
        description = _freeze(function, folder, network.recipes or {})
    else:
        description = _save(function, folder, network)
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


def _save(function: Any, folder: Path, network: Network) -> dict[str, Any]:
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
