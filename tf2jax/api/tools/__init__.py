"""Inspects, checks and times loaded models; the command line prints what these return."""
