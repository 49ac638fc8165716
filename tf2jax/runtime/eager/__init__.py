"""Eager execution: contexts, handles and executors."""
