import dataclasses

from tests.ops.dsl import Case, Op, boolean, f32, i32, i64, shape, strings
from tf2jax.dtypes import DType
from tf2jax.formats.attr_values import Shape

WORDS = strings(["a", "b", "c"])
IDS = i64([10, 11, 13])
MISSING = i64(-1)
ABSENT = strings("no such folder/vocabulary")
WORDS_TO_IDS = {"key_dtype": DType.string, "value_dtype": DType.int64}
IDS_TO_WORDS = {"key_dtype": DType.int64, "value_dtype": DType.string}
IDS_TO_PAIRS = {"key_dtype": DType.int64, "value_dtype": DType.float32, "value_shape": shape(2)}
PAIRS = f32([[1, 2], [3, 4], [5, 6]])
# Of unknown rank, as when restored: shape inference takes only vectors of keys.
BUCKETS = Op("PlaceholderWithDefault", [i64([[-1], [5], [-2], [7]])], {"shape": Shape()})
SMALL = {"initial_num_buckets": 4}


def run(name, table, *steps, **attrs):
    """Applies each (op, *inputs) to the table in turn, and compares the outputs of the last."""
    after = []
    for op, *inputs in steps[:-1]:
        after = [Op(op, [table, *inputs], after=after)]
    op, *inputs = steps[-1]
    return Case(op, name, [table, *inputs], attrs, after=after, gradient=False)


def static(name, keys, values, queries, default, attrs):
    steps = ("LookupTableImportV2", keys, values), ("LookupTableFindV2", queries, default)
    return run(name, Op("HashTableV2", attrs=attrs), *steps)


def dense(attrs, empty=MISSING, deleted=MISSING - 1, op="MutableDenseHashTableV2"):
    return Op(op, [empty, deleted], attrs | SMALL)


def filled(op, attrs, values, default, markers=()):
    version = "V2" if op.endswith("V2") or op.startswith("Anonymous") else ""
    fill = "LookupTableInsert" if "Mutable" in op else "InitializeTable"
    return run(
        op,
        Op(op, markers, attrs),
        (fill + version, IDS, values),
        ("LookupTableFind" + version, i64([13, 12, 10]), default),
    )


