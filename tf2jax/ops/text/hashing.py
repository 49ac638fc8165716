"""TensorFlow's string hashes, bit for bit."""

import functools
import math
import struct
from collections.abc import Sequence

import farmhash
import numpy as np
import siphashc

from tf2jax.errors import InvalidArgumentError
from tf2jax.ops.checks import check_rank
from tf2jax.ops.ragged.partitions import splits_of
from tf2jax.ops.registry import host_rule
from tf2jax.ops.signature import Static, Tensor
from tf2jax.ops.text.rows import elements, lengths_of, map_elements

_MULTIPLIER = np.uint64(0xC6A4A7935BD1E995)
_MURMUR_SEED = np.uint64(0xDECAFCAFFE)


def farm_hash(texts: np.ndarray) -> np.ndarray:
    return map_elements(farmhash.fingerprint64, texts, np.uint64)


def sip_hash(texts: np.ndarray, key: Sequence[int]) -> np.ndarray:
    if len(key) != 2:
        raise InvalidArgumentError(f"the key must have 2 elements, but has {len(key)}")
    hasher = functools.partial(siphashc.siphash, struct.pack("<2q", *key))
    return map_elements(hasher, texts, np.uint64)


def murmur_hash(texts: np.ndarray) -> Tensor:
    """MurmurHash64A, which the maintained bindings lack, over all the strings in step."""
    items = elements(texts)
    lengths = lengths_of(items)
    starts = splits_of(lengths)[:-1]
    data = b"".join(items) + bytes(8)
    word_at = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
    state = _MURMUR_SEED ^ lengths.astype(np.uint64) * _MULTIPLIER
    active = np.arange(len(items))
    for done in range(0, lengths.max(initial=0) - 7, 8):
        active = active[lengths[active] >= done + 8]
        state[active] = _absorb(state[active], word_at[starts[active] + done])
    tail_bits = (lengths % 8 * 8).astype(np.uint64)
    tails = word_at[starts + lengths // 8 * 8] & ((np.uint64(1) << tail_bits) - 1)
    state = np.where(tail_bits, (state ^ tails) * _MULTIPLIER, state)
    return _finish(state).reshape(texts.shape)


def combine_fingerprints(first: Tensor, second: Tensor) -> Tensor:
    """TensorFlow's FingerprintCat64, which is one round of MurmurHash64A."""
    return _finish(_absorb(first ^ _MULTIPLIER, second))


def _absorb(state: Tensor, word: Tensor) -> Tensor:
    return (state ^ _fold(word * _MULTIPLIER) * _MULTIPLIER) * _MULTIPLIER


def _finish(state: Tensor) -> Tensor:
    return _fold(_fold(state) * _MULTIPLIER)


def _fold(word: Tensor) -> Tensor:
    return word ^ (word >> 47)


@host_rule("StringToHashBucketFast")
def string_to_hash_bucket_fast(texts: np.ndarray, *, num_buckets: int) -> Tensor:
    return farm_hash(texts) % num_buckets


@host_rule("_TensorToHashBucketFast")
def integer_to_hash_bucket(numbers: np.ndarray, *, num_buckets: int) -> Tensor:
    """Grappler's fusion of AsString with the op above."""
    return farm_hash(map_elements(b"%d".__mod__, numbers)) % num_buckets


@host_rule("StringToHashBucketStrong")
def string_to_hash_bucket_strong(
    texts: np.ndarray, *, num_buckets: int, key: Sequence[int]
) -> Tensor:
    return sip_hash(texts, key) % num_buckets


@host_rule("StringToHashBucket")
def string_to_hash_bucket(texts: np.ndarray, *, num_buckets: int) -> Tensor:
    return murmur_hash(texts) % num_buckets


@host_rule("Fingerprint")
def fingerprint(data: np.ndarray, method: Static[bytes]) -> np.ndarray:
    if method != b"farmhash64":
        raise InvalidArgumentError(f"the only method is 'farmhash64', not {method!r}")
    check_rank(data, 1, "data", at_least=True)
    rows = data.reshape(len(data), math.prod(data.shape[1:]))
    if data.dtype != object:
        hashes = farm_hash(row_bytes(rows))
    elif rows.shape[1] == 1:
        hashes = farm_hash(rows)
    else:
        hashes = farm_hash(row_bytes(farm_hash(rows)))
    return hashes.reshape(-1, 1).view(np.uint8)


def row_bytes(rows: np.ndarray) -> np.ndarray:
    """One string for each row of a numeric matrix."""
    if not rows.size:
        return np.array([b""] * len(rows), object)
    return np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel().astype(object)
