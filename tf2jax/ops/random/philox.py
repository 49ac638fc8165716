"""The Philox 4x32-10 generator (Salmon et al., 2011), keyed and counted as TensorFlow does it."""

from typing import Any, NamedTuple, Self

import numpy as np

from tf2jax.errors import InvalidArgumentError, UnimplementedError
from tf2jax.ops.signature import Tensor
from tf2jax_kernels.arrays import namespace

PHILOX, THREEFRY, AUTO_SELECT = 1, 2, 3

BLOCKS_PER_OUTPUT = 256
"""How far a stateful op moves its counter for each number that it returns."""

_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = np.uint32(0x9E3779B9), np.uint32(0xBB67AE85)
_SEED_KEY = 0x02461E29_3EC8F720


class Philox(NamedTuple):
    """A position in a stream of 128-bit blocks.

    The fields are uint64 vectors of one element, because NumPy warns when scalars wrap around.
    """

    low: Tensor
    high: Tensor
    key: Tensor

    @classmethod
    def from_seed(cls, seed: Tensor) -> Self:
        if seed.shape != (2,):
            raise InvalidArgumentError(f"seed must have shape [2], not {list(seed.shape)}")
        seed = seed.astype(np.uint64)
        zero = np.zeros(1, np.uint64)
        mixed = cls(seed[:1], seed[1:], np.array([_SEED_KEY], np.uint64)).blocks(zero)
        return cls(zero, join_words(*mixed[2:]), join_words(*mixed[:2]))

    @classmethod
    def from_key(cls, key: Tensor, counter: Tensor, algorithm: int) -> Self:
        check_algorithm(algorithm)
        if key.shape != (1,) or counter.ndim != 1 or len(counter) < 2:
            raise InvalidArgumentError(
                "key must have shape [1] and counter [2], "
                f"not {list(key.shape)} and {list(counter.shape)}"
            )
        return cls(counter[:1], counter[1:2], key)

    @classmethod
    def from_state(cls, state: Tensor) -> Self:
        return cls(state[:1], state[1:2], state[2:3])

    @property
    def xp(self) -> Any:
        return namespace(*self)

    def state(self) -> Tensor:
        return self.xp.concatenate(self)

    def skip(self, blocks: Tensor) -> Self:
        low = self.low + (np.uint64(blocks) if isinstance(blocks, int) else blocks)
        return self._replace(low=low, high=self.high + (low < self.low).astype(np.uint64))

    def blocks(self, offsets: Tensor) -> list[Tensor]:
        """The four 32-bit words of the blocks at these uint64 distances from here."""
        start = self.skip(offsets)
        a, b, c, d = *_split_words(start.low), *_split_words(start.high)
        key = _split_words(self.key)
        for _ in range(10):
            low0, high0 = _split_words(a.astype(np.uint64) * _MULTIPLIERS[0])
            low1, high1 = _split_words(c.astype(np.uint64) * _MULTIPLIERS[1])
            a, b, c, d = high1 ^ b ^ key[0], low1, high0 ^ d ^ key[1], low0
            key = key[0] + _KEY_STEPS[0], key[1] + _KEY_STEPS[1]
        return [a, b, c, d]

    def first_blocks(self, count: int) -> list[Tensor]:
        return self.blocks(self.xp.arange(count, dtype=np.uint64))


def check_algorithm(algorithm: int) -> None:
    if algorithm == THREEFRY:
        raise UnimplementedError("the ThreeFry algorithm is not supported; use Philox")
    if algorithm not in (PHILOX, AUTO_SELECT):
        raise InvalidArgumentError(f"{algorithm} is not the id of a random number algorithm")


def join_words(low: Tensor, high: Tensor) -> Tensor:
    return low.astype(np.uint64) | (high.astype(np.uint64) << np.uint64(32))


def _split_words(value: Tensor) -> tuple[Tensor, Tensor]:
    return value.astype(np.uint32), (value >> np.uint64(32)).astype(np.uint32)
