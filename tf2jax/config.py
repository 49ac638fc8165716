"""Settings of `convert` and its siblings, under the names that DeepMind's tf2jax gives them."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from tf2jax.errors import InvalidArgumentError

_settings: dict[str, Any] = {
    "convert_custom_gradient": True,
    "force_const_float32_to_bfloat16": False,
    "force_const_float64_to_bfloat16": False,
    "raise_on_prevent_gradient": True,
    "strict_dtype_check": False,
    "strict_shape_check": True,
    "xlacallmodule_strict_checks": True,
    # The rest steer workarounds that this compiler does not need, and have no effect.
    "disable_assert_in_tensor_list_get_item": False,
    "enable_checkify_for_asserts": False,
    "infer_cumulative_reduction_from_jax2tf": True,
    "infer_relu_from_jax2tf": True,
    "resize_bilinear_precision": "highest",
}
_overrides: ContextVar[dict[str, Any] | None] = ContextVar("overrides", default=None)


class _NoSuchSettingError(InvalidArgumentError, KeyError, ValueError):
    def __str__(self) -> str:
        return self.message  # KeyError would quote it.


def get_config(name: str) -> Any:
    return (_overrides.get() or {}).get(_checked(name), _settings[name])


def update_config(name: str, value: Any) -> None:
    """Changes a setting for the whole process."""
    _settings[_checked(name)] = value


@contextlib.contextmanager
def override_config(name: str, value: Any) -> Iterator[None]:
    """Changes a setting for this thread, until the block ends."""
    token = _overrides.set({**(_overrides.get() or {}), _checked(name): value})
    try:
        yield
    finally:
        _overrides.reset(token)


def current_settings() -> dict[str, Any]:
    return _settings | (_overrides.get() or {})


def _checked(name: str) -> str:
    if name not in _settings:
        choices = ", ".join(sorted(_settings))
        raise _NoSuchSettingError(f"there is no setting {name!r}; the settings are {choices}")
    return name
