"""Ops on strings: editing, splitting, hashing and encodings."""
