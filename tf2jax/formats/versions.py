"""The rule by which graphs and checkpoints say which readers may read them."""

from tf2jax.errors import InvalidArgumentError
from tf2jax_protos.graph_pb2 import VersionDef

CHECKPOINT_VERSION = 1


def check_version(versions: VersionDef, ours: int, what: str) -> None:
    if versions.min_consumer > ours or ours in versions.bad_consumers:
        raise InvalidArgumentError(
            f"{what} needs a reader of version {versions.min_consumer} or later, other than "
            f"{list(versions.bad_consumers)}; this tf2jax reads version {ours}"
        )
