"""Streams of requests whose shapes keep changing. The functions here run in child processes."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench import zoo
from bench.cases import CACHE, Arrays, Case
from bench.engines import ENGINES, OURS
from bench.worker import peak_bytes

REQUESTS = 1000
IMAGES = 200
_VOCABULARY = 8000


def _bert(layers: int, width: int) -> tuple[Any, list[Any]]:
    import transformers

    config = transformers.BertConfig(_VOCABULARY, width, layers, width // 64, 4 * width)
    model = transformers.TFBertModel(config)
    model.build_in_name_scope()
    return lambda ids: model(input_ids=ids, training=False).last_hidden_state, model.variables


def _keras_encoder() -> tuple[Any, list[Any]]:
    from tf_keras import Input, Model, layers

    ids = Input([None], dtype="int32")
    x = layers.Embedding(_VOCABULARY, 128)(ids)
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 32)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(128)(layers.Dense(512, "relu")(x)))
    model = Model(ids, x)
    return lambda ids: model(ids, training=False), model.variables


def _keras_lstm() -> tuple[Any, list[Any]]:
    from tf_keras import Input, Model, layers

    ids = Input([None], dtype="int32")
    x = layers.Embedding(_VOCABULARY, 128)(ids)
    model = Model(ids, layers.Bidirectional(layers.LSTM(128, return_sequences=True))(x))
    return lambda ids: model(ids, training=False), model.variables


TRANSFORMERS = {
    "keras_2x128": _keras_encoder,
    "bert_2x128": lambda: _bert(2, 128),
    "bert_4x256": lambda: _bert(4, 256),
    "bilstm_128": _keras_lstm,
}


def transformer_folder(name: str) -> Path:
    return CACHE / "streams" / name / "case"


def build_transformers() -> None:
    """Writes each that is missing as a SavedModel with random weights that takes any length."""
    import tensorflow as tf
    import tf_keras

    for name, create in TRANSFORMERS.items():
        if (transformer_folder(name) / "case.json").exists():
            continue
        tf_keras.utils.set_random_seed(0)
        encode, variables = create()
        network = zoo.Network(
            lambda ids, encode=encode: {"y": encode(ids)}, lambda _: next(_sentences()), variables
        )
        function = tf.function(network.call, autograph=False).get_concrete_function(
            ids=tf.TensorSpec([None, None], tf.int32, "ids")
        )
        folder = transformer_folder(name)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "case.json").write_text(json.dumps(zoo.save(function, folder.parent, network)))


def _sentences() -> Iterator[Arrays]:
    random = np.random.default_rng(0)
    for length in random.integers(8, 256, REQUESTS, endpoint=True):
        yield {"ids": random.integers(0, _VOCABULARY, (1, length), np.int32)}


def answer_sentences(engine: str, folder: str, answers: str) -> None:
    """Prints the seconds that all requests took, from the first on, and saves the answers."""
    run = ENGINES[engine](Case.read(Path(folder)))
    requests = list(_sentences())
    started = time.perf_counter(), time.process_time()
    # The first and last positions depend on all the others, and would show any padding.
    ends = [run(request)["y"][0, [0, -1]] for request in requests]
    wall, cpu = time.perf_counter() - started[0], time.process_time() - started[1]
    np.save(answers, np.stack(ends))
    print(json.dumps({"wall": wall, "cpu": cpu}))


def _pictures(feeds: Arrays) -> Iterator[Arrays]:
    """The case's picture, moved, mirrored, dimmed and with noise."""
    random = np.random.default_rng(0)
    name = max(feeds, key=lambda name: feeds[name].size)
    for _ in range(IMAGES):
        image = np.roll(feeds[name], random.integers(-40, 40, 2), (0, 1))
        image = image[:, :: random.choice([-1, 1])] * random.uniform(0.6, 1)
        image = np.clip(image + random.normal(0, 6, image.shape), 0, 255)
        yield feeds | {name: image.astype(feeds[name].dtype)}


def detect_faces(engine: str, folder: str) -> None:
    """Prints the time, the compiles and the peak memory of each half of the calls."""
    compiles: list[float] = []
    if engine == OURS:
        import jax.monitoring

        def note(event: str, seconds: float, **details: Any) -> None:
            if event.endswith("backend_compile_duration"):
                compiles.append(seconds)

        jax.monitoring.register_event_duration_secs_listener(note)
    case = Case.read(Path(folder))
    run, pictures = ENGINES[engine](case), list(_pictures(case.feeds()))
    halves = []
    for half in pictures[: IMAGES // 2], pictures[IMAGES // 2 :]:
        compiles.clear()
        started = time.perf_counter()
        for feeds in half:
            run(feeds)
        wall = time.perf_counter() - started
        halves.append({"wall": wall, "compiles": len(compiles), "peak": peak_bytes()})
    print(json.dumps(halves))
