import subprocess
import sys

import numpy as np

from equilib.kernels.cache import load_kernel

SOURCE = "def kernel(totals):\n    tally(totals, 0, 1, number(3.0), 2)\n"
SCRIPT = f"""
import numpy as np
from equilib.kernels.cache import load_kernel
load_kernel({SOURCE!r}, 4)(totals := np.zeros(2))
print(totals.tolist())
"""


def was_cached():
    """Load the kernel as a new process would, and check what it computes."""
    kernel = load_kernel.__wrapped__(SOURCE, 4)
    kernel(totals := np.zeros(2))
    assert totals.tolist() == [6, 18]
    return bool(kernel.stats.cache_hits)


def test_damaged_files_are_replaced(cache):
    assert not was_cached()
    for pattern in ("*.py", "*.nbi", "*.nbc"):
        (path,) = cache.rglob(pattern)
        path.write_bytes(path.read_bytes()[:40])
        was_cached()
        assert was_cached()


def test_nowhere_to_write(cache):
    cache.write_text("a file where the folder should be")
    assert not was_cached()


def test_simultaneous_first_runs(cache):
    runs = [subprocess.Popen([sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert [run.communicate()[0] for run in runs] == ["[6.0, 18.0]\n"] * 2
    assert len(list(cache.rglob("*.py"))) == 1
    was_cached()
    assert was_cached()
