"""Debian's Podman and containerd, in the guest, on a root made of busybox."""

import shutil
import subprocess

import pytest
from harness import stop, wait_for
from pytest import approx

pytestmark = pytest.mark.on("wide")


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture
def rootfs(tmp_path):
    """busybox as /bin/sh, and a script whose name gives it a CPI of 2.5."""
    (tmp_path / "root/bin").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), tmp_path / "root/bin/sh")
    script = tmp_path / "root/bin/cpi-250"
    script.write_text("#!/bin/sh\nwhile :; do :; done\n")
    script.chmod(0o755)
    for folder in "/var/lib/containers", "/var/lib/containerd", "/run/containerd":
        run("mount", "-m", "-t", "tmpfs", "tmpfs", folder)
    return tmp_path / "root"


def expect(daemon, name):
    read = daemon.until(lambda read: read.get((name, "os-cpus"), 0) > 0.3, name)
    assert read.targets() == {name}
    assert daemon.fresh()[0][name, "core-cpi"] == approx(2.5, rel=0.01)
    assert set().union(*(read.targets() for read in daemon.reads)) == {name}


def test_podman(collectd, rootfs):
    podman = ["podman", "--cgroup-manager=cgroupfs", "--events-backend=none"]
    podman += ["--runtime=crun"]
    daemon = collectd("")
    options = ["-d", "--name=web", "--network=none", "--ulimit=host", "--rootfs"]
    run(*podman, "run", *options, rootfs, "/bin/cpi-250")
    try:
        expect(daemon, "podman-web")
    finally:
        run(*podman, "rm", "--force", "--time=0", "web")
    daemon.until(lambda read: not read.targets())


def test_containerd(collectd, rootfs, tmp_path):
    config = tmp_path / "containerd.toml"
    config.write_text('version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n')
    server = subprocess.Popen(["containerd", "-c", config], stderr=subprocess.DEVNULL)
    try:
        wait_for(
            lambda: subprocess.run(["ctr", "version"], check=False).returncode == 0,
            "containerd",
        )
        daemon = collectd("")
        options = ["-d", "--null-io", "--runc-binary=crun", "--rootfs"]
        run("ctr", "run", *options, rootfs, "web", "/bin/cpi-250")
        try:
            expect(daemon, "containerd-web")
        finally:
            run("ctr", "task", "rm", "--force", "web")
    finally:
        stop(server)
