"""Where a loaded model came from: enough to start a second copy of it, here or in TensorFlow."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tf2jax.errors import Error
from tf2jax.formats import archives
from tf2jax.formats.meta_graphs import find_model_file


class Location:
    """The graph file behind a path. An archive stays unpacked for as long as this object lives."""

    def __init__(self, path: str) -> None:
        self.path = self._root = path
        if not archives.is_archive(path):
            self.file = find_model_file(path)
            return
        folder = self._root = tempfile.mkdtemp(prefix="tf2jax-")
        remove = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        try:
            archives.unpack(path, folder)
            self.file = find_model_file(folder)
        except Error as error:
            remove()
            raise type(error)(self.as_given(error.message)) from None

    def as_given(self, text: str) -> str:
        """The text, with the archive's path in place of the folder that it is unpacked in."""
        return text.replace(self._root, self.path)


@dataclass
class Source:
    location: Location
    kind: str  # GraphDef, MetaGraph or SavedModel
    tag_sets: list[list[str]]
    checkpoint: str | None
    load_seconds: float = 0.0
    # The runs that fill its variables and tables: the nodes' names and the feeds.
    start_up: list[tuple[Sequence[str], Mapping[str, bytes]]] = field(default_factory=list)

    def __str__(self) -> str:
        return f"the {self.kind} {self.location.path}"
