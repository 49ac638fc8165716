"""SavedModels of the kinds that people have, with random weights.

`python -m tests.oracle.export_models FOLDER [NAME...]` writes them. Each exporter takes a folder
and returns the inputs of a few calls of its default signature.
"""

import sys
from pathlib import Path

import numpy as np

WORDS = ["the", "film", "was", "good", "bad", "très"]
SENTENCES = np.array([b"The film was GOOD!", b"", "très bad, unheard of".encode()], object)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def lstm_with_masking(folder):
    import tf_keras as keras

    layers = keras.layers
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    x = layers.Embedding(9, 4, mask_zero=True)(tokens)
    x = layers.LSTM(5, return_sequences=True, go_backwards=True)(x)
    keras.Model(tokens, layers.LSTM(3)(x)).export(str(folder))
    batches = [[[1, 2, 3, 0], [4, 0, 5, 0], [0, 0, 0, 0]], [[8]]]
    return [{"tokens": np.int32(batch)} for batch in batches]


def stateful_rnn(folder):
    import tf_keras as keras

    x = keras.Input((3, 2), batch_size=2, name="x")
    keras.Model(x, keras.layers.GRU(4, stateful=True)(x)).export(str(folder))
    return [{"x": normal(2, 3, 2)}] * 3


def text_classifier(folder):
    import tensorflow as tf
    import tf_keras as keras

    layers = keras.layers
    vocabulary = folder.with_suffix(".txt")
    vocabulary.write_text("\n".join(WORDS), encoding="utf-8")
    text = keras.Input((), dtype="string", name="text")
    x = layers.TextVectorization(vocabulary=str(vocabulary))(text)
    x = layers.GlobalAveragePooling1D()(layers.Embedding(len(WORDS) + 2, 4)(x))
    scores = layers.Dense(2, activation="softmax")(x)
    label = layers.StringLookup(vocabulary=["no", "yes"], num_oov_indices=0, invert=True)
    outputs = {"scores": scores, "label": label(tf.argmax(scores, 1))}
    keras.Model(text, outputs).save(str(folder))
    vocabulary.unlink()  # The model must find its own copy.
    return [{"text": SENTENCES}, {"text": SENTENCES[:1]}]


def detector(folder):
    import tensorflow as tf

    module = tf.Module()
    module.filters = tf.Variable(normal(3, 3, 3, 5))

    @tf.function(input_signature=[tf.TensorSpec([None, None, 3], tf.uint8, "image")])
    def detect(image):
        pixels = tf.image.resize(tf.cast(image, tf.float32) / 255 - 0.5, [16, 16])
        cells = tf.reshape(tf.nn.conv2d(pixels[None], module.filters, 2, "SAME"), [-1, 5])
        centres, sizes, scores = tf.split(tf.sigmoid(cells), [2, 2, 1], axis=1)
        boxes = tf.concat([centres - sizes / 2, centres + sizes / 2], axis=1)
        likely = scores[:, 0] > 0.5
        boxes, scores = boxes[likely], scores[:, 0][likely]
        kept = tf.image.non_max_suppression(boxes, scores, 10, iou_threshold=0.4)
        return {"boxes": tf.gather(boxes, kept), "scores": tf.gather(scores, kept)}

    tf.saved_model.save(module, folder, detect)
    random = np.random.default_rng(0)
    return [{"image": random.integers(0, 256, (*size, 3), np.uint8)} for size in [(20, 30), (9, 9)]]


def gpt2_greedy(folder):
    import tensorflow as tf
    from transformers import GPT2Config, TFGPT2LMHeadModel

    sizes = {"vocab_size": 50, "n_positions": 16, "n_embd": 16, "n_layer": 2, "n_head": 2}
    config = GPT2Config(**sizes, bos_token_id=0, eos_token_id=49, initializer_range=0.5)
    network = TFGPT2LMHeadModel(config)
    network.build_in_name_scope()

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32, "prompt")])
    def generate(prompt):
        mask = tf.ones_like(prompt)
        tokens = network.generate(prompt, attention_mask=mask, max_length=10, pad_token_id=49)
        return {"tokens": tokens}

    module = tf.Module()
    module.weights = list(network.variables)
    tf.saved_model.save(module, folder, generate)
    return [{"prompt": np.int32([[1, 2, 3], [7, 7, 30]])}, {"prompt": np.int32([[5]])}]


