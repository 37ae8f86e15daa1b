"""
Usage: stalling_mount.py FOLDER MOUNT FLAG

Shows the files of FOLDER at MOUNT through FUSE. While the file FLAG exists it takes
requests and does not answer them. That is the worst kind of dead mount: not even
SIGKILL ends a process that waits for such an answer.
"""

import os
import sys
import time
from pathlib import Path

import fusepy

FOLDER, MOUNT, FLAG = map(Path, sys.argv[1:])


class Stalling(fusepy.Operations):
    def __call__(self, operation: str, *arguments: object) -> object:
        while FLAG.exists():
            time.sleep(0.02)
        return super().__call__(operation, *arguments)

    def getattr(self, path: str, _: int | None = None) -> dict[str, int]:
        about = os.lstat(FOLDER / path[1:])
        return {key: getattr(about, key) for key in ("st_mode", "st_size", "st_nlink")}

    def read(self, path: str, size: int, offset: int, _: int) -> bytes:
        return (FOLDER / path[1:]).read_bytes()[offset : offset + size]


fusepy.FUSE(
    Stalling(), str(MOUNT), foreground=True, allow_other=True, kernel_cache=True
)
