"""The front ends of speech models."""
