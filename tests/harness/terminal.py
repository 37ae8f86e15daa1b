"""A real terminal, from tmux, to type into and to read."""

import re
import subprocess
from pathlib import Path

from harness import wait_for


class Terminal:
    def __init__(self, socket: Path) -> None:
        self.socket = socket

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self.tmux("kill-server")

    def tmux(self, *arguments: str) -> str:
        command = ["tmux", "-S", self.socket, "-f", "/dev/null", *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, check=False
        ).stdout

    def start(self, command: str) -> None:
        self.tmux("new-session", "-d", "-x", "150", "-y", "12", command)

    def shows(self, pattern: str) -> None:
        wait_for(
            lambda: re.search(pattern, self.tmux("capture-pane", "-p"), re.M), pattern
        )
