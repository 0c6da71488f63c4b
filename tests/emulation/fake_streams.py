"""Streams, events and pinned memory for the stand-in for CuPy."""
