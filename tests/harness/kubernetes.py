"""The manifest in kubernetes/, and a node that runs its pod under containerd."""

import contextlib
import ctypes
import http.client
import json
import os
import re
import secrets
import subprocess
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import yaml

from harness import SOURCE, stop, wait_for
from harness.cgroups import Cgroups
from harness.collectd import LAST_VALUE
from harness.debian import run
from harness.image import ROOT

FOLDER = SOURCE / "kubernetes"
CLONE_NEWNET = 0x40000000
SAMPLE = re.compile(
    r'^collectd_cgperf_\w+\{cgperf="(.*?)",type="(.*?)",instance="(.*?)"\}'
    r" (\S+) (\d+)$",
    re.M,
)
_libc = ctypes.CDLL(None, use_errno=True)


class Manifest:
    """cgperf.yaml, after the named patches. A test may change its parts."""

    def __init__(self, *patches: str) -> None:
        self.objects = list(yaml.safe_load_all((FOLDER / "cgperf.yaml").read_text()))
        self.namespace, self.config_map, self.daemon_set = self.objects
        self.pod = self.daemon_set["spec"]["template"]["spec"]
        (self.container,) = self.pod["containers"]
        self.capabilities = self.container["securityContext"]["capabilities"]["add"]
        for name in patches:
            for change in read_patch(name):
                self._add(**change)

    def _add(self, op: str, path: str, value: object) -> None:
        assert op == "add"
        *way, last = path.split("/")[1:]
        place = self.daemon_set
        for step in way:
            place = place[int(step) if step.isdigit() else step]
        if last == "-":
            place.append(value)
        else:
            place[last] = value

    def configure(self, plugin: str) -> None:
        """Adds a <Plugin cgperf> block to collectd.conf."""
        self.config_map["data"]["collectd.conf"] += (
            f"<Plugin cgperf>\n{plugin}\n</Plugin>\n"
        )


def read_patch(name: str) -> list[dict]:
    return yaml.safe_load((FOLDER / f"{name}.patch.yaml").read_text())


def containerd_annotations(namespace: str, pod: str, container: str) -> dict[str, str]:
    """What containerd's CRI plugin puts into a container's config.json."""
    return {
        "io.kubernetes.cri.container-type": "container",
        "io.kubernetes.cri.sandbox-namespace": namespace,
        "io.kubernetes.cri.sandbox-name": pod,
        "io.kubernetes.cri.container-name": container,
    }


def new_container(prefix: str = "") -> tuple[str, str]:
    """An id, and the cgroup that a kubelet would give it in a new pod."""
    identifier = secrets.token_hex(32)
    return identifier, f"kubepods/burstable/pod{uuid.uuid4()}/{prefix}{identifier}"


