"""Notifications with their meta data, as collectd's exec plugin hands them on."""

import shutil
import socket
import tempfile
from pathlib import Path

from harness import wait_for

Notification = dict[str, str]


def unixsock(folder: Path) -> str:
    """What collectd's configuration needs for put_notification()."""
    return (
        "LoadPlugin unixsock\n<Plugin unixsock>\n"
        f'SocketFile "{folder}/socket"\nDeleteSocket true\n</Plugin>\n'
    )


def put_notification(
    folder: Path, target: str, options: str = "severity=warning"
) -> None:
    line = f"PUTNOTIF time=1 plugin=cgperf plugin_instance={target} {options}"
    with socket.socket(socket.AF_UNIX) as peer:
        wait_for(lambda: peer.connect_ex(str(folder / "socket")) == 0, "unixsock")
        peer.sendall(f'{line} message="by a test"\n'.encode())
        assert peer.recv(100).startswith(b"0 ")


class Notifications:
    """Add `config` to collectd's."""

    def __init__(self) -> None:
        # exec runs nothing as root, and pytest's folders are root's alone.
        self.folder = Path(tempfile.mkdtemp(prefix="cgperf-test-"))
        self.folder.chmod(0o777)
        script = f"cd {self.folder}; cat >$$; mv $$ $(date +%s%N)-$$.done"
        self.config = (
            "LoadPlugin exec\n<Plugin exec>\n"
            f'NotificationExec "nobody" "/bin/sh" "-c" "{script}"\n</Plugin>\n'
        ) + unixsock(self.folder)

    def __enter__(self) -> "Notifications":
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def found(self, **wanted: str) -> list[Notification]:
        """By header, such as Severity, or meta data; "Message" is the text."""
        notifications = []
        for file in sorted(self.folder.glob("*.done")):
            head, _, message = file.read_text().partition("\n\n")
            fields = dict(line.split(": ", 1) for line in head.splitlines())
            notifications.append(fields | {"Message": message.strip()})
        return [each for each in notifications if wanted.items() <= each.items()]

    def wait(self, **wanted: str) -> Notification:
        return wait_for(lambda: self.found(**wanted), f"a notification {wanted}")[0]

    def put(self, target: str, options: str = "severity=warning") -> None:
        put_notification(self.folder, target, options)
