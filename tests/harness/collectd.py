"""A real collectd with the plugin, whose values come back through csv."""

import contextlib
import mmap
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from harness import BUILD, PLUGIN_DIR, sanitizer, stop, wait_for

COLLECTD = "/usr/sbin/collectd"
PUTVAL = re.compile(
    r"PUTVAL \"?[^/]+/cgperf-([^/]+)/(\w+)-([\w-]+)\"? interval=\S+ ([\d.]+):(\S+)"
)
LAST_VALUE = ("_self", "plugin-errors")
CSV = 'WriteThreads 1\nLoadPlugin csv\n<Plugin csv>\nDataDir "stderr"\n</Plugin>\n'


class Read(dict):
    """The values of one read, by (target, "GROUP-VALUE")."""

    time = 0.0
    seconds = 0.0

    def targets(self) -> set[str]:
        """Those that stand for cgroups."""
        return {target for target, _ in self} - {"_self", "_host", "_other"}

    def of(self, target: str) -> dict[str, float]:
        return {label: value for (name, label), value in self.items() if name == target}


def total(reads: Sequence[Read], target: str, label: str) -> float:
    """The count behind a rate. Every read must have it."""
    return sum(read[target, label] * read.seconds for read in reads)


def counted(reads: Sequence[Read], target: str, label: str) -> float:
    """As total(), where a read may lack the value.

    The target may not exist yet, or may have run for so few microseconds of an
    interval that its group never got onto the PMU.
    """
    return total([read for read in reads if (target, label) in read], target, label)


def write_config(
    folder: Path,
    plugin: str | None,
    interval: float = 0.5,
    more: str = CSV,
    hostname: str = "test",
    counted: bool = False,
) -> Path:
    """`plugin` is the inside of <Plugin cgperf>; None leaves the plugin out.

    A `counted` plugin is the one with tests/faults/.
    """
    folder.mkdir(parents=True, exist_ok=True)
    text = (
        f'Hostname "{hostname}"\nFQDNLookup false\nInterval {interval}\n'
        f'BaseDir "{folder}"\nPIDFile "{folder}/pid"\n'
    )
    if plugin is not None:
        folder_of_plugin = BUILD / "tests/.libs" if counted else PLUGIN_DIR
        text += f'PluginDir "{folder_of_plugin}"\nLoadPlugin cgperf\n'
    if plugin:
        text += f"<Plugin cgperf>\n{plugin}\n</Plugin>\n"
    path = folder / "collectd.conf"
    path.write_text(f'{text}PluginDir "/usr/lib/collectd"\n{more}\n')
    return path


