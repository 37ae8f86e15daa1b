"""A folder for HostRoot, with its own /run and /var, and the real CPUs."""

import json
from pathlib import Path


class HostRoot:
    """The hierarchy is a link to real cgroups, or else plain folders."""

    def __init__(self, path: Path, cgroups: Path | None = None) -> None:
        self.path = path
        self.hierarchy = path / "sys/fs/cgroup"
        self.write(
            "proc/self/mountinfo", "1 0 0:1 / /sys/fs/cgroup rw - cgroup2 x rw\n"
        )
        (path / "run").mkdir()
        (path / "sys/fs").mkdir(parents=True)
        for name in "sys/devices", "sys/bus":
            (path / name).symlink_to(f"/{name}")
        if cgroups:
            self.hierarchy.symlink_to(cgroups)
        else:
            self.write("sys/fs/cgroup/cgroup.procs", "")
        self.option = f'HostRoot "{path}"\n'

    def write(self, name: str, content: object) -> None:
        """Anything but a string is written as JSON."""
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))

    def cgroup(self, *paths: str) -> None:
        for path in paths:
            (self.hierarchy / path.lstrip("/")).mkdir(parents=True, exist_ok=True)
