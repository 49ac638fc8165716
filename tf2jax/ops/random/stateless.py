"""Random ops whose stream is given by their inputs: a seed, or a key and a counter."""

from collections.abc import Callable, Sequence

from tf2jax.dtypes import DType
from tf2jax.ops.random import exact, shaped
from tf2jax.ops.random.philox import PHILOX, Philox
from tf2jax.ops.registry import jax_rule, rule
from tf2jax.ops.rules import Effect
from tf2jax.ops.signature import Static, Tensor


def _register(op_type: str, draw: Callable[[Philox, Sequence[int], DType], Tensor]) -> None:
    @rule(op_type)
    def from_seed(shape: Static[list[int]], seed: Tensor, *, dtype: DType) -> Tensor:
        return draw(Philox.from_seed(seed), shape, dtype)

    @rule(f"{op_type}V2")
    def from_key(
        shape: Static[list[int]], key: Tensor, counter: Tensor, alg: Static[int], *, dtype: DType
    ) -> Tensor:
        return draw(Philox.from_key(key, counter, alg), shape, dtype)


_register("StatelessRandomUniform", exact.uniform)
_register("StatelessRandomNormal", exact.normal)
_register("StatelessTruncatedNormal", exact.truncated_normal)
_register("StatelessRandomUniformFullInt", exact.full_integers)


@rule("StatelessRandomGetKeyCounter")
def key_and_counter(seed: Tensor) -> tuple[Tensor, Tensor]:
    stream = Philox.from_seed(seed)
    return stream.key, stream.state()[:2]


@rule("StatelessRandomGetAlg", effect=Effect.NONE)
def algorithm() -> int:
    return PHILOX


@rule("StatelessRandomGetKeyCounterAlg")
def key_counter_and_algorithm(seed: Tensor) -> tuple[Tensor, Tensor, int]:
    return *key_and_counter(seed), PHILOX


@rule("StatelessRandomUniformInt")
def integers(
    shape: Static[list[int]], seed: Tensor, low: Tensor, high: Tensor, *, dtype: DType
) -> Tensor:
    return exact.integers(Philox.from_seed(seed), shape, dtype, low, high)


@rule("StatelessRandomUniformIntV2")
def integers_v2(
    shape: Static[list[int]],
    key: Tensor,
    counter: Tensor,
    alg: Static[int],
    low: Tensor,
    high: Tensor,
    *,
    dtype: DType,
) -> Tensor:
    return exact.integers(Philox.from_key(key, counter, alg), shape, dtype, low, high)


@rule("StatelessMultinomial")
def multinomial(logits: Tensor, count: Static[int], seed: Tensor) -> Tensor:
    return exact.multinomial(Philox.from_seed(seed), logits, count)


@rule("StatelessShuffle")
def shuffle(value: Tensor, key: Tensor, counter: Tensor, alg: Static[int]) -> Tensor:
    return exact.shuffle(Philox.from_key(key, counter, alg), value)


@jax_rule("StatelessRandomGammaV2")
def gamma(shape: Static[list[int]], seed: Tensor, alpha: Tensor) -> Tensor:
    return shaped.gamma(Philox.from_seed(seed), shape, alpha)


@jax_rule("StatelessRandomGammaV3")
def gamma_v3(
    shape: Static[list[int]], key: Tensor, counter: Tensor, alg: Static[int], alpha: Tensor
) -> Tensor:
    return shaped.gamma(Philox.from_key(key, counter, alg), shape, alpha)


@jax_rule("StatelessRandomPoisson")
def poisson(shape: Static[list[int]], seed: Tensor, rate: Tensor) -> Tensor:
    return shaped.poisson(Philox.from_seed(seed), shape, rate)


@jax_rule("StatelessRandomBinomial")
def binomial(shape: Static[list[int]], seed: Tensor, counts: Tensor, chances: Tensor) -> Tensor:
    return shaped.binomial(Philox.from_seed(seed), shape, counts, chances)


@jax_rule("StatelessParameterizedTruncatedNormal")
def bounded_normal(
    shape: Static[list[int]],
    seed: Tensor,
    mean: Tensor,
    deviation: Tensor,
    low: Tensor,
    high: Tensor,
) -> Tensor:
    return shaped.bounded_normal(Philox.from_seed(seed), shape, mean, deviation, low, high)