def preflight(
    folder: Path, plugin: str, more: str = "", wrapper: Sequence[str] = ()
) -> subprocess.CompletedProcess:
    return subprocess.run(
        [*wrapper, COLLECTD, "-T", "-C", write_config(folder, plugin, more=more)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


class Collectd:
    """`wrapper` is a command that runs another, such as prlimit or unshare."""

    def __init__(self, config: Path, wrapper: Sequence[object] = ()) -> None:
        self.reads: list[Read] = []
        self.types: dict[str, str] = {}
        self.log: list[str] = []
        self._listening = threading.Event()
        self._listening.set()
        self.process = subprocess.Popen(
            [*map(str, wrapper), *sanitizer(), COLLECTD, "-f", "-C", config],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.pid = self.process.pid
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def __enter__(self) -> "Collectd":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _listen(self) -> None:
        read = Read()
        for line in self.process.stdout:
            self._listening.wait()
            if not (match := PUTVAL.match(line)):
                if not line.startswith("PUTVAL"):
                    self.log.append(line.rstrip())
                continue
            target, kind, label, stamp, value = match.groups()
            read[target, label] = float(value)
            self.types[label] = kind
            if (target, label) == LAST_VALUE:
                read.time = float(stamp)
                read.seconds = self._length_of(read) if self.reads else 0
                self.reads.append(read)
                read = Read()

    def _length_of(self, read: Read) -> float:
        return read.time - self.reads[-1].time

    def _wait(self, condition: Callable[[], object], what: str) -> None:
        wait_for(lambda: condition() or self.has_ended(), what)
        assert condition(), "collectd ended:\n" + "\n".join(self.log)

    def has_ended(self) -> bool:
        return not self._listener.is_alive()

    @contextlib.contextmanager
    def stalled(self) -> Iterator[None]:
        """Stops taking its output, so that its writer blocks."""
        self._listening.clear()
        try:
            yield
        finally:
            self._listening.set()

    def started(self) -> "Collectd":
        self._wait(lambda: self.reads, "the first read")
        return self

    def mark(self) -> int:
        """The index of the read whose interval is running, or has just ended."""
        return len(self.reads)

    def since(self, mark: int) -> list[Read]:
        """The reads from a mark on, up to the first that ended after now."""
        now = time.time()
        self._wait(lambda: self.reads[-1].time > now, "a read")
        return self.reads[mark:]

    def fresh(self, count: int = 1) -> list[Read]:
        """The next reads whose intervals begin after now."""
        now = time.time()

        def found() -> list[Read]:
            return [r for r in self.reads[1:] if r.time - r.seconds > now][:count]

        self._wait(lambda: len(found()) == count, f"{count} reads")
        return found()

    def until(self, condition: Callable[[Read], object], what: str = "a value") -> Read:
        """The first read that ends after now and meets the condition."""
        now = time.time()

        def found() -> list[Read]:
            return [r for r in self.reads if r.time > now and condition(r)]

        try:
            self._wait(found, what)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; last read: {self.reads[-1]}") from None
        return found()[0]

    def system_calls(self, reads: int, scratch: Path) -> list[str]:
        """Those of all threads during some whole reads, with the files' names."""
        command = ["strace", "-f", "-y", "-o", scratch, "-p", str(self.pid)]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as strace:
            strace.stderr.readline()
            self.fresh(reads)
            strace.terminate()
        return scratch.read_text().splitlines()

    def logged(self, text: str) -> list[str]:
        return [line for line in self.log if text in line]

    def stop(self) -> int:
        stop(self.process)
        self._listener.join()
        self.process.stdout.close()
        return self.process.returncode


class SteppedCollectd(Collectd):
    """Its clock stands still until a test asks for a read, and then gains 1 s.

    So a read never falls into the middle of a test's work, and a rate is exactly
    the count. tests/clock.c is that clock. collectd's own Interval only says how
    often it looks whether a read is due.
    """

    INTERVAL = 0.01

    def __init__(self, config: Path, wrapper: Sequence[object] = ()) -> None:
        path = config.with_name("clock")
        path.write_bytes(bytes(8))
        with path.open("r+b") as file:
            self._nanoseconds = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
        self._nanoseconds[0] = 10**9
        library = BUILD / "tests/.libs/clock.so"
        preload = ["env", f"LD_PRELOAD={library}", f"CGPERF_CLOCK={path}"]
        super().__init__(config, [*wrapper, *preload])

    def _length_of(self, _: Read) -> float:
        return 1

    def move_clock(self, seconds: int) -> None:
        """Makes a read due, without waiting for it."""
        self._nanoseconds[0] += seconds * 10**9

    def read(self) -> Read:
        """Ends the interval, and returns its values."""
        count = len(self.reads)
        self.move_clock(1)
        self._wait(lambda: len(self.reads) > count, "a read")
        return self.reads[count]

    def since(self, mark: int) -> list[Read]:
        self.read()
        return self.reads[mark:]

    def fresh(self, count: int = 1) -> list[Read]:
        return [self.read() for _ in range(1 + count)][1:]

    def until(self, condition: Callable[[Read], object], what: str = "a value") -> Read:
        try:
            wait_for(lambda: condition(self.read()), what)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; last read: {self.reads[-1]}") from None
        return self.reads[-1]