def t5_beam_search(folder):
    """The repetition penalty cuts the loop's body at a Where, and slices by the step."""
    import tensorflow as tf
    from transformers import T5Config, TFT5ForConditionalGeneration

    sizes = {"vocab_size": 40, "d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1}
    network = TFT5ForConditionalGeneration(T5Config(**sizes, num_heads=2, decoder_start_token_id=0))
    network.build_in_name_scope()
    search = {"max_length": 8, "num_beams": 3, "repetition_penalty": 1.3}

    @tf.function(input_signature=[tf.TensorSpec([2, 3], tf.int32, "text")])
    def translate(text):
        return {"tokens": network.generate(text, attention_mask=tf.ones_like(text), **search)}

    module = tf.Module()
    module.weights = list(network.variables)
    tf.saved_model.save(module, folder, translate)
    return [{"text": np.int32([[4, 2, 3], [7, 7, 30]])}]


def grouped_video_network(folder):
    import tf_keras as keras

    video = keras.Input((3, 5, 5, 4), name="video")
    x = keras.layers.BatchNormalization()(keras.layers.Conv3D(6, 2, groups=2)(video))
    keras.Model(video, keras.layers.Conv3D(6, 2, 2, "same", groups=6)(x)).export(str(folder))
    return [{"video": normal(2, 3, 5, 5, 4)}]


def sampled_softmax(folder):
    import tensorflow as tf

    module = tf.Module()
    module.weights, module.biases = tf.Variable(normal(20, 4)), tf.Variable(normal(20))

    @tf.function(input_signature=[tf.TensorSpec([None, 1], tf.int64, "labels")])
    def loss(labels):
        x = tf.gather(module.weights, labels[:, 0])
        return tf.nn.sampled_softmax_loss(module.weights, module.biases, labels, x, 5, 20, seed=3)

    tf.saved_model.save(module, folder, loss)
    return [{"labels": np.int64([[0], [1], [17]])}] * 3


def keras3(folder):
    import keras

    layers = keras.layers
    keras.utils.set_random_seed(0)
    image = keras.Input((8, 8, 1), name="image")
    x = layers.Dropout(0.5)(layers.BatchNormalization()(layers.Conv2D(4, 3)(image)))
    x = layers.Reshape((6, 24))(x)
    x = layers.GRU(3)(layers.LayerNormalization()(layers.MultiHeadAttention(2, 4)(x, x)))
    keras.Model(image, layers.Dense(2, activation="softmax")(x)).export(folder, verbose=False)
    return [{"image": normal(2, 8, 8, 1)}]


def feature_columns(folder):
    """What an Estimator exports: tf.Examples in, ref variables, partitions and table assets."""
    import tensorflow as tf

    v1, columns = tf.compat.v1, tf.compat.v1.feature_column
    vocabulary = folder.with_suffix(".txt")
    vocabulary.write_text("\n".join(WORDS), encoding="utf-8")
    age = columns.numeric_column("age", default_value=30.0)
    decade = columns.bucketized_column(age, [20, 40])
    word = columns.categorical_column_with_vocabulary_file("word", str(vocabulary), None, 2)
    colour = columns.categorical_column_with_vocabulary_list("colour", ["red", "blue"])
    city = columns.categorical_column_with_hash_bucket("city", 7)
    floor = columns.categorical_column_with_identity("floor", 4, default_value=0)
    weighted = columns.weighted_categorical_column(word, "weight")
    wide = [decade, city, floor, columns.crossed_column([decade, colour, "city"], 11)]
    deep = [age, columns.indicator_column(colour), columns.embedding_column(weighted, 3, "sqrtn")]
    with tf.Graph().as_default(), v1.Session() as session:
        v1.set_random_seed(0)
        examples = v1.placeholder(tf.string, [None])
        features = tf.io.parse_example(examples, columns.make_parse_example_spec(wide + deep))
        with v1.variable_scope("m", partitioner=v1.fixed_size_partitioner(2), use_resource=False):
            outputs = {
                "wide": columns.linear_model(features, wide, units=2),
                "deep": columns.input_layer(features, deep),
            }
        session.run([v1.assign(v, normal(*v.shape)) for v in v1.global_variables()])
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": v1.saved_model.predict_signature_def({"x": examples}, outputs)},
            v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=v1.tables_initializer(),
        )
        builder.save(as_text=True)
    vocabulary.unlink()
    full = tf.train.Example()
    feature = full.features.feature
    feature["age"].float_list.value.append(45)
    feature["word"].bytes_list.value.extend([b"film", b"unheard"])
    feature["weight"].float_list.value.extend([2, 0.5])
    feature["colour"].bytes_list.value.extend([b"blue", b"green"])
    feature["city"].bytes_list.value.append(b"Oslo")
    feature["floor"].int64_list.value.extend([3, 9])
    return [{"x": np.array([full.SerializeToString(), b""], object)}]


def mutable_table(folder):
    """Its table is restored from the checkpoint, and each call changes it."""
    import tensorflow as tf

    module = tf.Module()
    module.counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    module.counts.insert(["a"], tf.constant([5], tf.int64))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "words")])
    def count(words):
        module.counts.insert(words, module.counts.lookup(words) + 1)
        return {"counts": module.counts.lookup(words)}

    tf.saved_model.save(module, folder, count)
    return [{"words": np.array([b"a", b"b"], object)}] * 2


EXPORTERS = {
    exporter.__name__: exporter
    for exporter in [
        lstm_with_masking,
        stateful_rnn,
        text_classifier,
        detector,
        gpt2_greedy,
        t5_beam_search,
        grouped_video_network,
        sampled_softmax,
        keras3,
        feature_columns,
        mutable_table,
    ]
}


def export(name, parent):
    import tf_keras

    tf_keras.utils.set_random_seed(0)
    return EXPORTERS[name](Path(parent) / name)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or EXPORTERS:
        export(name, sys.argv[1])
