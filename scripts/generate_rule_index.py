"""Regenerates the list of the module that holds each op's rule.

uv run scripts/generate_rule_index.py
"""

from tf2jax.ops import registry


def main() -> None:
    modules: dict[str, str] = {}
    for module, op_types in registry.import_rule_modules():
        modules |= dict.fromkeys(op_types, module.removeprefix("tf2jax.ops."))
    registry.INDEX.write_text("".join(f"{op} {modules[op]}\n" for op in sorted(modules)))


if __name__ == "__main__":
    main()
