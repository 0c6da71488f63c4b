"""The cache of compiled loops belongs to the exact sources, and no state of it costs more than time."""

import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import caching

import gpuseg
from gpuseg.twins._fingerprint import fingerprint
from gpuseg.twins._jit import twin

LOOP = """
from gpuseg.backend.sources import constant
from gpuseg.twins._jit import twin
from gpuseg.twins._outer import outer
WARP = constant("prelude.cuh", "WARP")
@twin
def through_helpers():
    return outer()
@twin
def from_header():
    return WARP
@twin
def by_itself():
    return 5
def times(factor):
    return twin(lambda x: factor * x)
"""
HELPER = "from gpuseg.twins._jit import inline\n{}\n@inline\ndef {}():\n    return {}\n"
IMPORT = "from gpuseg.twins.loop import *; "
RUN = "print(*[(f(), bool(f.stats.cache_hits)) for f in (through_helpers, from_header, by_itself)])"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A copy of the package, with loops that compile quickly."""
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    root = Path(gpuseg.__file__).parent
    twins = shutil.copytree(root / "twins", tmp_path / "gpuseg/twins", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "gpuseg/backend").mkdir()
    (tmp_path / "gpuseg/__init__.py").touch()
    shutil.copy(root / "backend/sources.py", tmp_path / "gpuseg/backend")
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/prelude.cuh").write_text("constexpr int WARP = 32;")
    (twins / "loop.py").write_text(LOOP)
    (twins / "_outer.py").write_text(HELPER.format("from gpuseg.twins._inner import inner", "outer", "inner()"))
    (twins / "_inner.py").write_text(HELPER.format("", "inner", 1))
    return tmp_path


def start(install, code):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-B", "-c", IMPORT + code], cwd=install, text=True, **pipes)


def output(process):
    return process.communicate("\n")[0].strip()


def test_an_upgrade_recompiles_just_what_it_changed_even_under_a_running_process(install):
    with start(install, "from_header(), by_itself(); print(flush=True); input(); " + RUN) as old:
        old.stdout.readline()
        (install / "gpuseg/twins/_inner.py").write_text(HELPER.format("", "inner", 2))
        (install / "kernels/prelude.cuh").write_text("constexpr int WARP = 64;")
        assert output(old) == "(1, False) (32, False) (5, False)"
    assert output(start(install, RUN)) == "(2, False) (64, False) (5, True)"
    assert len(list(install.rglob("*through_helpers*"))) == 1


def test_processes_that_compile_variants_at_once_never_mix_them(install):
    # Each stops just before its first file takes its place, until the other has got as far.
    pause = "import os; move = os.replace; os.replace = lambda *a: (print(flush=True), sys.stdin.read(), move(*a)); "
    both = [start(install, f"import sys; {pause} print(times({factor})(1))") for factor in (1, 3)]
    for process in both:
        process.stdout.readline()
    assert [output(process) for process in both] == ["1", "3"]
    again = "loops = times(1), times(3); print(*[(f(1), bool(f.stats.cache_hits)) for f in loops * 2])"
    assert output(start(install, again)) == "(1, True) (3, True) (1, True) (3, True)"


def double(x):
    return 2 * x


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:900] + bytes(900) + b[1800:]])
def test_a_damaged_file_is_replaced(folder, damage):
    twin(double)(1)
    for file in folder.rglob("*.nb?"):
        file.write_bytes(damage(file.read_bytes()))
    for hits in 0, 1:
        loop = twin(double)
        assert (loop(4), len(loop.stats.cache_hits)) == (8, hits)


def test_a_full_disk_costs_only_time(folder):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        result = twin(double)(4)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert result == 8
    assert not [path for path in folder.rglob("*") if path.is_file()]


def test_works_where_no_folder_can_hold_compiled_code(monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert twin(double)(1) == 2


def test_a_loop_depends_on_the_modules_that_it_uses_and_no_others():
    from gpuseg.twins.join_pairs import join_pairs
    from gpuseg.twins.multiply_rows import multiply_rows

    assert {Path(file).stem for file in fingerprint(join_pairs).files} == {"join_pairs", "_union_find"}
    assert "_simd" in {Path(file).stem for file in fingerprint(multiply_rows).files}
    assert fingerprint(np.arange(9999)).values != fingerprint(np.arange(9999) % 9998).values
