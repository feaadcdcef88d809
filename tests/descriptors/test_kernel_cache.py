import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import descriptors

KERNEL_MODULE = """
from numba import njit
from descriptors import constants
from descriptors.constants import TABLE
from descriptors.helper import get_offset

@njit(cache=True)
def compute_sum():
    return constants.SCALAR + TABLE[0] + get_offset()
"""
HELPER_MODULE = """
from numba import njit

@njit(cache=True)
def get_offset():
    return {}
"""
SCRIPT = """
import numba
from descriptors.kernel import compute_sum
print(compute_sum(), sum(compute_sum.stats.cache_hits.values()))
"""


@pytest.mark.slow
def test_kernel_is_recompiled_only_after_change_in_dependency(tmp_path):
    (package := tmp_path / "descriptors").mkdir()
    for name in ("__init__.py", "kernel_cache.py"):
        shutil.copy(Path(descriptors.__file__).with_name(name), package)
    (package / "kernel.py").write_text(KERNEL_MODULE)
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}

    def run_kernel(scalar, element, offset):
        """Return the kernel's result and its cache hit count."""
        (package / "helper.py").write_text(HELPER_MODULE.format(offset))
        (package / "constants.py").write_text(
            f"import numpy\nSCALAR = {scalar}\nTABLE = numpy.array([{element}])"
        )
        command = [sys.executable, "-B", "-c", SCRIPT]
        output = subprocess.check_output(command, cwd=tmp_path, env=environment)
        return tuple(map(int, output.split()))

    assert run_kernel(1, 10, 100) == (111, 0)
    assert run_kernel(1, 10, 100) == (111, 1)
    assert run_kernel(2, 10, 100) == (112, 0)
    assert run_kernel(2, 20, 100) == (122, 0)
    assert run_kernel(2, 20, 200) == (222, 0)
