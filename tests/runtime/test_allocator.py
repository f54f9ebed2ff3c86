import os
import platform
import subprocess
import sys

import pytest

COUNT_FAULTS = """
import resource
from lsa.runtime.memory import set_memory_reuse

for reuse in (True, False):
    set_memory_reuse(reuse)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(50):
        bytearray(1 << 20)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_a_dask_worker_reuses_its_pages_until_its_setting_is_restored():
    worker = {**os.environ, "MALLOC_TRIM_THRESHOLD_": "65536"}
    faults = subprocess.check_output([sys.executable, "-c", COUNT_FAULTS], env=worker)
    reusing, restored = map(int, faults.split())
    assert 10 * reusing < restored
