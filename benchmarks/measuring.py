"""Measuring a whole process, and showing a ratio beside its target."""

import compileall
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output: bytes


def compile_source() -> None:
    """As pip does when it installs. In a checkout, each run might otherwise compile the source again."""
    for package in ("shadow", "comparators", "consumers", "rollout"):
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)


def measure(*command: str | Path) -> Usage:
    """Run a command to its end, start-up and imports included."""
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def cpu_seconds(pid: int) -> float:
    """The CPU time that a running process has used so far. Only Linux tells."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def show(name: str, ratio: float, *, at_least: float | None = None, at_most: float | None = None) -> bool:
    met = (at_least is None or ratio >= at_least) and (at_most is None or ratio <= at_most)
    target = f"at least {at_least}" if at_least is not None else f"at most {at_most}"
    print(f"{name}: {ratio:.2f} (target: {target}) {'met' if met else 'MISSED'}")
    return met
