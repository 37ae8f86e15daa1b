"""What the staged incidents of `cgperf why` are made of."""

import itertools
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

from harness.cgroups import IN_GUEST, Cgroups
from harness.services import PostgreSQL, Redis, Service

VICTIM = "slice/victim"
HERE, ELSEWHERE = 1, 0  # the service's CPU, and its client's
MIB = 1 << 20
XZ = "sh", "-c", "exec xz -1 </dev/urandom >/dev/null"

Act = Callable[[Cgroups, Service], object]


def name_in(cause: dict) -> str:
    return cause.get("neighbour") or cause.get("function", "")


@dataclass
class Incident:
    """`right` has each right first cause: its kind, and a pattern for its name.

    It is empty for a healthy service. If it has two, both must be found.
    """

    name: str
    service: type[Service]
    acts: list[Act]
    right: dict[str, str]
    cpu: int | None = HERE
    is_busy: bool = False  # it is healthy, but may be said to run its code
    guest: tuple[str, ...] = ()  # options for the x86 guest, if it must run there

    def is_right(self, causes: list[dict]) -> bool:
        if not self.right:
            return [cause["kind"] for cause in causes] in ([], ["code"] * self.is_busy)
        found = {cause["kind"]: name_in(cause) for cause in causes[: len(self.right)]}
        return found.keys() == self.right.keys() and all(
            re.search(pattern, found[kind]) for kind, pattern in self.right.items()
        )


def load(connections: int, cpu: int | None = ELSEWHERE) -> Act:
    """The service's usual benchmark, or with 0 connections a light load."""
    return lambda _, service: service.load(connections, cpu)


def ask(path: str, connections: int, cpu: int | None = ELSEWHERE) -> Act:
    return lambda _, shop: shop.ask(path, connections, cpu)


def upstream(_cgroups: Cgroups, shop: Service) -> None:
    shop.start_upstream(ELSEWHERE)


def neighbour(name: str, *command: object, cpu: int | None = HERE) -> Act:
    """It gets the same share of the CPU as the service, as under systemd."""

    def act(cgroups: Cgroups, _service: Service) -> None:
        cgroups.control("cpu", name)
        cgroups.run(name, *command, cpu=cpu)

    return act


def limit(name: str, cpus: float) -> Act:
    return lambda cgroups, _: cgroups.limit(name, cpus)


def memory_limit(mib: int) -> Act:
    return lambda cgroups, _: cgroups.limit_memory(VICTIM, mib)


def client(command: Callable[[Service], list[object]]) -> Act:
    return lambda cgroups, service: service.clients.append(
        cgroups.run("client", *command(service), cpu=ELSEWHERE)
    )


def queries(sql: str, connections: int) -> Act:
    def command(service: PostgreSQL) -> list[object]:
        script = service.folder / f"{len(service.clients)}.sql"
        script.write_text(sql)
        return [*service.client(connections), "-f", script]

    return client(command)


def large_catalog(_cgroups: Cgroups, shop: Service) -> None:
    """A file of 512 MiB that is not in the page cache."""
    with (shop.folder / "catalog").open("wb") as file:
        for _ in range(512):
            file.write(os.urandom(MIB))
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def redis_cli(*words: object) -> Act:
    return lambda _, redis: subprocess.run(
        ["redis-cli", "-p", str(redis.port), *map(str, words)],
        check=True,
        capture_output=True,
    )


def redis_benchmark(*words: object) -> Act:
    return client(lambda redis: ["redis-benchmark", "-p", redis.port, "-l", *words])


def gzipped_pages(cgroups: Cgroups, nginx: Service) -> None:
    (nginx.folder / "index.html").write_text(os.urandom(100000).hex())
    client(lambda _: [*nginx.client(4), "-H", "Accept-Encoding: gzip"])(cgroups, nginx)


def swap_on_ram_disks(_cgroups: Cgroups, _service: Service) -> None:
    """Each has 16 MiB."""
    assert IN_GUEST
    for disk, command in itertools.product(range(8), ("mkswap", "swapon")):
        subprocess.run([command, f"/dev/ram{disk}"], check=True, capture_output=True)


class StallingRedis(Redis):
    """The guest's simulated PMU takes a task's CPI from its name."""

    def prepare(self) -> list[object]:
        program, *arguments = super().prepare()
        (self.folder / "cpi-300").symlink_to(shutil.which(program))
        return [self.folder / "cpi-300", *arguments]
