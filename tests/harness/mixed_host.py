"""A host with services, a container, a login, short jobs and work in no target."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from harness.cgroups import Cgroups
from harness.host_root import HostRoot
from harness.services import Nginx, PostgreSQL, Redis

ID = "c" * 64
USER = "user.slice/user-1000.slice"

# The default targets that lie under no other. The rootless container does.
OUTERMOST = (
    "service-redis",
    "service-postgresql",
    "docker-web",
    "user-1000",
    "service-job",
)

# Like a socket unit, it starts a new cgroup for each short piece of work.
JOBS = """
while i=$((i + 1)); job=$0/job@$i-$$-0.service; mkdir "$job"; do
    sh -c 'echo $$ >"$0/cgroup.procs"; sleep 0.03; seq 3000000 >/dev/null' "$job"
    rmdir "$job"
done
"""


@contextlib.contextmanager
def mixed_host(folder: Path, cgroups: Cgroups) -> Iterator[HostRoot]:
    host = HostRoot(folder / "host", cgroups.dir)
    (host.path / "proc/stat").symlink_to("/proc/stat")
    host.write(f"var/lib/docker/containers/{ID}/config.v2.json", {"Name": "/web"})
    with (
        Redis(cgroups, "system.slice/redis.service", None) as redis,
        PostgreSQL(cgroups, "system.slice/postgresql.service", None) as postgresql,
        Nginx(cgroups, f"system.slice/docker-{ID}.scope", None) as nginx,
    ):
        redis.load(0, None, f"{USER}/session-1.scope")
        postgresql.load(0, None, f"{USER}/user@1000.service/libpod-{ID}.scope")
        nginx.load(0, None, "stray")
        cgroups.run(
            "launcher", "sh", "-c", JOBS, cgroups.make("system.slice/jobs.slice")
        )
        yield host
