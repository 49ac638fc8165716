"""The benchmark's architectures. This runs in the peers' environment, which has TensorFlow."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bench import weightless
from bench.cases import Arrays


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


def application(name: str, size: int = 224) -> Network:
    import keras

    return _image_model(getattr(keras.applications, name)(weights=None), size)


def _image_model(model: Any, size: int) -> Network:
    recipes = _seed_weights(model, _images(size, 8, seed=1)["x"])
    return Network(lambda x: {"y": model(x, training=False)}, partial(_images, size), None, recipes)


def bert() -> Network:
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


def sequential(shape: tuple[int, ...], layers: Callable[[Any], list[Any]]) -> Network:
    import tf_keras

    tf_keras.utils.set_random_seed(0)
    model = tf_keras.Sequential([tf_keras.Input(shape), *layers(tf_keras.layers)])

    def inputs(batch: int) -> Arrays:
        return {"x": np.random.default_rng(0).standard_normal((batch, *shape), np.float32)}

    return Network(lambda x: {"y": model(x, training=False)}, inputs, list(model.variables))


def lstm(layers: Any, units: int) -> list[Any]:
    return [layers.LSTM(units, return_sequences=True), layers.LSTM(units), layers.Dense(10)]


def mlp(layers: Any) -> list[Any]:
    return [layers.Dense(256, "relu"), layers.Dense(128, "relu"), layers.Dense(10, "softmax")]


def unet() -> Network:
    import keras
    from keras import layers

    def block(x: Any, width: int) -> Any:
        for _ in range(2):
            x = layers.ReLU()(
                layers.BatchNormalization()(layers.Conv2D(width, 3, padding="same")(x))
            )
        return x

    x = image = keras.Input((256, 256, 3))
    skips = []
    for width in 32, 64, 128:
        skips.append(block(x, width))
        x = layers.MaxPooling2D()(skips[-1])
    x = block(x, 256)
    for skip in reversed(skips):
        enlarged = layers.Conv2DTranspose(skip.shape[-1], 2, strides=2)(x)
        x = block(layers.Concatenate()([enlarged, skip]), skip.shape[-1])
    return _image_model(keras.Model(image, layers.Conv2D(2, 1)(x)), 256)


def _seeded_transformer(model: str, config: str) -> Any:
    import tf_keras
    import transformers

    tf_keras.utils.set_random_seed(0)
    built = getattr(transformers, model)(getattr(transformers, config)())
    built.build_in_name_scope()
    return built


def vit() -> Network:
    model = _seeded_transformer("TFViTForImageClassification", "ViTConfig")

    def inputs(batch: int) -> Arrays:
        return {"x": _images(224, batch)["x"].transpose(0, 3, 1, 2).copy()}

    return Network(lambda x: {"y": model(x, training=False).logits}, inputs)


def _tokens(length: int, batch: int) -> Arrays:
    return {"ids": np.random.default_rng(0).integers(0, 50000, (batch, length), np.int32)}


def gpt2_prefill() -> Network:
    model = _seeded_transformer("TFGPT2Model", "GPT2Config")
    return Network(
        lambda ids: {"y": model(ids, training=False).last_hidden_state}, partial(_tokens, 256)
    )


def gpt2_decode() -> Network:
    """Sixteen greedy steps in a While loop, after a prompt of sixteen tokens."""
    import tensorflow as tf

    model = _seeded_transformer("TFGPT2LMHeadModel", "GPT2Config")

    def call(ids: Any) -> dict[str, Any]:
        mask = tf.ones_like(ids)
        return {"y": model.generate(ids, attention_mask=mask, max_new_tokens=16, pad_token_id=0)}

    return Network(call, partial(_tokens, 16), list(model.variables))
