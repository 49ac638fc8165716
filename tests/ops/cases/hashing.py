from tests.ops.dsl import Case, boolean, f32, i32, i64, strings
from tf2jax.dtypes import DType

# The hashes branch on length.
TEXTS = strings([bytes(range(255 - size, 255)) for size in (0, 1, 4, 7, 8, 9, 17, 33, 65, 200)])
LARGE = {"num_buckets": 2**63 - 1}
FARM = strings("farmhash64")
WORDS = i64([[0, 0], [0, 1], [2, 0], [2, 1]]), strings(["a", "b", "c", ""]), i64([3, 2])
IDS = i64([[0, 0], [1, 0], [2, 0], [2, 1]]), i64([5, 6, -7, 2**40]), i64([3, 2])
SPARSE = [part for pair in zip(WORDS, IDS, strict=True) for part in pair]
LETTERS = strings([["p", "q"], ["r", "s"], ["t", "u"]])
NUMBERS = i64([[1], [2], [-3]])


def typed(*dense):
    dense_types = [DType.string if part.dtype == object else DType.int64 for part in dense]
    return {"N": 2, "sparse_types": [DType.string, DType.int64], "dense_types": dense_types}


def cross(name, *dense, hashed=False, buckets=0):
    dtype = DType.int64 if hashed else DType.string
    attrs = {"hashed_output": hashed, "num_buckets": buckets, "hash_key": 0xDECAFCAFFE}
    attrs |= {"out_type": dtype, "internal_type": DType.int64}
    return Case("SparseCross", name, [*SPARSE, *dense], attrs | typed(*dense))


def salted(name, *dense, strong):
    inputs = [*SPARSE, *dense, i64(1000), boolean(strong), i64([-1, 2])]
    return Case("SparseCrossHashed", name, inputs, typed(*dense))


def ragged(name, order, hashed):
    inputs = [strings(["x", "y", "z"]), i32([0, 2, 2, 3]), *IDS, LETTERS]
    attrs = {"input_order": order, "hashed_output": hashed, "num_buckets": 0, "hash_key": -5}
    attrs |= {"ragged_values_types": [DType.string], "ragged_splits_types": [DType.int32]}
    attrs |= {"Nsparse": 1, "sparse_values_types": [DType.int64], "dense_types": [DType.string]}
    attrs |= {"out_values_type": DType.int64 if hashed else DType.string}
    return Case("RaggedCross", name, inputs, attrs | {"out_row_splits_type": DType.int32})


CASES = [
    Case("StringToHashBucketFast", "every_length", [TEXTS], LARGE),
    Case("_TensorToHashBucketFast", "signed", [i64([[0, -7, 2**40]])], LARGE),
    Case("StringToHashBucketFast", "scalar", [strings("a")], {"num_buckets": 10}),
    Case("StringToHashBucket", "every_length", [TEXTS], LARGE),
    Case("StringToHashBucket", "scalar", [strings("a")], {"num_buckets": 10}),
    Case("StringToHashBucket", "empty", [strings([])], LARGE),
    Case("StringToHashBucketStrong", "every_length", [TEXTS], LARGE | {"key": [-1, 2]}),
    Case("StringToHashBucketStrong", "short_key", [TEXTS], LARGE | {"key": [1]}),
    Case("Fingerprint", "numbers", [f32([[1, 0], [3, 0]]), FARM]),
    Case("Fingerprint", "empty_rows", [f32([[], []]), FARM]),
    Case("Fingerprint", "no_rows", [f32([]), FARM]),
    Case("Fingerprint", "strings", [TEXTS[:3], FARM]),
    Case("Fingerprint", "rows_of_strings", [LETTERS, FARM]),
    Case("Fingerprint", "other_method", [LETTERS, strings("md5")]),
    cross("joined", LETTERS, NUMBERS),
    cross("hashed", LETTERS, NUMBERS, hashed=True),
    cross("bucketed", hashed=True, buckets=100),
    cross("no_crosses", LETTERS[:, :0]),
    cross("batches_differ", LETTERS[:2]),
    Case("SparseCrossV2", "separator", [*SPARSE, NUMBERS, strings("+")], typed(NUMBERS)),
    salted("fast", LETTERS, NUMBERS, strong=False),
    salted("strong", LETTERS, strong=True),
    ragged("joined", "DRS", hashed=False),
    ragged("hashed", "SDR", hashed=True),
    ragged("wrong_order", "RRS", hashed=False),
]
