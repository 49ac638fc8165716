"""What a recorded case cannot hold: vocabulary files, and tables that outlive a run."""

import numpy as np
import pytest

from tests.ops import records
from tests.ops.cases.tables import IDS, MISSING, WORDS, WORDS_TO_IDS
from tests.ops.dsl import Case, Op, f32, i32, i64, integers, strings
from tests.ops.graphs import Builder, CaseGraph
from tests.ops.test_cases import check_case
from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.tables.kinds import DenseTable, Table
from tf2jax.runtime.session import Session

LINES = {"key_index": -2, "value_index": -1}
COLUMNS = {"key_index": 1, "value_index": 0}
# The file, attrs, keys to look up, and their values or the error.
FILES = {
    "line_ends": (b"a\r\nb\rc\nd\r", LINES, strings(["a", "b\rc", "d", "b"]), i64([0, 1, 2, -1])),
    "offset": (b"a\nb\n", LINES | {"offset": 5}, WORDS, i64([5, 6, -1])),
    "cut_short": (b"a\nb\n\nc", LINES | {"vocab_size": 2}, WORDS, i64([0, 1, -1])),
    "reversed": (b"a\nb", {"key_index": -1, "value_index": -2}, i64([1, 2]), strings(["b", "?"])),
    "integer_keys": (b"7\n-3\n", LINES, i64([-3, 7]), i64([1, 0])),
    "columns": (b"1.5,b,x\n2,a\n", COLUMNS | {"delimiter": ","}, WORDS, f32([2, 1.5, -1])),
    "int32_offset": (b"1\ta\n", COLUMNS | {"offset": 5}, WORDS, i32([6, -1, -1])),
    "too_few_lines": (b"a\n", LINES | {"vocab_size": 2}, WORDS, "INVALID_ARGUMENT"),
    "too_few_columns": (b"1\n", COLUMNS, WORDS, "INVALID_ARGUMENT"),
    "not_a_number": (b"x\ta\n", COLUMNS, WORDS, "INVALID_ARGUMENT"),
    "blank_line": (b"a\n\n", LINES, WORDS, "INVALID_ARGUMENT"),
    "repeated_line": (b"a\na\n", LINES, WORDS, "FAILED_PRECONDITION"),
    "empty": (b"", LINES, WORDS, "OUT_OF_RANGE"),
}


@pytest.fixture(params=["tf2jax", pytest.param("tensorflow", marks=pytest.mark.oracle)])
def expect(request):
    """Checks a case against outputs or an error code; TensorFlow must give the same."""

    def check(case, want):
        built = CaseGraph(case)
        record = (
            {"error": want}
            if isinstance(want, str)
            else {"outputs": list(map(records.encode, want))}
        )
        if request.param == "tf2jax":
            check_case(case, record | {"fingerprint": built.fingerprint()})
        else:
            from tests.ops.record import record_case

            assert record_case(case, built) == record

    return check


def written(path, contents):
    path.write_bytes(contents)
    return strings(str(path))


@pytest.mark.parametrize("version", ["", "V2"])
@pytest.mark.parametrize(("contents", "attrs", "keys", "want"), FILES.values(), ids=FILES)
def test_text_file(contents, attrs, keys, want, version, expect, tmp_path):
    dtype = DType.int64 if isinstance(want, str) else as_dtype(want.dtype)
    default = strings("?") if dtype is DType.string else MISSING.astype(dtype.numpy)
    table = Op(
        f"HashTable{version}", attrs={"key_dtype": as_dtype(keys.dtype), "value_dtype": dtype}
    )
    filename = written(tmp_path / "vocabulary", contents)
    fill = Op(f"InitializeTableFromTextFile{version}", [table, filename], attrs)
    case = Case(
        f"LookupTableFind{version}", "", [table, keys, default], after=[fill], gradient=False
    )
    expect(case, want if isinstance(want, str) else [want])


@pytest.mark.parametrize(
    ("count", "want"), [(3, [i64([-1, 0, -1]), i32(1)]), (4, "INVALID_ARGUMENT")]
)
def test_vocabulary_remapping(count, want, expect, tmp_path):
    files = written(tmp_path / "new", b"b\nx\na\nc\n"), written(tmp_path / "old", b"a\nb\nc\n")
    attrs = {"new_vocab_offset": 1, "num_new_vocab": count, "old_vocab_size": 2}
    expect(Case("GenerateVocabRemapping", "", files, attrs, gradient=False), want)


@pytest.mark.parametrize(
    ("op", "naming", "sizes"),
    [
        ("MutableHashTableV2", {"shared_name": "shared"}, [3, 3]),
        ("MutableHashTableV2", {}, [3, 0]),
        ("MutableHashTable", {"use_node_name_sharing": True}, [3, 0]),
        ("AnonymousMutableHashTable", {}, [0, 0]),
    ],
)
def test_what_a_later_run_and_another_node_see(op, naming, sizes):
    version = "" if op == "MutableHashTable" else "V2"
    built = Builder()
    tables = [Op(op, attrs=WORDS_TO_IDS | naming) for _ in range(2)]
    insert = built.operation(Op(f"LookupTableInsert{version}", [tables[0], WORDS, IDS]))
    fetches = [built.tensor(Op(f"LookupTableSize{version}", [table])).name for table in tables]
    with Session(built.graph) as session:
        assert session.run(fetches, {}) == [0, 0]
        session.run([], built.feeds, [insert.name])
        assert session.run(fetches, {}) == sizes


def test_edits_agree_with_a_dict():
    table, model = Table(DType.int64, DType.int64, ()), {}
    for step in range(40):
        keys = integers(step % 9, high=30, dtype=np.int64, seed=step)
        if step % 3:
            table.insert(keys, keys + step)
            model |= {key: key + step for key in keys.tolist()}
        else:
            table.remove(keys)
            model = {key: value for key, value in model.items() if key not in keys}
        assert table.find(np.arange(30), MISSING).tolist() == [model.get(k, -1) for k in range(30)]
        assert dict(zip(*table.export(), strict=True)) == model


def test_a_refused_import_leaves_the_table_as_it_was():
    table = Table(DType.string, DType.int64, ())
    table.insert(WORDS, IDS)
    with pytest.raises(InvalidArgumentError, match="shape"):
        table.load(WORDS, IDS[:2])
    assert table.find(WORDS, MISSING).tolist() == IDS.tolist()


@pytest.mark.oracle
def test_tensorflow_finds_every_key_in_exported_buckets():
    import tensorflow as tf

    keys, markers = strings([f"key {number}" for number in range(100)]), strings(["", "-"])
    ours = DenseTable(DType.string, DType.int64, (), list(map(strings, markers)), 4, 0.8)
    ours.insert(keys, np.arange(100))
    theirs = tf.lookup.experimental.DenseHashTable(tf.string, tf.int64, -1, *markers)
    key_buckets, value_buckets = ours.export()
    tf.raw_ops.LookupTableImportV2(
        table_handle=theirs.resource_handle, keys=key_buckets, values=value_buckets
    )
    assert theirs.lookup(keys).numpy().tolist() == list(range(100))
