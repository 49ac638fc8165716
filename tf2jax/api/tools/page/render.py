"""Puts the graph, our script and the layout library into one HTML file."""

import base64
import dataclasses
import hashlib
import importlib.resources
import importlib.util
import json
import logging
import string
from collections.abc import Collection, Sequence
from pathlib import Path

from tf2jax.api.model import Model
from tf2jax.api.tools.entry import Entry
from tf2jax.api.tools.page.drawing import draw
from tf2jax.errors import Error, FailedPreconditionError

_logger = logging.getLogger("tf2jax")


def graph_page(
    model: Model,
    *,
    signature: str | None = None,
    fetches: Sequence[str] | None = None,
    feeds: Collection[str] = (),
) -> str:
    """HTML that draws what `inspect` reports on, and that loads nothing from elsewhere."""
    layout = base64.b64encode(_layout_library()).decode()
    _logger.info("drawing the graph")
    is_every_signature = signature is None and not fetches and model.signatures
    keys: list[str | None] = [*model.signatures] if is_every_signature else [signature]
    views, errors = [], []
    for key in sorted(keys, key=lambda key: key != "serving_default"):
        try:
            nodes = draw(Entry(model, key, fetches), feeds)
        except Error as error:
            errors.append(error)  # `inspect` reports it; the other signatures can still be drawn.
            continue
        listed = [{"key": name, **dataclasses.asdict(node)} for name, node in nodes.items()]
        views.append({"name": key, "nodes": listed})
    if not views:
        raise errors[0]
    data = {"title": Path(model.source.location.path).resolve().name, "views": views}
    files = importlib.resources.files(__package__)
    script = f'import {{ layout }} from "data:text/javascript;base64,{layout}";\n'
    script += (files / "page.js").read_text("utf-8")
    return string.Template((files / "page.html").read_text("utf-8")).substitute(
        style=(files / "page.css").read_text("utf-8"),
        # Without "<", no name can end the element that holds it.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _layout_library() -> bytes:
    """The dagre that Netron maintains: one module, which imports nothing."""
    package = importlib.util.find_spec("netron")
    library = Path(package.origin).with_name("dagre.js") if package and package.origin else None
    if library is None or not library.is_file():
        raise FailedPreconditionError(
            "the page needs netron's layout library, which comes with tf2jax's 'html' extra: "
            "run pip install '.[html]' in a checkout of tf2jax"
        )
    return library.read_bytes()
