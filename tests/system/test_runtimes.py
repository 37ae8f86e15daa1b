"""Debian's Docker, LXC, libvirt and Slurm, and Podman without root.

They make cgroups at the root and change the whole machine, so they run only in the
guest. Its init is not systemd, so the daemons make their cgroups themselves.
"""

import contextlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, stop, wait_for

pytestmark = pytest.mark.on("wide")

CGROUPS = Path("/sys/fs/cgroup")
SPIN = "while :; do :; done"


def run(*command):
    output = subprocess.check_output(command, text=True, timeout=PATIENCE)
    return output.strip()


def succeeds(*command):
    result = subprocess.run(command, capture_output=True, timeout=PATIENCE, check=False)
    return result.returncode == 0


@contextlib.contextmanager
def server(*command, ready):
    """Starts a daemon, waits until `ready()` is true, and stops it at the end."""
    process = subprocess.Popen(command)
    try:
        wait_for(lambda: process.poll() is not None or ready(), f"{command} to start")
        assert process.poll() is None, f"{command} has ended"
        yield
    finally:
        stop(process)


def top_cgroups():
    return {path for path in CGROUPS.iterdir() if path.is_dir()}


def remove_cgroup(top):
    """Ends the processes that are left in a tree of cgroups, and removes it."""
    (top / "cgroup.kill").write_text("1")
    command = "find", top, "-depth", "-type", "d", "-delete"
    wait_for(lambda: succeeds(*command), f"the cgroup {top} to empty")


@pytest.fixture(autouse=True)
def clean_machine(cgroups):
    """Gives a runtime empty folders, and cleans up after it for the next test."""
    folders = ["/run", "/home", "/var/cache", "/var/lib", "/var/log"]
    folders += ["/etc/docker", "/etc/libvirt"]
    control = CGROUPS / "cgroup.subtree_control"
    controllers, before = set(control.read_text().split()), top_cgroups()
    for folder in folders:
        run("mount", "-m", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder)
    yield
    for top in top_cgroups() - before:
        remove_cgroup(top)
    for controller in set(control.read_text().split()) - controllers:
        control.write_text(f"-{controller}")
    run("umount", "--lazy", *folders)


@pytest.fixture
def rootfs(clean_machine):
    """A root that has busybox's sh and mkdir, in a place that any user can reach."""
    root = Path("/var/lib/busybox")
    for folder in "bin", "dev", "proc", "sys":
        (root / folder).mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root / "bin/sh")
    (root / "bin/mkdir").symlink_to("sh")
    return root


def expect_busy(daemon, *names):
    """Waits until these targets are busy, and checks that there was never another."""
    daemon.until(
        lambda read: all(read.get((name, "os-cpus"), 0) > 0.3 for name in names),
        f"a busy loop in {names}",
    )
    expect_only(daemon, *names)


def expect_only(daemon, *names):
    assert set().union(*(read.targets() for read in daemon.reads)) == set(names)


def expect_gone(daemon, name):
    """Waits until the target has ended, and checks that it never had another name."""
    daemon.until(lambda read: name not in read.targets(), f"{name} to end")
    expect_only(daemon, name)


@pytest.mark.parametrize("place", ["daemon.json", "command-line"])
def test_docker_with_another_data_root(collectd, rootfs, tmp_path, place):
    data_root = "/var/lib/elsewhere"
    dockerd = ["/usr/sbin/dockerd", "--exec-opt=native.cgroupdriver=cgroupfs"]
    dockerd += ["--storage-driver=vfs", "--bridge=none", "--iptables=false"]
    dockerd += ["--ip-forward=false", "--log-level=warn"]
    if place == "daemon.json":
        Path("/etc/docker/daemon.json").write_text(json.dumps({"data-root": data_root}))
    else:
        dockerd += ["--data-root", data_root]
    docker = "/usr/bin/docker", "--host=unix:///run/docker.sock"
    run("tar", "-C", rootfs, "-cf", tmp_path / "image.tar", ".")

    daemon = collectd("")
    with server(*dockerd, ready=lambda: succeeds(*docker, "version")):
        run(*docker, "import", tmp_path / "image.tar", "busybox")
        options = "-d", "--name=web", "--network=none", "--pull=never"
        container = run(*docker, "run", *options, "busybox", "/bin/sh", "-c", SPIN)
        try:
            assert Path(data_root, "containers", container).is_dir()
            expect_busy(daemon, "docker-web")
        finally:
            run(*docker, "rm", "--force", "web")
        expect_gone(daemon, "docker-web")


