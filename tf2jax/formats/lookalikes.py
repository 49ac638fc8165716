"""Names the files that users give in place of a graph or a checkpoint, and says what to do."""

import re

EXPORT_KERAS = "export it with model.export(folder), and give that folder"
SAVED_MODEL_EXTRAS = ("fingerprint.pb", "keras_metadata.pb")
LFS_START = b"version https://git-lfs"
LFS_POINTER = "a Git LFS pointer; fetch the real file with `git lfs pull`"
_NO_TENSORFLOW = "give the TensorFlow model that it was converted from"
_BY_START = {
    rb"\s*\Z": "empty",
    rb"....TFL3": f"a TensorFlow Lite model; {_NO_TENSORFLOW}",
    rb"\x89HDF": f"a Keras HDF5 file; {EXPORT_KERAS}",
    rb"PK\x03\x04": f"a zip archive; unpack it or, if it is a .keras model, {EXPORT_KERAS}",
    rb"\x1f\x8b|.{257}ustar": "an archive; unpack it first",
    rb"\x93NUMPY": "a NumPy array",
    # Its IR version, then the name of its producer or else its graph, which opens with a node.
    rb"\x08[\x03-\x1f](\x12.[ -~]{2}|\x3a[\x80-\xff]*.\x0a)": f"an ONNX model; {_NO_TENSORFLOW}",
    rb'.{4}\0{4}\{"': "a safetensors file, which holds weights and no graph",
    rb"\x80[\x02-\x05]": "a Python pickle, which tf2jax never loads",
    LFS_START: LFS_POINTER,
    rb"(?i:\s*<(!doctype|html))": "a web page; download the raw file instead",
    rb'\s*\{\s*"': "JSON; TensorFlow.js models and Keras configurations are not supported",
    rb"\xff\xfe|\xfe\xff": "UTF-16 text; save it as UTF-8",
    rb"model_checkpoint_path": "a list of checkpoints; give the folder that it is in",
}


def identify(head: bytes) -> str | None:
    """What a file with this start is, in words that follow "it is"."""
    found = (text for start, text in _BY_START.items() if re.match(start, head, re.DOTALL))
    return next(found, None)
