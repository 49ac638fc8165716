"""The syntax of node and tensor names."""

import itertools
import re
from collections.abc import Callable

from tf2jax.errors import InvalidArgumentError

CONTROL = -1  # the output index of `^node`

_NODE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_./>-]*")


def split_tensor_name(name: str) -> tuple[str, int]:
    """The node and output index in `node`, `node:3` or `^node`."""
    if name.startswith("^"):
        return name[1:], CONTROL
    node, colon, index = name.rpartition(":")
    return (node, int(index)) if colon and index.isdecimal() and len(index) < 10 else (name, 0)


def check_node_name(name: str, *, allow_internal: bool = False) -> None:
    """Internal names may start with an underscore."""
    if not isinstance(name, str) or not _NODE_NAME.fullmatch(
        "x" + name[1:] if allow_internal and name.startswith("_") else name
    ):
        raise InvalidArgumentError(
            f"{name!r} is not a valid node name: start with a letter, digit or dot, "
            "and go on with those or with _ / - >"
        )


def first_free(name: str, is_taken: Callable[[str], bool]) -> str:
    """`name`, or else the first of `name_1`, `name_2`, ... that is not taken."""
    numbered = (f"{name}_{number}" for number in itertools.count(1))
    return next(itertools.filterfalse(is_taken, itertools.chain([name], numbered)))
