"""Checks that a running helper is confined."""

import socket
import subprocess

from harness import BUILD
from harness.processes import status_of


def attempts(*pid: int) -> dict[str, str]:
    """What tests/programs/confined achieves, under the filter of a process if given."""
    ours, theirs = socket.socketpair()
    with ours, ours.makefile() as output:
        with theirs:
            command = [BUILD / "tests/programs/confined", *map(str, pid)]
            subprocess.run(command, stdout=theirs, check=True)
        return dict(line.rstrip().split(": ") for line in output)


def assert_confined(pid: int) -> None:
    status = status_of(pid)
    assert set(status["Uid"].split() + status["Gid"].split()) == {"65534"}
    assert status["Groups"] == ""
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Prm", "Eff", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")

    # Without the filter the tries work, and the last replaces the program.
    free, confined = attempts(), attempts(pid)
    assert free.pop("execveat") == "Permission denied"  # of a folder
    tries = "open", "openat2", "socket", "fastopen", "kill", "fork"
    assert free == dict.fromkeys(tries, "done")
    refused = [*free, "execveat", "execve"]
    assert confined == dict.fromkeys(refused, "Operation not permitted")
