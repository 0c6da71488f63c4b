"""A strict stand-in for the parts of cupyx that gpuseg uses."""

MODULES = {}
