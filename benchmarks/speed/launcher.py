"""Runs a command, and prints its exit status, seconds and peak bytes.

A process inherits its parent's peak memory, so measured ones are started from this script, which imports nothing large.
"""

import os
import sys
import time

start = time.perf_counter()
silenced = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silenced), 0)
unit = 1 if sys.platform == "darwin" else 1024
print(os.waitstatus_to_exitcode(status), time.perf_counter() - start, usage.ru_maxrss * unit)
