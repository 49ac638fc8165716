"""The vocabulary of op cases. Arrays among the inputs are fed through placeholders."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np

from tf2jax.dtypes import DType, as_dtype
from tf2jax.formats.attr_values import Shape
from tf2jax.formats.attrs import tensor_value


@dataclass(eq=False)
class Op:
    """A node. As an input it stands for output 0, and `node[i]` for output i.

    Inputs are flat: the members of a list argument stand side by side. Where inputs leave list
    lengths ambiguous, give the attrs. `after` are control inputs. A function attr is a `Function`.
    """

    op: str
    inputs: Sequence = ()
    attrs: dict = field(default_factory=dict)
    after: Sequence["Op"] = ()

    def __getitem__(self, index):
        return Out(self, index)


@dataclass(eq=False)
class Out:
    node: Op
    index: int


@dataclass(eq=False)
class Fed:
    """A fed array with an explicit dtype, for the quantised types that NumPy lacks."""

    array: np.ndarray
    dtype: DType


@dataclass(eq=False)
class Variable:
    """An initialised variable; its final value is compared too."""

    initial: np.ndarray
    is_ref: bool


@dataclass(eq=False)
class Function:
    """A library function: `body` takes one Op per dtype and returns a list of inputs."""

    dtypes: Sequence[DType]
    body: Callable


@dataclass(eq=False)
class Case:
    """One op, whose string and numeric outputs are compared with TensorFlow's.

    `outputs` picks the ones to compare, where others are scratch space. `verify(inputs, outputs)`
    replaces the comparison of values where several answers are right. `want` gives the outputs
    where TensorFlow has no CPU kernel to record. `xla` records under TensorFlow's XLA bridge.
    `gradient=False` is for a case whose gradient is ill-defined or that TensorFlow gets wrong; say
    which in a comment.
    """

    op: str
    name: str
    inputs: Sequence = ()
    attrs: dict = field(default_factory=dict)
    after: Sequence[Op] = ()
    outputs: Sequence[int] | None = None
    verify: Callable | None = None
    want: Sequence[np.ndarray] | None = None
    xla: bool = False
    gradient: bool = True

    def __str__(self):
        return f"{self.op}-{self.name}"


def const(value, dtype=None):
    tensor = tensor_value(value, dtype and as_dtype(dtype))
    return Op("Const", attrs={"value": tensor, "dtype": tensor.dtype})


def quantized(value, dtype):
    dtype = as_dtype(dtype)
    return Fed(np.asarray(value, dtype.numpy), dtype)


def variable(value):
    return Variable(np.asarray(value), is_ref=False)


def ref_variable(value):
    return Variable(np.asarray(value), is_ref=True)


def shape(*dims):
    return Shape(dims)


def _maker(dtype):
    return lambda value: np.asarray(value, dtype)


f16, f32, f64 = map(_maker, [np.float16, np.float32, np.float64])
i8, i16, i32, i64 = map(_maker, [np.int8, np.int16, np.int32, np.int64])
u8, u16, u32, u64 = map(_maker, [np.uint8, np.uint16, np.uint32, np.uint64])
bf16, c64, c128, boolean = map(_maker, [ml_dtypes.bfloat16, np.complex64, np.complex128, bool])


def strings(value):
    encode = np.frompyfunc(lambda item: item.encode() if isinstance(item, str) else item, 1, 1)
    return np.asarray(encode(np.asarray(value, object)), object)


def _draw(method, size, dtype, seed, *parameters):
    # RandomState's streams are frozen, so the records outlive NumPy releases.
    sample = getattr(np.random.RandomState(zlib.crc32(repr((size, seed)).encode())), method)
    values = np.asarray(sample(*parameters, size))
    if np.dtype(dtype).kind == "c":
        values = values + 1j * sample(*parameters, size)
    return np.asarray(values, dtype)


def normal(*size, dtype=np.float32, seed=0):
    """The same size and seed give the same numbers."""
    return _draw("standard_normal", size, dtype, seed)


def uniform(*size, low=0.0, high=1.0, dtype=np.float32, seed=0):
    return _draw("uniform", size, dtype, seed, low, high)


def integers(*size, low=0, high=10, dtype=np.int32, seed=0):
    return _draw("randint", size, dtype, seed, low, high)
