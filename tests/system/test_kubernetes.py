"""The image and the DaemonSet of kubernetes/, under containerd and kube-apiserver.

The tests for the machine "node" need hardware counters, resctrl or the kernel's
settings. test_in_the_guest boots the x86 guest for them.
"""

import itertools
import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest
from harness import BUILD, SOURCE, wait_for
from harness.apiserver import ETCD, KUBE_APISERVER, ApiServer, RefusedError
from harness.cgroups import IN_GUEST
from harness.debian import run
from harness.image import build_image
from harness.kubernetes import (
    Manifest,
    Node,
    containerd_annotations,
    new_container,
    read_patch,
)
from pytest import approx

TASKS = "containerd/io.containerd.runtime.v2.task/k8s.io"
PATCHES = ["rdt", "sys-admin"]
WEB = "k8s-shop_web_nginx"
ITSELF = "k8s-cgperf_cgperf_collectd"


def test_the_manifest_asks_for_little():
    manifest = Manifest()
    pod, container = manifest.pod, manifest.container
    assert container["securityContext"] == {
        "runAsUser": 0,
        "runAsGroup": 0,
        "privileged": False,
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"], "add": ["BPF", "PERFMON"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    assert pod["automountServiceAccountToken"] is False
    assert not {"hostPID", "hostIPC", "hostNetwork"} & set(pod)
    writable = [m["name"] for m in container["volumeMounts"] if not m.get("readOnly")]
    assert writable == [v["name"] for v in pod["volumes"] if "emptyDir" in v]


def test_the_manual_names_every_privilege():
    manifest = Manifest(*PATCHES)
    volumes = [v["hostPath"] for v in manifest.pod["volumes"] if "hostPath" in v]
    privileges = [f"`{volume['path']}`" for volume in volumes]
    privileges += [f"`CAP_{name}`" for name in manifest.capabilities]
    page = (SOURCE / "docs/kubernetes.md").read_text()
    assert [name for name in privileges if name not in page] == []


@pytest.fixture(scope="module")
def image():
    if os.geteuid() != 0:
        pytest.skip("needs root")
    return build_image()


@pytest.fixture
def node(image, cgroups, tmp_path):
    with Node(tmp_path, cgroups, image) as started:
        yield started


def write_state(node, folder, annotations):
    """As the runtimes do, it lets only root enter a container's folder."""
    (node / folder).mkdir(mode=0o700, parents=True)
    (node / folder / "config.json").write_text(json.dumps({"annotations": annotations}))


def containerd_container(node, *names, state="/run"):
    """Writes the runtime's file for a made-up container, and returns its cgroup."""
    identifier, cgroup = new_container()
    write_state(node, f"{state}/{TASKS}/{identifier}", containerd_annotations(*names))
    return cgroup


def crio_container(node, namespace, pod, container):
    identifier, cgroup = new_container("crio-")
    labels = {
        "io.kubernetes.pod.namespace": namespace,
        "io.kubernetes.pod.name": pod,
        "io.kubernetes.container.name": container,
    }
    folder = f"/run/containers/storage/overlay-containers/{identifier}/userdata"
    write_state(node, folder, {"io.kubernetes.cri-o.Labels": json.dumps(labels)})
    return cgroup


def web_container(node):
    return containerd_container(node, "shop", "web-7d4b9c8f6d-x2x7q", "nginx")


def wait_for_value(pod, target, label):
    """The first that is not 0."""
    samples = pod.metrics.series.setdefault((target, label), {})
    pod.metrics.until(lambda: any(samples.values()), f"{label} of {target}")
    return pod.metrics.last(target, label)


def total(metrics, target, label):
    """The count behind a rate. Every read but the first must have it."""
    samples = metrics.series[target, label]
    pairs = itertools.pairwise(metrics.reads())
    return sum(samples[end] * (end - start) for start, end in pairs)


@pytest.mark.slow
def test_the_pod_names_and_measures_containers(node, cgroups):
    web = web_container(node)
    worker = cgroups.start(web, "spin", cpu=0)
    worker.pause()
    pod = node.start(Manifest())
    metrics = pod.metrics
    metrics.wait_for_reads(1)
    assert "with the bpf engine" in pod.log()

    # These start after the pod, and compete with the first for its CPU.
    later = {
        "k8s-shop_db_postgres": crio_container(node, "shop", "db-0", "postgres"),
        "k8s-kube-system_dns_coredns": containerd_container(
            node, "kube-system", "dns-b8x4z", "coredns", state="/run/k3s"
        ),
    }
    before = cgroups.usage_seconds(web)
    workers = [worker, *(cgroups.start(name, "spin", cpu=0) for name in later.values())]
    worker.resume()
    wait_for(lambda: cgroups.usage_seconds(web) > before + 1, "a second of work")
    for each in workers:
        each.pause()
    paused = time.time()
    metrics.until(lambda: metrics.reads()[-1] > paused, "a read of all the work")

    assert metrics.hosts == {Node.NAME}
    used = cgroups.usage_seconds(web) - before
    assert total(metrics, WEB, "os-cpus") == approx(used, rel=0.01)
    assert total(metrics, WEB, "sched-waiting_others") > used
    # The whole node is in sight, and not only the pod's namespaces.
    all_three = used + sum(map(cgroups.usage_seconds, later.values()))
    assert total(metrics, "_host", "os-cpus") > 0.98 * all_three
    for target in *later, ITSELF, "_other":
        assert max(metrics.series[target, "os-cpus"].values()) > 0
    assert metrics.last(ITSELF, "memory-working_set") > 1 << 20
    assert metrics.last("_self", "plugin-errors") == 0
    pod.probe()


@pytest.mark.slow
def test_top_works_in_the_pod(node, cgroups):
    cgroups.start(web_container(node), "spin")
    manifest = Manifest()
    # Only the running plugin knows this name.
    manifest.configure(
        '<Cgroups>\nKind "container"\nName "in-%{namespace}"\n</Cgroups>'
    )
    pod = node.start(manifest)
    pod.metrics.wait_for_reads(1)
    table = pod.exec("cgperf", "top", "--count=1").partition("TARGET")[2]
    header, *rows = table.splitlines()
    (row,) = (row.split() for row in rows if row.startswith("in-shop "))
    assert float(row[1 + header.split().index("CPUS")]) > 0


@pytest.mark.slow
def test_the_pod_gets_no_socket_and_no_writable_mount(node):
    """On a node that has recursive read-only mounts, as the harness's does."""
    pod = node.start(Manifest())
    pod.metrics.wait_for_reads(1)
    status = Path(f"/proc/{pod.pid}/status").read_text()
    assert re.search(r"^NoNewPrivs:\s1\nSeccomp:\s2$", status, re.M)
    held = run("capsh", "--decode=" + re.search(r"CapEff:\s(\w+)", status)[1])
    assert held.strip().partition("=")[2] == "cap_perfmon,cap_bpf"

    # The runtime makes /proc and /dev for each container.
    mounts = pod.exec("findmnt", "--raw", "--noheadings", "-o", "TARGET,VFS-OPTIONS")
    writable = re.findall(r"^(?!/proc|/dev)(\S+) rw", mounts, re.M)
    assert writable == ["/run/cgperf"]
    assert (node / "/run/containerd/containerd.sock").is_socket()
    assert pod.exec("find", "/run", "-type", "s") == ""


@pytest.mark.slow
@pytest.mark.parametrize("capability", Manifest().capabilities)
def test_each_capability_is_needed(node, cgroups, capability):
    cgroups.start(web_container(node), "spin")
    manifest = Manifest()
    manifest.capabilities.remove(capability)
    pod = node.start(manifest)
    pod.metrics.wait_for_reads(2)
    assert "not allowed to load BPF" in pod.log()
    assert pod.metrics.labels(ITSELF)
    assert "sched-waiting" not in pod.metrics.labels(ITSELF)


@pytest.mark.slow
def test_user_0_is_needed(node):
    manifest = Manifest()
    manifest.container["securityContext"]["runAsUser"] = 65534
    node.start(manifest).wait_for_log("not allowed to load BPF")


@pytest.mark.slow
def test_the_probe_fails_if_only_collectd_runs(node):
    manifest = Manifest()
    manifest.configure('HostRoot "/missing"')
    pod = node.start(manifest)
    pod.wait_for_log("Initialization complete")
    assert "cannot open the host's root" in pod.log()
    assert pod.probe(status=1) == "0\n"


@pytest.mark.slow
@pytest.mark.boots
def test_in_the_guest(image):
    guest = SOURCE / "tests/guest/x86/run"
    subprocess.run([guest.with_name("build-kernel")], check=True)  # it may take long
    variables = ["CGPERF_MACHINE=node", "CGPERF_TEST_ALL=1", f"CGPERF_BUILD={BUILD}"]
    variables += ["PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
    if cache := os.environ.get("XDG_CACHE_HOME"):
        variables.append(f"XDG_CACHE_HOME={cache}")
    print(
        run(
            *(guest, "--cpus", 2, "--memory", 2048, "--timeout", 900),
            *("--append", "simhw.counters=12"),
            *(word for variable in variables for word in ("--env", variable)),
            *("/usr/bin/python3", "-B", "-m", "pytest", "-q", __file__),
        )
    )


@pytest.mark.on("node")
def test_counters_work_and_the_rdt_patch_adds_rdt(node, cgroups):
    cgroups.start(web_container(node), "spin", cpi=2.5)
    pod = node.start(Manifest())
    assert wait_for_value(pod, WEB, "core-cpi") == approx(2.5, rel=0.02)
    assert "with the bpf engine" in pod.log()
    assert wait_for_value(pod, ITSELF, "memory-working_set") > 1 << 20
    assert wait_for_value(pod, "_host", "os-cpus") > 0.5
    assert "rdt-bandwidth" not in pod.metrics.labels(WEB)

    pod = node.start(Manifest("rdt"))
    assert wait_for_value(pod, WEB, "rdt-bandwidth") > 0
    assert pod.metrics.last(WEB, "rdt-coverage") == 100


@pytest.mark.on("node")
def test_each_part_of_the_rdt_patch_is_needed(node, cgroups):
    cgroups.start(web_container(node), "spin")
    own_pids, no_capability = Manifest("rdt"), Manifest("rdt")
    del own_pids.pod["hostPID"]
    no_capability.capabilities.remove("DAC_OVERRIDE")
    node.start(own_pids).wait_for_log("resctrl needs the host's PID namespace")
    node.start(no_capability).wait_for_log("only root may move the threads")


@pytest.fixture
def debians_paranoid():
    setting = Path("/proc/sys/kernel/perf_event_paranoid")
    before = setting.read_text()
    setting.write_text("3")
    yield
    setting.write_text(before)


@pytest.mark.on("node")
def test_debians_kernel_needs_the_sys_admin_patch(node, cgroups, debians_paranoid):
    cgroups.start(web_container(node), "spin", cpi=2.5)
    plain, patched = node.start(Manifest()), node.start(Manifest("sys-admin"))
    assert wait_for_value(patched, WEB, "core-cpi") == approx(2.5, rel=0.02)
    assert wait_for_value(plain, WEB, "os-cpus") > 0
    assert "with the bpf engine" in plain.log()
    assert "not allowed to count" in plain.log()
    assert "core-cpi" not in plain.metrics.labels(WEB)


def pod_of(manifest):
    """What the DaemonSet's controller would create."""
    about = {"name": "pod", "namespace": manifest.namespace["metadata"]["name"]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": about, "spec": manifest.pod}


def account_of(manifest):
    """A controller makes one in each namespace, and no pod is admitted before."""
    about = {"name": "default", "namespace": manifest.namespace["metadata"]["name"]}
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": about}


def contains(stored, given):
    """Whether the server has kept every field. It adds defaults of its own."""
    if isinstance(given, dict):
        return all(contains(stored.get(key), value) for key, value in given.items())
    if isinstance(given, list):
        return len(stored) == len(given) and all(map(contains, stored, given))
    return stored == given


@pytest.mark.slow
class TestWithKubeApiserver:
    def pytest_generate_tests(self):
        """Debian has no kube-apiserver, so this skip is no failure even as root."""
        due = os.environ.get("CGPERF_TEST_ALL") and not IN_GUEST
        if due and not (KUBE_APISERVER and ETCD):
            pytest.skip("needs kube-apiserver and etcd to validate the manifest")

    @pytest.fixture(scope="class")
    def server(self, tmp_path_factory):
        """Any unknown field or warning fails the creation."""
        manifest = Manifest()
        with ApiServer(tmp_path_factory.mktemp("apiserver")) as started:
            for item in manifest.objects:
                assert contains(started.create(item), item)
            started.create(account_of(manifest))
            yield started

    @pytest.mark.parametrize("patches", [[], PATCHES], ids=["plain", "patched"])
    def test_the_pod_is_admitted_without_a_token(self, server, patches):
        pod = pod_of(Manifest(*patches))
        admitted = server.create(pod, keep=False)["spec"]
        assert contains(admitted["volumes"], pod["spec"]["volumes"])

    @pytest.mark.parametrize("name", PATCHES)
    def test_a_patch_gives_the_pod_that_was_tested(self, server, name):
        patched = server.patch(Manifest().daemon_set, read_patch(name), keep=False)
        assert contains(patched, Manifest(name).daemon_set)
        assert not contains(patched, Manifest().daemon_set)

    def test_the_level_baseline_refuses_the_pod(self, server):
        manifest = Manifest()
        labels = manifest.namespace["metadata"]["labels"]
        manifest.namespace["metadata"] = {
            "name": "other",
            "labels": dict.fromkeys(labels, "baseline"),
        }
        server.create(manifest.namespace)
        server.create(account_of(manifest))
        with pytest.raises(RefusedError, match=r"PodSecurity.*PERFMON.*hostPath"):
            server.create(pod_of(manifest), keep=False)

    @pytest.mark.parametrize(
        ("right", "wrong", "reason"),
        [
            ("readOnlyRootFilesystem", "readOnlyRootFS", "unknown field"),
            ('"name": "cgroups", "mountPath"', '"name": "x", "mountPath"', "Not found"),
            ("RuntimeDefault", "Default", "Unsupported value"),
        ],
    )
    def test_a_broken_manifest_is_refused(self, server, right, wrong, reason):
        daemon_set = Manifest().daemon_set
        daemon_set["metadata"]["name"] = "second"
        server.create(daemon_set, keep=False)
        broken = json.loads(json.dumps(daemon_set).replace(right, wrong))
        with pytest.raises(RefusedError, match=reason):
            server.create(broken, keep=False)
