"""Keeps what regions compile to on disk, so that a later process neither traces nor compiles."""

import functools
import logging
import pickle
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import serialize_executable

from tf2jax.compiler.evaluator import Untraceable
from tf2jax.compiler.partition import RegionSpec
from tf2jax.compiler.profiling import is_labelling
from tf2jax.compiler.program import Node, Value
from tf2jax.errors import Error
from tf2jax.runtime.disk_store import DiskStore, configured_store
from tf2jax.runtime.engine import Engine
from tf2jax.runtime.executable import Executable
from tf2jax.runtime.fingerprint import Opaque, compile_digest, program_digest
from tf2jax.sources import sources_changed
from tf2jax_kernels.unmeasured import is_on

_log = logging.getLogger("tf2jax.cache")


class DiskCache:
    """The entries of one region: each is an executable, or the node that tracing stopped at."""

    def __init__(
        self, spec: RegionSpec, inputs: Sequence[Value], weights: Sequence[Value], engine: Engine
    ) -> None:
        self._nodes, self._engine = spec.block.nodes, engine
        self._program = functools.cache(lambda: program_digest(spec, inputs, weights))

    def load_or_build[E: Executable](
        self,
        inputs: Sequence[Any],
        static: Collection[int],
        build: Callable[[], E],
        kind: type[E],
    ) -> E:
        # Reloading has been tested only for the CPU's code.
        may_reload = self._engine.target.platform == "cpu" or is_on("cache")
        store = configured_store() if may_reload else None
        key = self._key(inputs, static) if store else None
        if store is None or key is None or is_labelling():
            return build()
        found = self._load(store, key, kind)
        if isinstance(found, Node):
            raise Untraceable(found)
        if found is not None:
            return found
        try:
            executable = build()
        except Untraceable as failure:
            self._save(store, key, failure.node)
            raise
        self._save(store, key, executable)
        return executable

    def _key(self, inputs: Sequence[Any], static: Collection[int]) -> str | None:
        try:
            key = compile_digest(self._program(), inputs, static, self._engine)
            if _sources_were_current():
                return key
        except (Opaque, Error, OSError) as reason:
            _log.debug("cannot describe a region: %r", reason)
        return None

    def _load[E: Executable](self, store: DiskStore, key: str, kind: type[E]) -> E | Node | None:
        content = store.read(key)
        _log.debug("%s %s", "miss" if content is None else "hit", key)
        if content is None:
            return None
        try:
            entry = pickle.loads(content)
            if isinstance(entry, int):
                return self._nodes[entry]
            state, code = entry
            return kind.restore(state, code and self._load_code(*code), self._engine)
        except Exception as error:  # Whatever is wrong with an entry, compiling replaces it.
            _log.debug("cannot load %s: %r", key, error)
            return None

    def _load_code(self, serialized: bytes, in_tree: Any, out_tree: Any) -> jax.stages.Compiled:
        device = self._engine.device.jax_device
        if b"lapack_" in serialized:
            _bind_lapack()
        compiled: jax.stages.Compiled = serialize_executable.deserialize_and_load(
            serialized, in_tree, out_tree, device.client, [device]
        )
        return compiled

    def _save(self, store: DiskStore, key: str, result: Executable | Node) -> None:
        try:
            if not store.can_write() or sources_changed():
                return
            if isinstance(result, Node):
                entry: Any = self._nodes.index(result)
            else:
                state, compiled = result.parts()
                entry = state, compiled and serialize_executable.serialize(compiled)
            store.write(key, pickle.dumps(entry, pickle.HIGHEST_PROTOCOL))
        except Exception as error:  # Not every executable serialises, and the run needs no entry.
            _log.debug("cannot save %s: %r", key, error)


@functools.cache
def _sources_were_current() -> bool:
    """Asked once, just after their digest is taken."""
    return not sources_changed()


@functools.cache
def _bind_lapack() -> None:
    """jaxlib finds LAPACK when it first lowers a call to it; loaded code would crash before."""
    sharding = jax.sharding.make_single_device_sharding(jax.devices("cpu")[0])
    matrix = jax.ShapeDtypeStruct((2, 2), np.float32, sharding=sharding)
    jax.jit(jax.lax.linalg.cholesky).lower(matrix)
