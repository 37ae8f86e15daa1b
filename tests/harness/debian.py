"""Debian roots made by debootstrap, from this host's mirror and release."""

import fcntl
import os
import shutil
import subprocess
import time
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "cgperf-guest"
CACHE_SECONDS = 7 * 24 * 3600

# The mounts end with the command. $0 is the root.
MOUNT = 'mount -t proc proc "$0/proc" && mount --rbind /sys "$0/sys" && exec "$@"'


def run(*command: object, cwd: Path | None = None, status: int = 0) -> str:
    """Checks the exit status, and returns all that the command printed."""
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1200,
        check=False,
    )
    assert result.returncode == status, f"{command}:\n{result.stdout[-8000:]}"
    return result.stdout


def host_archive() -> tuple[str, str]:
    """The release, and the mirror from which apt takes it."""
    release = run("sh", "-c", ". /etc/os-release && echo $VERSION_CODENAME").strip()
    mirrors = run(
        *("apt-get", "indextargets", "--format", "$(REPO_URI)"),
        *("Origin: Debian", f"Codename: {release}"),
    ).split()
    assert mirrors, f"apt knows no mirror of {release}; run apt-get update"
    if mirrors[0].startswith("mirror+file:"):  # as on Debian's cloud images
        listing = Path(mirrors[0].removeprefix("mirror+file:").rstrip("/"))
        mirrors = [word for word in listing.read_text().split() if "://" in word]
    return release, mirrors[0]


def bootstrap() -> Path:
    """A minimal root with systemd. It is cached, so work in a copy."""
    release, mirror = host_archive()
    base = CACHE / f"debootstrap-{release}"
    stamp = base / "bootstrapped"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{base}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or time.time() - stamp.stat().st_mtime > CACHE_SECONDS:
            if base.exists():
                shutil.rmtree(base)
            run(
                *("unshare", "--mount", "debootstrap", "--variant=minbase"),
                *("--include=systemd-sysv", release, base, mirror),
            )
            run("chroot", base, "apt-get", "clean")
            stamp.touch()
    return base


class Root:
    """A copy of a root. Its packages start no service."""

    def __init__(self, original: Path, path: Path) -> None:
        run("cp", "-a", original, path)
        self.path = path
        self.mounted = ["unshare", "--mount", "sh", "-c", MOUNT, path]
        self.enter = [*self.mounted, "chroot", path, "env", "-i", "LC_ALL=C.UTF-8"]
        self.enter += ["PATH=/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive"]
        self.write("usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n").chmod(0o755)
        self.write("etc/dpkg/dpkg.cfg.d/test", "force-unsafe-io\n")
        # Debian's collectd.conf has the host's name looked up.
        self.write("etc/hosts", f"127.0.0.1 localhost {os.uname().nodename} guest\n")
        shutil.copy("/etc/resolv.conf", path / "etc")
        self.write(
            "etc/apt/apt.conf.d/test",
            run("apt-config", "dump", "Acquire::http")
            + 'APT::Install-Recommends "false";\nAcquire::Languages "none";\n',
        )

    def __enter__(self) -> "Root":
        return self

    def __exit__(self, *_: object) -> None:
        run("rm", "-rf", "--one-file-system", self.path)

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def write(self, name: str, text: str) -> Path:
        (self / name).write_text(text)
        return self / name

    def sh(self, script: str, status: int = 0) -> str:
        return run(*self.enter, "sh", "-ec", script, status=status)
