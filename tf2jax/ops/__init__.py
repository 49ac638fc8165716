"""One rule per op, one module per family; `registry` imports them all on first use."""
