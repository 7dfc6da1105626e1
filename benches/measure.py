"""Times commands and reads their peak memory."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple


class BenchError(Exception):
    """A run that must not be reported as a result."""


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


Job = Callable[[], Cost]


def run(command: Sequence[str | Path], statuses: Sequence[int] = (0,)) -> Cost:
    """Runs a command once, discarding its output.

    Linux carries peak memory across exec, so no figure is below this script's own.
    """
    with tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in statuses:
            errors.seek(0)
            raise BenchError(
                f"{shlex.join(map(str, command))} exited with {process.returncode}\n"
                + errors.read(4096).decode(errors="replace")
            )
    return Cost(seconds, usage.ru_maxrss / 1024)


def best_of(runs: int, label: str, jobs: Sequence[Job]) -> list[Cost]:
    """Each job's least time and greatest memory. Jobs take turns, so drift affects all alike."""
    print(f"measuring: {label}", file=sys.stderr)
    rounds = [[job() for job in jobs] for _ in range(runs)]
    return [
        Cost(min(c.seconds for c in costs), max(c.mebibytes for c in costs))
        for costs in zip(*rounds, strict=True)
    ]
