"""The table from op names to rules, and the decorators that fill it."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

import tf2jax.ops
from tf2jax.errors import AlreadyExistsError
from tf2jax.formats.attr_values import Attrs
from tf2jax.ops.rules import Effect, Rule, Runs

INDEX = Path(__file__).with_name("rule_index.txt")
"""Lets a model import only the rules that it uses; scripts/generate_rule_index.py writes it."""

_RULES: dict[str, Rule] = {}


class Options(TypedDict, total=False):
    ignores: tuple[str, ...]
    widen: bool
    effect: Effect | Callable[[Attrs], Effect]
    state: Callable[[Attrs], np.ndarray]
    cpu_only: bool


class _Decorator:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def __call__[F: Callable[..., Any]](
        self, *op_types: str, **options: Unpack[Options]
    ) -> Callable[[F], F]:
        def register(function: F) -> F:
            for op_type in op_types:
                if op_type in _RULES:
                    raise AlreadyExistsError(f"op {op_type} already has a rule")
                _RULES[op_type] = Rule(op_type, function, self._runs, **options)
            return function

        return register


rule = _Decorator(Runs.ANYWHERE)
"""Registers a rule that compiles, and that also runs on NumPy when given NumPy arrays."""

jax_rule = _Decorator(Runs.JAX)
"""Registers a rule that compiles and is always given JAX arrays."""

host_rule = _Decorator(Runs.HOST)
"""Registers a rule that runs on NumPy between compiled regions."""


def import_rule_modules() -> Iterator[tuple[str, set[str]]]:
    """Imports each module in turn, and yields its name and the ops that this added."""
    for module in pkgutil.walk_packages(tf2jax.ops.__path__, "tf2jax.ops."):
        before = set(_RULES)
        importlib.import_module(module.name)
        yield module.name, _RULES.keys() - before


@functools.cache
def all_rules() -> dict[str, Rule]:
    list(import_rule_modules())
    return _RULES


@functools.cache
def indexed_ops() -> dict[str, str]:
    """The ops whose rules ship with tf2jax, each with the module to import for it."""
    return dict(line.split() for line in INDEX.read_text().splitlines())


def find_rule(op_type: str) -> Rule | None:
    if module := indexed_ops().get(op_type):
        importlib.import_module(f"tf2jax.ops.{module}")
        if op_type in _RULES:
            return _RULES[op_type]
    return all_rules().get(op_type)
