"""The image of kubernetes/Containerfile, built by Podman on a debootstrap root."""

import fcntl
import json
import shutil
from pathlib import Path

from harness import SOURCE
from harness.cgroups import IN_GUEST
from harness.debian import CACHE, bootstrap, run

IMAGE = "localhost/cgperf"
FOLDER = CACHE / "image"
ROOT = FOLDER / "root"
DESCRIPTION = FOLDER / "image.json"

# Podman's mounts end with each command, and so does its cache in /var/lib.
HIDE = 'mount -m -t tmpfs tmpfs /var/lib/containers && exec "$@"'
PRIVATE = ["unshare", "--mount", "sh", "-c", HIDE, "sh"]
PODMAN = [*PRIVATE, "podman", f"--root={FOLDER}/storage"]
PODMAN += [f"--runroot={FOLDER}/run", f"--tmpdir={FOLDER}/tmp"]
PODMAN += ["--cgroup-manager=cgroupfs", "--events-backend=none"]


def _shell(script: str, path: Path) -> None:
    """In the script, "$0" is the path and "$@" is Podman."""
    podman = PODMAN[len(PRIVATE) :]
    run(*PRIVATE, "bash", "-eo", "pipefail", "-c", script, path, *podman)


def _import_base() -> str:
    """A newer debootstrap root replaces all that was built on the old one."""
    root = bootstrap()
    name = f"localhost/base:{int((root / 'bootstrapped').stat().st_mtime)}"
    if name not in run(*PODMAN, "images", "--format={{.Repository}}:{{.Tag}}"):
        run(*PODMAN, "rmi", "--all", "--force")
        _shell(f'tar -C "$0" -c . | "$@" import - {name}', root)
    return name


def _build() -> None:
    proxy = FOLDER / "apt.conf"
    proxy.write_text(run("apt-config", "dump", "Acquire::http"))
    build = [*PODMAN, "build", "--file=kubernetes/Containerfile", "--pull=never"]
    # chroot isolation makes no cgroups, and apt uses the host's proxy settings.
    build += ["--isolation=chroot", f"--volume={proxy}:/etc/apt/apt.conf.d/test:ro"]
    build += [f"--build-arg=BASE={_import_base()}"]
    # With a tag, the first stage stays in the cache.
    run(*build, "--target=build", "--tag=localhost/build", ".", cwd=SOURCE)
    run(*build, f"--tag={IMAGE}", ".", cwd=SOURCE)
    run(*PODMAN, "image", "prune", "--force")


def _unpack() -> None:
    (image,) = json.loads(run(*PODMAN, "image", "inspect", IMAGE))
    if DESCRIPTION.exists() and json.loads(DESCRIPTION.read_text()) == image:
        return
    DESCRIPTION.unlink(missing_ok=True)
    shutil.rmtree(ROOT, ignore_errors=True)
    copy = f'files=$("$@" image mount {IMAGE}); cp -a "$files" "$0"'
    _shell(f'{copy}; "$@" image unmount {IMAGE}', ROOT)
    DESCRIPTION.write_text(json.dumps(image))


def build_image() -> dict:
    """Puts the image's files into ROOT, and returns its configuration.

    A guest has no network, so it uses what the host has built.
    """
    if not IN_GUEST:
        FOLDER.mkdir(parents=True, exist_ok=True)
        with open(FOLDER / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            _build()
            _unpack()
    return json.loads(DESCRIPTION.read_text())["Config"]
