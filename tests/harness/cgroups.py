"""Real cgroups under one parent, and processes of our own in them."""

import itertools
import os
import signal
import subprocess
from pathlib import Path

from harness import WORKLOAD, cpu_seconds, wait_for

_serial = itertools.count()


def find_hierarchy() -> tuple[Path, int]:
    """The mount that has perf_event, and its version."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    for _, point, kind, options, *_ in mounts:
        if kind == "cgroup" and "perf_event" in options.split(","):
            return Path(point), 1
    return next(Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), 2


class Workload(subprocess.Popen):
    """A run of tests/workload.c."""

    def ready(self) -> "Workload":
        assert self.stdout.readline() == b"ready\n"
        return self

    def tell(self) -> None:
        self.stdin.write(b"\n")
        self.stdin.flush()

    def step(self) -> None:
        """Has it do its piece of work once."""
        self.tell()
        self.ready()

    def wait_until_asleep(self) -> "Workload":
        """After saying that it is ready, it still runs for a moment."""
        call = Path(f"/proc/{self.pid}/syscall")
        wait_for(lambda: call.read_text() != "running\n", "a workload to sleep")
        return self

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.pid)

    def pause(self) -> None:
        self.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)

    def resume(self) -> None:
        self.send_signal(signal.SIGCONT)

    def tids(self) -> set[int]:
        return set(map(int, os.listdir(f"/proc/{self.pid}/task")))

    def end(self) -> None:
        self.kill()
        self.wait()
        self.stdin.close()
        self.stdout.close()


class Cgroups:
    """Names are relative to the parent, whose path from the root is `path`."""

    def __init__(self, suffix: str = "") -> None:
        self.mount, self.version = find_hierarchy()
        self.path = f"/cgperf-test-{os.getpid()}-{next(_serial)}{suffix}"
        self.dir = self.mount / self.path[1:]
        self.dir.mkdir()
        self.workloads: list[Workload] = []

    def __enter__(self) -> "Cgroups":
        return self

    def __exit__(self, *_: object) -> None:
        for workload in self.workloads:
            workload.end()
        self.remove("")

    def make(self, *names: str) -> Path:
        for name in names:
            (self.dir / name).mkdir(parents=True, exist_ok=True)
        return self.dir / names[-1]

    def remove(self, name: str) -> None:
        command = ["find", self.dir / name, "-depth", "-type", "d", "-delete"]
        wait_for(
            lambda: (
                subprocess.run(command, capture_output=True, check=False).returncode
                == 0
            ),
            f"the cgroup {name} to empty",
        )

    def move(self, workload: subprocess.Popen, name: str) -> None:
        (self.make(name) / "cgroup.procs").write_text(str(workload.pid))

    def bury(self, workload: subprocess.Popen, name: str, levels: list[str]) -> None:
        """Moves it into a new chain of cgroups, whose path may be of any length."""
        folder = os.open(self.make(name), os.O_RDONLY)
        for level in levels:
            os.mkdir(level, dir_fd=folder)
            above, folder = folder, os.open(level, os.O_RDONLY, dir_fd=folder)
            os.close(above)
        Path(f"/proc/self/fd/{folder}/cgroup.procs").write_text(str(workload.pid))
        os.close(folder)

    def start(
        self, name: str, *mode: object, cpu: int | None = None, cpi: float = 0
    ) -> Workload:
        """Returns once it is in the cgroup. `cpi` is for the x86 guest's PMU."""
        command = [WORKLOAD]
        if cpu is not None:
            command += ["-c", cpu]
        if cpi:
            command += ["-n", f"cpi-{round(100 * cpi):03}"]
        command += ["-j", self.make(name), *mode]
        workload = Workload(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.workloads.append(workload)
        procs = self.dir / name / "cgroup.procs"
        wait_for(
            lambda: (
                str(workload.pid) in procs.read_text().split()
                or workload.poll() is not None
            ),
            f"a workload to enter {name}",
        )
        return workload

    def usage_seconds(self, name: str) -> float:
        """From cpu.stat, on cgroup v2."""
        return int((self.dir / name / "cpu.stat").read_text().split()[1]) / 1e6

    def block(self, match: str = "*", name: str = "%{1}", more: str = "") -> str:
        """A <Cgroups> block for cgroups under the parent."""
        return (
            f'<Cgroups>\nMatch "{self.path}/{match}"\nName "{name}"\n{more}\n'
            "</Cgroups>\n"
        )
