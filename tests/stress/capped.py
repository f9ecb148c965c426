"""Runs a command on two cores under a cap on its memory: `capped.py MEGABYTES COMMAND...`.

Its peak megabytes and its processor seconds end standard error. A child's peak starts from its
parent's, which is why this is a small process of its own.
"""

import os
import resource
import sys

cap = int(sys.argv[1]) * 10**6
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
print(usage.ru_maxrss * 1024 / 10**6, usage.ru_utime + usage.ru_stime, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