@contextlib.contextmanager
def network_of(pid: int) -> Iterator[None]:
    """Puts this thread into a process's network namespace."""

    def enter(namespace: object) -> None:
        if _libc.setns(namespace.fileno(), CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    with open("/proc/thread-self/ns/net") as own, open(f"/proc/{pid}/ns/net") as other:
        enter(other)
        try:
            yield
        finally:
            enter(own)


def join_all_hierarchies(cgroups: Cgroups) -> None:
    """runc uses every hierarchy of cgroup v1, so the parent must leave them all."""
    for line in Path("/proc/mounts").read_text().splitlines():
        _, point, kind, *_ = line.split()
        if kind == "cgroup" and Path(point) != cgroups.mount:
            cgroups.twins[point] = Path(point + cgroups.path)
            cgroups.twins[point].mkdir()


class Metrics:
    """Every sample that scrapes of a port in a process's network have shown."""

    def __init__(self, pid: int, port: int) -> None:
        self.pid, self.port = pid, port
        self.hosts: set[str] = set()
        self.series: dict[tuple[str, str], dict[float, float]] = {}

    def scrape(self) -> None:
        with network_of(self.pid):
            connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
            try:
                connection.connect()
            except ConnectionRefusedError:
                return
        with contextlib.closing(connection):
            connection.request("GET", "/metrics")
            text = connection.getresponse().read().decode()
        for target, label, host, value, stamp in SAMPLE.findall(text):
            self.hosts.add(host)
            samples = self.series.setdefault((target, label), {})
            samples[int(stamp) / 1000] = float(value)

    def until(self, condition: Callable[[], object], what: str) -> None:
        wait_for(lambda: self.scrape() or condition(), what)

    def reads(self) -> list[float]:
        """The times of the reads whose last value has arrived."""
        return sorted(self.series.get(LAST_VALUE, ()))

    def wait_for_reads(self, count: int) -> None:
        self.until(lambda: len(self.reads()) >= count, f"{count} reads")

    def last(self, target: str, label: str) -> float:
        samples = self.series[target, label]
        return samples[max(samples)]

    def labels(self, target: str) -> set[str]:
        return {label for name, label in self.series if name == target}


class Node:
    """containerd, with a network and a /run of its own.

    It stands in for the kubelet, and takes each setting from the manifest.
    """

    NAME = "node-1.example.org"

    def __init__(self, folder: Path, cgroups: Cgroups, image: dict) -> None:
        self.folder, self.cgroups, self.image = folder, cgroups, image
        self.pods: list[Pod] = []

    def __enter__(self) -> "Node":
        join_all_hierarchies(self.cgroups)
        config = self.folder / "containerd.toml"
        config.write_text(
            f'version = 2\nroot = "{self.folder}/containerd"\ndisabled_plugins = '
            '["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'
        )
        script = 'mount -t tmpfs tmpfs /run && exec containerd -c "$0"'
        log = self.folder / "containerd.log"
        with log.open("w") as out:
            self.server = subprocess.Popen(
                ["unshare", "--mount", "--net", "sh", "-c", script, config], stderr=out
            )
        self.root = Path(f"/proc/{self.server.pid}/root")
        self.enter = ["nsenter", f"--target={self.server.pid}", "--mount", "--net"]
        self.ctr = [*self.enter, "ctr", "--namespace=k8s.io"]
        try:
            wait_for(lambda: "successfully booted" in log.read_text(), "containerd")
        except BaseException:
            stop(self.server)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(stop, self.server)
            for pod in self.pods:
                stack.callback(pod.remove)

    def __truediv__(self, path: str) -> Path:
        """A path as the node sees it."""
        return self.root / path.lstrip("/")

    def start(self, manifest: Manifest) -> "Pod":
        pod = Pod(self, manifest)
        pod.start()
        self.pods.append(pod)
        return pod


class Pod:
    """The DaemonSet's pod, in a network of its own that leads nowhere."""

    def __init__(self, node: Node, manifest: Manifest) -> None:
        self.node, self.manifest, self.container = node, manifest, manifest.container
        self.id, self.cgroup = new_container()
        self.folder = node.folder / self.id[:12]
        self.folder.mkdir()

    def _default_spec(self) -> dict:
        """containerd makes the seccomp profile from the capabilities."""
        ctr, security = self.node.ctr, self.container["securityContext"]
        assert security["capabilities"]["drop"] == ["ALL"]
        assert security["seccompProfile"] == {"type": "RuntimeDefault"}
        usual = json.loads(run(*ctr, "oci", "spec"))["process"]["capabilities"]
        wanted = {f"CAP_{name}" for name in self.manifest.capabilities}
        options = [f"--cap-add={name}" for name in wanted]
        options += [f"--cap-drop={name}" for name in set(usual["bounding"]) - wanted]
        run(*ctr, "container", "create", "--seccomp", *options, "--rootfs", ROOT, "t")
        spec = json.loads(run(*ctr, "container", "info", "--spec", "t"))
        run(*ctr, "container", "delete", "t")
        return spec

    def _source_of(self, name: str) -> str:
        (volume,) = (v for v in self.manifest.pod["volumes"] if v["name"] == name)
        if host := volume.get("hostPath"):
            if host["type"] == "DirectoryOrCreate":
                assert host["path"].startswith("/run/"), "only /run is the node's own"
                (self.node / host["path"]).mkdir(parents=True, exist_ok=True)
            return host["path"]
        (self.folder / name).mkdir()
        if "emptyDir" in volume:
            (self.folder / name).chmod(0o777)
        else:
            config_map = self.manifest.config_map
            assert volume["configMap"] == {"name": config_map["metadata"]["name"]}
            for key, text in config_map["data"].items():
                (self.folder / name / key).write_text(text)
        return str(self.folder / name)

    def _mounts(self, defaults: list[dict]) -> list[dict]:
        """Under Kubernetes a container gets no tmpfs on /run."""
        mounts = [mount for mount in defaults if mount["destination"] != "/run"]
        for mount in self.container["volumeMounts"]:
            options = ["rbind", "rprivate", "ro" if mount.get("readOnly") else "rw"]
            if mount.get("recursiveReadOnly", "Disabled") != "Disabled":
                options.append("rro")
            mounts.append(
                {
                    "type": "bind",
                    "source": self._source_of(mount["name"]),
                    "destination": mount["mountPath"],
                    "options": options,
                }
            )
        return mounts

    def _new_network(self) -> str:
        """write_prometheus does not listen where 127.0.0.1 is the only address."""
        ip = [*self.node.enter, "ip"]
        run(*ip, "netns", "add", self.id)
        run(*ip, "-netns", self.id, "address", "add", "192.0.2.2/32", "dev", "lo")
        run(*ip, "-netns", self.id, "link", "set", "lo", "up")
        return f"/run/netns/{self.id}"

    def _spec(self) -> dict:
        spec, security = self._default_spec(), self.container["securityContext"]
        process, linux = spec["process"], spec["linux"]
        fields = {"spec.nodeName": Node.NAME}
        process["args"] = self.container["command"]
        process["env"] = self.node.image["Env"] + [
            f"{entry['name']}={fields[entry['valueFrom']['fieldRef']['fieldPath']]}"
            for entry in self.container["env"]
        ]
        process["user"] = {"uid": security["runAsUser"], "gid": security["runAsGroup"]}
        process["noNewPrivileges"] = not security["allowPrivilegeEscalation"]
        del process["rlimits"]
        spec["root"]["readonly"] = security["readOnlyRootFilesystem"]
        spec["mounts"] = self._mounts(spec["mounts"])
        about = self.manifest.daemon_set["metadata"]
        spec["annotations"] = containerd_annotations(
            about["namespace"], f"{about['name']}-x7k2p", self.container["name"]
        )
        linux["namespaces"].remove({"type": "network"})
        linux["namespaces"].append({"type": "network", "path": self._new_network()})
        linux["namespaces"].append({"type": "cgroup"})
        if self.manifest.pod.get("hostPID"):
            linux["namespaces"].remove({"type": "pid"})
        linux["cgroupsPath"] = f"{self.node.cgroups.path}/{self.cgroup}"
        limit = self.container["resources"]["limits"]["memory"]
        linux["resources"]["memory"] = {"limit": int(limit.removesuffix("Mi")) << 20}
        return spec

    def start(self) -> None:
        (self.folder / "spec.json").write_text(json.dumps(self._spec()))
        run(
            *(*self.node.ctr, "run", "--detach", f"--config={self.folder}/spec.json"),
            *(f"--log-uri=file://{self.folder}/log", f"--pid-file={self.folder}/pid"),
            self.id,
        )
        self.pid = int((self.folder / "pid").read_text())
        (port,) = self.container["ports"]
        self.metrics = Metrics(self.pid, port["containerPort"])

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def wait_for_log(self, text: str) -> None:
        wait_for(lambda: text in self.log(), f'"{text}" in the log')

    def exec(self, *command: str, status: int = 0) -> str:
        """As kubectl exec does."""
        name = f"--exec-id={secrets.token_hex(8)}"
        ctr = [*self.node.ctr, "task", "exec", name, self.id]
        return run(*ctr, *command, status=status)

    def probe(self, status: int = 0) -> str:
        command = self.container["readinessProbe"]["exec"]["command"]
        return self.exec(*command, status=status)

    def remove(self) -> None:
        print(self.log())
        run(*self.node.ctr, "task", "delete", "--force", self.id)
