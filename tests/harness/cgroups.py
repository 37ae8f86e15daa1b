"""Real cgroups under one parent, and processes of our own in them."""

import itertools
import os
import signal
import subprocess
from pathlib import Path

from harness import WORKLOAD, cpu_seconds, wait_for

_serial = itertools.count()
IN_GUEST = "CGPERF_MACHINE" in os.environ


def find_hierarchy() -> tuple[Path, int]:
    """The mount that has perf_event, and its version."""
    if mount := _v1_mount("perf_event"):
        return mount, 1
    return next(Path(mount[1]) for mount in _mounts() if mount[2] == "cgroup2"), 2


def _mounts() -> list[list[str]]:
    return [line.split() for line in Path("/proc/mounts").read_text().splitlines()]


def _v1_mount(controller: str) -> Path | None:
    for _, point, kind, options, *_ in _mounts():
        if kind == "cgroup" and controller in options.split(","):
            return Path(point)
    return None


def _remove_tree(top: Path) -> None:
    command = ["find", top, "-depth", "-type", "d", "-delete"]
    wait_for(
        lambda: (
            subprocess.run(command, capture_output=True, check=False).returncode == 0
        ),
        f"the cgroup {top} to empty",
    )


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

    def answer(self) -> float:
        """The same, for one that prints a number."""
        self.tell()
        number = float(self.stdout.readline())
        self.ready()
        return number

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
        self.twins: dict[str, Path] = {}  # the same parent, in hierarchies of v1

    def __enter__(self) -> "Cgroups":
        return self

    def __exit__(self, *_: object) -> None:
        for workload in self.workloads:
            workload.end()
        self.remove("")
        for twin in self.twins.values():
            _remove_tree(twin)

    def make(self, *names: str) -> Path:
        for name in names:
            (self.dir / name).mkdir(parents=True, exist_ok=True)
        return self.dir / names[-1]

    def remove(self, name: str) -> None:
        _remove_tree(self.dir / name)

    def control(self, controller: str, name: str) -> Path:
        """Puts a cgroup under a controller, and returns the folder of its files.

        Workloads that start in it from now on come under cpu and memory too.
        """
        if (mount := _v1_mount(controller)) is not None:
            self.twins[controller] = mount / self.path[1:]
            (self.twins[controller] / name).mkdir(parents=True, exist_ok=True)
            self.make(name)
            return self.twins[controller] / name
        folder = self.make(name)
        for above in reversed(folder.parents):
            file = above / "cgroup.subtree_control"
            if file.exists() and controller not in file.read_text().split():
                assert above != self.mount or IN_GUEST, f"no {controller} controller"
                file.write_text(f"+{controller}")
        return folder

    def limit(self, name: str, cpus: float) -> None:
        folder = self.control("cpu", name)
        file = "cpu.cfs_quota_us" if "cpu" in self.twins else "cpu.max"
        (folder / file).write_text(str(round(cpus * 100000)))

    def limit_memory(self, name: str, mib: int) -> None:
        file = "memory.limit_in_bytes" if _v1_mount("memory") else "memory.max"
        (self.control("memory", name) / file).write_text(f"{mib}M")

    def make_light(self, name: str) -> None:
        """Gives it the least weight, so that it gets only what others leave."""
        folder = self.control("cpu", name)
        (folder / ("cpu.shares" if "cpu" in self.twins else "cpu.weight")).write_text(
            "2"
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
        for controller in "cpu", "memory":
            if controller in self.twins and (self.twins[controller] / name).is_dir():
                command += ["-j", self.twins[controller] / name]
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

    def run(self, name: str, *command: object, cpu: int | None = None) -> Workload:
        """The same for any program."""
        return self.start(name, "exec", *command, cpu=cpu)

    def usage_seconds(self, name: str) -> float:
        """From cpu.stat, on cgroup v2."""
        return int((self.dir / name / "cpu.stat").read_text().split()[1]) / 1e6

    def block(self, match: str = "*", name: str = "%{1}", more: str = "") -> str:
        """A <Cgroups> block for cgroups under the parent."""
        return (
            f'<Cgroups>\nMatch "{self.path}/{match}"\nName "{name}"\n{more}\n'
            "</Cgroups>\n"
        )
