"""Lists the valid names in an error about a wrong one."""

import difflib
from collections.abc import Collection

_MOST = 20


def list_choices(names: Collection[str], wanted: str | None = None) -> str:
    """All the names if they are few, else those most like `wanted`, or else the first."""
    shown = list(names)[:_MOST]
    if len(names) > _MOST and wanted is not None:
        containing = [name for name in names if wanted.lower() in name.lower()][:5]
        similar = difflib.get_close_matches(wanted, list(names), 5)
        shown = list(dict.fromkeys(similar + containing)) or shown[:5]
    rest = f" and {len(names) - len(shown)} more" if len(shown) < len(names) else ""
    return (", ".join(shown) or "none") + rest
