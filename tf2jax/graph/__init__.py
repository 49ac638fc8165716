"""The in-memory graph, its function library and the OpDef registry."""
