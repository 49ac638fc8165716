from tests.ops.dsl import Case, Op, bf16, boolean, f32, f64, i32, i64, shape, strings
from tf2jax.dtypes import DType
from tf2jax_protos.example_pb2 import Example, Feature, SequenceExample

FLOAT, INT, STRING = DType.float32, DType.int64, DType.string
NONE = strings([])
NO_LIST = Feature()


def floats(*values):
    return Feature(float_list={"value": values})


def ints(*values):
    return Feature(int64_list={"value": values})


def texts(*values):
    return Feature(bytes_list={"value": values})


def example(**features):
    copies = {"j": "i", "k": "i", "t": "s"}
    features |= {copy: features[key] for copy, key in copies.items() if key in features}
    return Example(features={"feature": features}).SerializeToString(deterministic=True)


def sequence(context, **lists):
    if "r" in lists:
        lists["q"] = lists["r"]
    feature_list = {key: {"feature": steps} for key, steps in lists.items()}
    message = SequenceExample(
        context={"feature": context}, feature_lists={"feature_list": feature_list}
    )
    return message.SerializeToString(deterministic=True)


RECORDS = strings(
    [
        example(f=floats(1.5, 2), i=ints(-1, 2**40, 3, 4), s=texts(b"a\0")),
        example(f=NO_LIST, i=ints()),
        # Of two records end to end, the later features win.
        example(f=floats(9), s=texts(b"z")) + example(f=floats(3, 4), i=ints(5, 6), s=texts(b"")),
    ]
)
SEQUENCES = strings(
    [
        sequence(
            {"f": floats(1, 2), "s": texts(b"a", b"b"), "t": texts(b"c")},
            d=[texts(b"x"), texts(b"y")],
            r=[ints(1, 2), ints(), NO_LIST, ints(3)],
        ),
        sequence({}),
        sequence({"f": floats(3, 4)}, d=[texts(b"z")], r=[ints(4)]),
    ]
)
SPARSE = {"sparse_types": [INT, STRING]}
DENSE = {"Tdense": [FLOAT], "dense_shapes": [shape(2)]}
SEQUENCE_TYPES = {
    "Ncontext_sparse": 1,
    "context_sparse_types": [STRING],
    "Tcontext_dense": [FLOAT],
    "context_dense_shapes": [shape(2)],
    "Nfeature_list_sparse": 1,
    "feature_list_sparse_types": [INT],
    "Nfeature_list_dense": 1,
    "feature_list_dense_types": [STRING],
    "feature_list_dense_shapes": [shape()],
}


def parse(name, records, key, dims, default, sparse_types=(INT, STRING)):
    # TensorFlow fills only one output from each key.
    keys = [strings(["j", "t"]), strings([key]), strings(["k"])]
    attrs = {"num_sparse": 2, "sparse_types": sparse_types, "dense_shapes": [shape(*dims)]}
    attrs |= {"ragged_value_types": [INT], "ragged_split_types": [DType.int32]}
    return Case("ParseExampleV2", name, [records, NONE, *keys, default], attrs)


def parse_sequences(name, records, optional=True, **attrs):
    keys = [strings([key]) for key in "sftrdq"]
    attrs |= {"context_ragged_value_types": [STRING], "context_ragged_split_types": [INT]}
    attrs |= {"feature_list_ragged_value_types": [INT], "feature_list_ragged_split_types": [INT]}
    inputs = [records, NONE, *keys, boolean([optional]), f32([7, 8])]
    # For a scalar, TensorFlow leaves the splits between records uninitialised.
    outputs = [index for index in range(14) if records.ndim or index not in (5, 12)]
    return Case("ParseSequenceExampleV2", name, inputs, SEQUENCE_TYPES | attrs, outputs=outputs)


def parse_one_sequence(name, record):
    inputs = [strings(record), strings(["d"]), *map(strings, "sfrd"), f32([7, 8]), strings("")]
    attrs = SEQUENCE_TYPES | {"Ncontext_dense": 1}
    return Case("ParseSingleSequenceExample", name, inputs, attrs)


def csv(name, records, *defaults, **attrs):
    return Case("DecodeCSV", name, [strings(records), *defaults], attrs)


def round_trip(name, value, dtype):
    return Case("ParseTensor", name, [Op("SerializeTensor", [value])], {"out_type": dtype})


def parse_json(name, text):
    # Parsed, since the bytes depend on whether lists are packed.
    attrs = SPARSE | DENSE | {"num_sparse": 2, "sparse_keys": ["i", "s"], "dense_keys": ["f"]}
    record = Op("DecodeJSONExample", [strings(text)])
    return Case("ParseSingleExample", name, [record, f32([7, 8])], attrs)