CASES = [
    *[
        filled(op, IDS_TO_WORDS, WORDS, strings("?"))
        for kind in ("HashTable", "MutableHashTable")
        for op in (kind, f"{kind}V2", f"Anonymous{kind}")
    ],
    filled("MutableHashTableOfTensors", IDS_TO_PAIRS, PAIRS, f32([0, -1])),
    filled("MutableHashTableOfTensorsV2", IDS_TO_PAIRS, PAIRS, -PAIRS),
    filled("AnonymousMutableHashTableOfTensors", IDS_TO_PAIRS, PAIRS, f32([0, -1])),
    filled("MutableDenseHashTableV2", IDS_TO_PAIRS | SMALL, PAIRS, -PAIRS, [i64(0), i64(1)]),
    filled("AnonymousMutableDenseHashTable", IDS_TO_PAIRS, PAIRS, f32([0, -1]), [i64(0), i64(1)]),
    # TensorFlow 2's kernel asks this op for a deleted_key, which it does not have.
    dataclasses.replace(
        filled("MutableDenseHashTable", IDS_TO_PAIRS, PAIRS, f32([0, -1]), [i64(0)]),
        want=[f32([[5, 6], [0, -1], [1, 2]])],
    ),
    static("words", WORDS, IDS, strings([["c", ""], ["a\0", "a"]]), MISSING, WORDS_TO_IDS),
    static("scalar", WORDS, IDS, strings("b"), MISSING, WORDS_TO_IDS),
    static("no_queries", WORDS, IDS, strings([]), MISSING, WORDS_TO_IDS),
    static(
        "close_ids", IDS, WORDS, i64([9, 14, 11, -(2**63), 2**63 - 1]), strings(""), IDS_TO_WORDS
    ),
    static(
        "far_ids",
        i64([2**62, -(2**62), 0]),
        WORDS,
        i64([1, 0, 2**62, 2**63 - 1]),
        strings(""),
        IDS_TO_WORDS,
    ),
    static("first_default_only", WORDS, IDS, strings(["x", "y"]), i64([7, 8]), WORDS_TO_IDS),
    static("same_pair_twice", WORDS[[0, 0]], i64([1, 1]), WORDS, MISSING, WORDS_TO_IDS),
    static("two_values", WORDS[[0, 0]], i64([1, 2]), WORDS, MISSING, WORDS_TO_IDS),
    static("no_keys", strings([]), i64([]), WORDS, MISSING, WORDS_TO_IDS),
    static("wrong_key_type", WORDS, IDS, IDS, MISSING, WORDS_TO_IDS),
    static("wrong_default_shape", WORDS, IDS, WORDS, i64([1, 2]), WORDS_TO_IDS),
    static(
        "int32",
        i32([3, 2]),
        f32([1, 2]),
        i32([2, 1]),
        f32(0),
        {"key_dtype": DType.int32, "value_dtype": DType.float32},
    ),
    static(
        "bool",
        WORDS[:1],
        boolean([True]),
        WORDS,
        boolean(False),
        {"key_dtype": DType.string, "value_dtype": DType.bool},
    ),
    run(
        "uninitialised",
        Op("HashTableV2", attrs=WORDS_TO_IDS),
        ("LookupTableFindV2", WORDS, MISSING),
    ),
    run(
        "static",
        Op("HashTableV2", attrs=WORDS_TO_IDS),
        ("LookupTableInsertV2", WORDS, IDS),
        ("LookupTableSizeV2",),
    ),
    *[
        run(
            f"initialised_again_with_{count}",
            Op("HashTable", attrs=WORDS_TO_IDS),
            ("InitializeTable", WORDS, IDS),
            ("InitializeTable", WORDS[:count], IDS[:count]),
            ("LookupTableSize",),
        )
        for count in (2, 3)
    ],
    run(
        "counts_each_key_once",
        Op("MutableHashTableV2", attrs=WORDS_TO_IDS),
        ("LookupTableInsertV2", WORDS[[0, 1, 0]], IDS),
        ("LookupTableSizeV2",),
    ),
    run(
        "edits",
        Op("MutableHashTableV2", attrs=WORDS_TO_IDS),
        ("LookupTableInsertV2", WORDS[[0, 1, 0]], IDS),
        ("LookupTableRemoveV2", strings(["b", "z"])),
        ("LookupTableInsertV2", strings([["c", "d", "e"]]), i64([[4, 5, 6]])),
        ("LookupTableFindV2", strings(["a", "b", "c", "e"]), i64([-1, -2, -3, -4])),
    ),
    run(
        "import_replaces",
        Op("MutableHashTable", attrs=WORDS_TO_IDS),
        ("LookupTableInsert", WORDS, IDS),
        ("LookupTableImport", strings(["z"]), i64([1])),
        ("LookupTableExport",),
        Tkeys=DType.string,
        Tvalues=DType.int64,
    ),
    run(
        "grown_buckets",
        dense(IDS_TO_PAIRS),
        ("LookupTableInsertV2", i64([1, 9, 17, -3]), PAIRS[[0, 1, 2, 0]]),
        ("LookupTableExportV2",),
        Tkeys=DType.int64,
        Tvalues=DType.float32,
    ),
    run(
        "vector_keys",
        dense(WORDS_TO_IDS, strings(["", ""]), strings(["", "-"])),
        ("LookupTableInsertV2", strings([["a", "b"], ["", "c"]]), IDS[:2]),
        ("LookupTableExportV2",),
        Tkeys=DType.string,
        Tvalues=DType.int64,
    ),
    run(
        "imported_buckets",
        dense(IDS_TO_PAIRS),
        ("LookupTableImportV2", BUCKETS, PAIRS[[0, 1, 2, 0]]),
        ("LookupTableRemoveV2", i64([7])),
        ("LookupTableFindV2", i64([5, 7]), f32([0, 0])),
    ),
    # test_tables.py has the cases that need a file.
    *[
        Case(
            op,
            "absent",
            [Op(table, attrs=WORDS_TO_IDS), ABSENT],
            {"key_index": -2, "value_index": -1},
        )
        for op, table in [
            ("InitializeTableFromTextFile", "HashTable"),
            ("InitializeTableFromTextFileV2", "HashTableV2"),
        ]
    ],
    Case(
        "GenerateVocabRemapping",
        "absent",
        [ABSENT, ABSENT],
        {"new_vocab_offset": 0, "num_new_vocab": 1},
    ),
    run("empty_key", dense(IDS_TO_PAIRS), ("LookupTableFindV2", i64([-1]), f32([0, 0]))),
    run("one_marker", dense(IDS_TO_PAIRS, MISSING, MISSING), ("LookupTableSizeV2",)),
]