def test_lxc_is_one_target_whatever_it_holds(collectd, rootfs):
    """Its init runs busy loops in cgroups that look like a VM's and a Slurm job's."""
    inner = "machine.slice/machine-db.scope", "system.slice/slurmstepd.scope/job_1"
    (rootfs / "init").write_text(f"""#!/bin/sh -e
        for path in {" ".join(inner)}; do
            mkdir -p /sys/fs/cgroup/$path
            (echo 0 >/sys/fs/cgroup/$path/cgroup.procs; {SPIN}) &
        done
        wait
    """)
    (rootfs / "init").chmod(0o755)
    Path("/var/lib/lxc/box").mkdir(parents=True)
    Path("/var/lib/lxc/box/config").write_text(f"""
        lxc.rootfs.path = dir:{rootfs}
        lxc.init.cmd = /init
        lxc.net.0.type = empty
        lxc.mount.auto = proc sys cgroup:rw:force
    """)
    procs = [CGROUPS / "lxc.payload.box" / path / "cgroup.procs" for path in inner]

    daemon = collectd("")
    run("lxc-start", "-n", "box")
    try:
        wait_for(
            lambda: all(file.exists() and file.read_text() for file in procs),
            "the busy loops to enter their cgroups",
        )
        daemon.fresh()
        expect_busy(daemon, "lxc-box")
    finally:
        run("lxc-stop", "-n", "box", "--kill")
    expect_gone(daemon, "lxc-box")


def start_domain_twice(daemon, driver, definition):
    """libvirt puts a number in a domain's cgroup, and each start gets a new one."""
    virsh = "virsh", f"--connect={driver}:///system"
    # The guest's kernel has no security module, and virtlogd is not running.
    Path("/etc/libvirt/qemu.conf").write_text(
        'security_driver = "none"\nstdio_handler = "file"\n'
    )
    Path("/run/domain.xml").write_text(f"""
        <domain type="{driver}">
          <name>web-1</name>
          <memory unit="MiB">64</memory>
          {definition}
        </domain>
    """)
    paths = set()
    with server("/usr/sbin/libvirtd", ready=Path("/run/libvirt/libvirt-sock").exists):
        run(*virsh, "define", "/run/domain.xml")
        for _ in range(2):
            run(*virsh, "start", "web-1")
            try:
                paths.update(CGROUPS.glob(f"machine/*.libvirt-{driver}"))
                expect_busy(daemon, "vm-web-1")
            finally:
                run(*virsh, "destroy", "web-1")
            expect_gone(daemon, "vm-web-1")
    assert len(paths) == 2


def test_libvirt_qemu_keeps_its_name_after_a_restart(collectd):
    # The firmware is 64 KiB of an x86 instruction that jumps to itself.
    Path("/run/firmware").write_bytes(b"\xeb\xfe" * 32768)
    definition = """
        <os>
          <type arch="x86_64" machine="pc">hvm</type>
          <loader type="rom">/run/firmware</loader>
        </os>
    """
    start_domain_twice(collectd(""), "qemu", definition)


@pytest.mark.on("debian")
def test_libvirt_lxc_keeps_its_name_after_a_restart(collectd, rootfs):
    """This driver needs FUSE, which only Debian's kernel has."""
    definition = f"""
        <os>
          <type>exe</type>
          <init>/bin/sh</init><initarg>-c</initarg><initarg>{SPIN}</initarg>
        </os>
        <devices>
          <filesystem><source dir="{rootfs}"/><target dir="/"/></filesystem>
          <console type="pty"/>
        </devices>
    """
    start_domain_twice(collectd(""), "lxc", definition)


