"""Imports point one way through the package."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import gpuseg

#: A part may import only from later lines.
LAYERS = """
    __main__
    cli
    bench
    __init__
    shared_range
    tiled
    batch cluster
    graph
    methods draw metrics regions
    stages.tallies
    stages.shifting
    stages.regions
    stages.spectral
    stages.merging
    stages.points stages.filters
    stages
    inputs
    io
    boxes
    backend
    twins
    backend.sources checks lazy
"""
DEPTH = {part: depth for depth, line in enumerate(LAYERS.splitlines()) for part in line.split()}
ROOT = Path(gpuseg.__file__).parent
MODULES = {".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path for path in ROOT.rglob("*.py")}


def part_of(name):
    """Names that are in no listed part are the package's own, as ``gpuseg.__version__`` is."""
    return max((part for part in DEPTH if f"{name}.".startswith(f"gpuseg.{part}.")), key=len, default="__init__")


def imports_of(module):
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{source}.{alias.name}" for alias in node.names)


def test_every_module_has_a_layer():
    unplaced = {module for module in MODULES if part_of(module) in ("__init__", "stages")}
    assert unplaced == {"gpuseg.__init__", "gpuseg.stages.__init__"}
    assert set(map(part_of, MODULES)) == set(DEPTH)


def test_imports_point_down():
    upward = [
        f"{module} imports {name}"
        for module in MODULES
        for name in imports_of(module)
        if name.partition(".")[0] == "gpuseg"
        and part_of(name) != part_of(module)
        and DEPTH[part_of(name)] <= DEPTH[part_of(module)]
    ]
    assert upward == []
