"""Neighbours, windows and modes among points."""