@pytest.fixture
def second_address():
    """Slurm's getaddrinfo() finds no IPv4 address if 127.0.0.1 is the only one."""
    run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    yield
    run("ip", "address", "delete", "127.0.0.2/8", "dev", "lo")


def test_slurm(collectd, second_address, tmp_path, monkeypatch):
    (tmp_path / "slurm.conf").write_text("""
        ClusterName=test
        SlurmctldHost=guest(127.0.0.1)
        AuthType=auth/none
        CredType=cred/none
        ProctrackType=proctrack/cgroup
        StateSaveLocation=/var/lib/slurmctld
        SlurmdSpoolDir=/var/lib/slurmd
        FirstJobId=4711
        NodeName=guest NodeAddr=127.0.0.1
        PartitionName=all Nodes=guest Default=YES
    """)
    (tmp_path / "cgroup.conf").write_text("CgroupPlugin=cgroup/v2\nIgnoreSystemd=yes\n")
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    (CGROUPS / "system.slice").mkdir()

    def node_is_idle():
        return run("sinfo", "--noheader", "--format=%T") == "idle"

    daemon = collectd("")
    with (
        server("/usr/sbin/slurmctld", "-D", ready=lambda: succeeds("scontrol", "ping")),
        server("/usr/sbin/slurmd", "-D", ready=node_is_idle),
    ):
        job = run("sbatch", "--parsable", "--output=/dev/null", f"--wrap={SPIN}")
        try:
            expect_busy(daemon, "slurm-4711")
        finally:
            run("scancel", job)
        expect_gone(daemon, "slurm-4711")


@pytest.fixture
def as_user(clean_machine):
    """Starts the systemd of a new user, whose id is 4000.

    Returns the words that run a command as a service of that user.
    """
    run("useradd", "--uid=4000", "--create-home", "alice")
    manager = CGROUPS / "user.slice/user-4000.slice/user@4000.service"
    runtime = Path("/run/user/4000")
    # A user's systemd starts only if this last folder says that init is systemd.
    for folder in manager, runtime, Path("/run/systemd/system"):
        folder.mkdir(parents=True)
    run("chown", "-R", "alice:", manager, runtime)
    enter = "sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', manager
    alice = ["setpriv", "--reuid=alice", "--regid=alice", "--init-groups"]
    alice += ["--reset-env", "env", f"XDG_RUNTIME_DIR={runtime}"]
    systemd = "/lib/systemd/systemd", "--user", "--unit=dbus.socket"
    with server(*enter, *alice, *systemd, ready=(runtime / "bus").exists):
        yield [*alice, "systemd-run", "--user", "--quiet"]
    remove_cgroup(CGROUPS / "user.slice")
    run("userdel", "alice")


@pytest.mark.parametrize("layout", ["enabled", "split"])
def test_rootless_podman(collectd, rootfs, as_user, layout):
    """The container gets a scope of its own, or with "split" stays in its service."""
    run("chown", "-R", "alice:", rootfs)
    podman = ["podman", "--cgroup-manager=systemd", "--events-backend=none"]
    podman += ["--runtime=crun", "--storage-driver=vfs"]
    options = ["--name=web", "--network=none", "--ulimit=host", "--pids-limit=0"]
    options += [f"--cgroups={layout}", "--rootfs", rootfs]
    # user@4000.service holds the container, and is a target like any other service.
    manager = "service-user_4000-44b8697c"

    daemon = collectd("")
    run(*as_user, "-p", "Delegate=yes", *podman, "run", *options, "/bin/sh", "-c", SPIN)
    try:
        expect_busy(daemon, "podman-user-4000_web", "user-4000", manager)
    finally:
        run(*as_user, "--wait", *podman, "rm", "--force", "--time=0", "web")
