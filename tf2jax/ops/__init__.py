"""One rule per op, one module per family; `registry` imports each when it is needed."""
