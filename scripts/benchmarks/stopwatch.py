"""Run a command and write its exit code, seconds and peak megabytes to a file.

    python -S stopwatch.py REPORT LIMIT COMMAND...

A child's peak memory starts at its parent's, so the parent has to be a small process like this.
"""

import os
import signal
import sys
import time

report, limit, *command = sys.argv[1:]
started = time.perf_counter()
child = os.posix_spawnp(command[0], command, os.environ)
signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
signal.setitimer(signal.ITIMER_REAL, float(limit))
_, status, usage = os.wait4(child, 0)
seconds = time.perf_counter() - started
signal.setitimer(signal.ITIMER_REAL, 0)
megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
with open(report, "w") as file:  # noqa: PTH123 (pathlib would raise the floor on memory)
    print(os.waitstatus_to_exitcode(status), seconds, megabytes, file=file)
