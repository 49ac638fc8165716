"""Tensors in .npy and .npz files, without loss and without pickle.

NumPy has no safe form for some tensors, so an .npz may hold a note beside the entry NAME:
`NAME::lengths` gives the lengths of strings, if any ends in a NUL that NumPy would drop, and
`NAME::dtype` names a type such as bfloat16 whose values are stored in a wider one.
"""

import tokenize
import zipfile
from collections.abc import Mapping

import numpy as np

from tf2jax.dtypes import DType, as_dtype
from tf2jax.errors import Error, InvalidArgumentError, UnimplementedError
from tf2jax.formats.archives import DAMAGE
from tf2jax.formats.files import PathLike, atomic_write, os_errors
from tf2jax.formats.tensors import as_array

_LENGTHS, _DTYPE = "::lengths", "::dtype"
# NumPy reads the header of an array as a Python literal. The tokenizer can raise SystemError.
_BAD_HEADER = (LookupError, SyntaxError, SystemError, TypeError, tokenize.TokenError)


def write_npz(path: PathLike, tensors: Mapping[str, np.ndarray]) -> None:
    """Replaces the file whole, or not at all."""
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, tensor in tensors.items():
            for suffix, array in _encode(name, np.asarray(tensor)).items():
                with archive.open(f"{name}{suffix}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def _encode(name: str, tensor: np.ndarray) -> dict[str, np.ndarray]:
    dtype = as_dtype(tensor.dtype)
    if dtype is DType.string:
        strings = tensor.ravel().tolist()
        if not all(isinstance(item, bytes) for item in strings):
            raise UnimplementedError(f"{name} is a resource or variant, which a file cannot hold")
        entries = {"": np.array(strings, bytes).reshape(tensor.shape)}
        if any(item.endswith(b"\0") for item in strings):
            entries[_LENGTHS] = np.array(list(map(len, strings)), np.int64).reshape(tensor.shape)
        return entries
    if tensor.dtype.type.__module__ == "numpy":
        return {"": tensor}
    wide = np.float32 if dtype.is_floating else np.int8
    return {"": tensor.astype(wide), _DTYPE: np.array(dtype.name)}


def read_arrays(path: PathLike) -> np.ndarray | dict[str, np.ndarray]:
    """The tensor in an .npy file, or the named tensors in an .npz."""
    with os_errors(f"cannot read {path}"), open(path, "rb") as file:
        try:
            if not file.peek(6).startswith((b"\x93NUMPY", b"PK")):
                raise ValueError("it is not an .npy or .npz file; write one with numpy.save")
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return _decode("", {"": loaded})
            entries = dict(loaded)
            names = [name for name in entries if not name.endswith((_LENGTHS, _DTYPE))]
            return {name: _decode(name, entries) for name in names}
        except (Error, MemoryError, *DAMAGE, *_BAD_HEADER) as error:
            problem = str(error)
            if "allow_pickle" in problem:
                problem = "it holds pickled objects; save strings with .astype(bytes)"
            raise InvalidArgumentError(f"cannot read {path}: {problem}") from None


def _decode(name: str, entries: Mapping[str, np.ndarray]) -> np.ndarray:
    if not isinstance(entries[name], np.ndarray):
        raise ValueError(f"{name} in it is not an array")
    if entries[name].dtype.kind == "V":
        raise ValueError("it holds records or raw bytes; save bfloat16 with .astype('float32')")
    tensor = as_array(entries[name])
    if name + _DTYPE in entries:
        return as_array(tensor, as_dtype(str(entries[name + _DTYPE])), cast=True)
    if name + _LENGTHS in entries:
        lengths = as_array(entries[name + _LENGTHS], DType.int64, cast=True).ravel().tolist()
        pairs = zip(as_array(tensor, DType.string).ravel().tolist(), lengths, strict=True)
        strings = [item.ljust(length, b"\0") for item, length in pairs]
        return np.array(strings, object).reshape(tensor.shape)
    return tensor