CASES = [
    parse("default", RECORDS, "f", [2, 1], f32([[7], [8]])),
    parse("strings", RECORDS, "s", [], strings("?\0")),
    parse("padded", RECORDS, "i", [-1, 2], i64(-9)),
    parse("padded_strings", RECORDS, "s", [-1], strings("?\0")),
    parse("long_lists", strings([example(f=floats(*range(20))), b""]), "f", [-1], f32(0)),
    parse("all_absent", RECORDS, "x", [-1], f32(0)),
    parse("scalar", strings(RECORDS[0]), "s", [], NONE),
    parse("scalar_padded", strings(RECORDS[0]), "i", [-1, 2], i64(0)),
    parse("no_records", NONE, "f", [2], f32([])),
    parse("required", RECORDS, "f", [2], f32([])),
    parse("empty_list_is_not_missing", RECORDS[1:], "i", [2], i64([0, 0])),
    parse("partial_step", RECORDS, "i", [-1, 4], i64(0)),
    parse("wrong_dense_type", RECORDS, "f", [2], i64([0, 0])),
    parse("wrong_sparse_type", RECORDS, "f", [2], f32([0, 0]), [FLOAT, STRING]),
    parse("wrong_default_shape", RECORDS, "f", [2], f32([0])),
    parse("garbage", strings([b"\n\x7fabc"]), "f", [2], f32([0, 0])),
    Case(
        "ParseExample",
        "mixed",
        [RECORDS, NONE, *map(strings, "isf"), f32([7, 8])],
        SPARSE | DENSE | {"Nsparse": 2, "Ndense": 1},
    ),
    parse_json(
        "json",
        '{"features": {"feature": {"i": {"int64List": {"value": ["3", 4]}}, '
        '"s": {"bytes_list": {"value": ["YQ=="]}}}}}',
    ),
    parse_json("bad_json", '{"feature": 1}'),
    parse_sequences("batch", SEQUENCES),
    parse_sequences("scalar", strings(SEQUENCES[0])),
    parse_sequences("context_without_list", strings([sequence({"f": NO_LIST})])),
    parse_sequences("no_records", NONE),
    parse_sequences("required", SEQUENCES, optional=False),
    parse_sequences("wrong_size", SEQUENCES, feature_list_dense_shapes=[shape(2)]),
    parse_sequences("wrong_type", SEQUENCES, feature_list_sparse_types=[FLOAT]),
    Case(
        "ParseSequenceExample",
        "batch",
        [SEQUENCES, NONE, f32([7, 8])],
        SEQUENCE_TYPES
        | {"Ncontext_dense": 1, "context_sparse_keys": ["s"], "context_dense_keys": ["f"]}
        | {"feature_list_sparse_keys": ["r"], "feature_list_dense_keys": ["d"]}
        | {"feature_list_dense_missing_assumed_empty": ["d"]},
    ),
    parse_one_sequence("full", SEQUENCES[0]),
    parse_one_sequence("empty", SEQUENCES[1]),
    csv("types", [["1, 2.5,a"], [",,"]], i32([7]), f64(0.1), strings(["?"])),
    csv("quotes", ['"a,""b""\n","1"', '"",', '\n"x",2'], strings(["?"]), i64([7])),
    csv("quotes_are_text", ['"a|b"'], NONE, NONE, field_delim="|", use_quote_delim=False),
    csv("missing_marker", "NA,1", f32([7]), f32([]), na_value="NA"),
    csv("selected", ["1,2,3,4", '5,"6",7,x"'], i32([]), i32([]), select_cols=[0, 2]),
    csv("no_records", [], i32([])),
    csv("required", ["1,"], i32([]), i32([])),
    csv("too_many", ["1,2"], i32([])),
    csv("empty_record", [""], i32([1])),
    csv("not_a_number", ["x"], f32([])),
    *[
        csv(f"malformed_{index}", [text], strings([""]))
        for index, text in enumerate(['a"b', '"a', '"a"b', "a\n", '"a"\n'])
    ],
    round_trip("bfloat16", bf16([[1, 2]]), DType.bfloat16),
    round_trip("strings", strings(["a\0", ""]), STRING),
    round_trip("wrong_type", i32(1), INT),
    Case("SerializeTensor", "bytes", [i32([1, 2])]),
    Case("ParseTensor", "garbage", [strings("bogus")], {"out_type": INT}),
]
