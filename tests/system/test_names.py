"""Kinds, default names and placeholders, from each runtime's own layout."""

import json
import os
import re

import pytest
from harness import cgperf
from harness.collectd import total
from harness.host_root import HostRoot
from pytest import approx

ID = "0123456789ab" + "c" * 52
OTHER = "f" * 64
UID = "6f0c1a52-3c1d-4b7e-9a55-0d2f6a1b8c34"
UID_ = UID.replace("-", "_")
POD = "web-7d4b9c6f58-x2k9q"
TASKS = "run/containerd/io.containerd.runtime.v2.task"
STORAGE = "var/lib/containers/storage/overlay-containers"
USER = "/user.slice/user-1000.slice/user@1000.service"
HASH = "-[0-9a-f]{8}"

POD_CGROUPS = [
    f"/kubepods/pod{UID}",
    f"/kubepods/burstable/pod{UID}",
    f"/kubepods/besteffort/pod{UID}",
    f"/kubepods.slice/kubepods-pod{UID_}.slice",
    f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{UID_}.slice",
    f"/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod{UID_}.slice",
    f"/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod{UID_}.slice",
]


def docker(host, name, labels=None, id=ID):
    config = {"Image": "nginx", "Labels": labels or {}}
    state = {"ID": id, "Name": f"/{name}", "Image": "sha256:0", "Config": config}
    host.write(f"var/lib/docker/containers/{id}/config.v2.json", state)


def podman(host, name, file="containers.json"):
    metadata = json.dumps({"image-name": "localhost/busybox:latest", "name": name})
    entries = [{"id": OTHER, "names": ["other"]}]
    entries.append({"id": ID, "names": [name], "metadata": metadata})
    host.write(f"{STORAGE}/{file}", entries)


def by_containerd(host, id, container, pod=POD):
    annotations = {
        "io.kubernetes.cri.container-type": "container" if container else "sandbox",
        "io.kubernetes.cri.sandbox-namespace": "shop",
        "io.kubernetes.cri.sandbox-name": pod,
    }
    if container:
        annotations["io.kubernetes.cri.container-name"] = container
        annotations["io.kubernetes.cri.image-name"] = "nginx"
    host.write(f"{TASKS}/k8s.io/{id}/config.json", {"annotations": annotations})


def kubelet_labels(container):
    return {
        "io.kubernetes.pod.namespace": "shop",
        "io.kubernetes.pod.name": POD,
        "io.kubernetes.container.name": container or "POD",
    }


def by_crio(host, id, container):
    kind = {
        "io.kubernetes.cri-o.ContainerType": "container" if container else "sandbox"
    }
    host.write(
        f"run/containers/storage/overlay-containers/{id}/userdata/config.json",
        {"annotations": kubelet_labels(container) | kind},
    )


def by_docker(host, id, container):
    kind = {"io.kubernetes.docker.type": "container" if container else "podsandbox"}
    docker(host, f"k8s_{container}_{POD}", kubelet_labels(container) | kind, id)


@pytest.fixture
def host(tmp_path):
    return HostRoot(tmp_path / "host")


@pytest.fixture
def live_host(tmp_path, cgroups):
    return HostRoot(tmp_path / "host", cgroups.dir)


def targets(host):
    listing = json.loads(cgperf("targets", "--json", "--host-root", host.path).stdout)
    return {target["name"]: target["cgroups"] for target in listing["targets"]}


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/system.slice/nginx.service", "service-nginx"),
        ("/system.slice/_cpu.service", "service-cpu"),
        (
            "/system.slice/system-getty.slice/getty@tty1.service",
            "service-getty_tty1" + HASH,
        ),
        (r"/system.slice/fsck@by\x2duuid.service", "service-fsck_by-uuid" + HASH),
        (r"/machine.slice/machine-qemu\x2d12\x2ddb\x2d1.scope", "vm-db-1"),
        (r"/machine.slice/machine-lxc\x2d4711\x2dbox.scope", "vm-box"),
        ("/machine/qemu-3-db.libvirt-qemu", "vm-db"),
        ("/machine.slice/machine-debian.scope", "vm-debian"),
        ("/machine.slice/systemd-nspawn@debian.service", "vm-debian"),
        ("/system.slice/slurmstepd.scope/job_4711", "slurm-4711"),
        ("/system.slice/n1_slurmstepd.scope/sEKNKTV3WPV500", "slurm-sEKNKTV3WPV500"),
        ("/slurm/uid_1000/job_4711", "slurm-4711"),
        (f"/system.slice/docker-{ID}.scope", "docker-0123456789ab"),
        (f"/user.slice/libpod-{ID}.scope", "podman-0123456789ab"),
        (f"/kubepods/pod{UID}/{ID}", "k8s-0123456789ab"),
        ("/user.slice/user-1000.slice", "user-1000"),
        ("/qemu.slice/103.scope", "vm-103"),
        ("/lxc/100", "lxc-100"),
        ("/lxc.payload/box", "lxc-box"),
        ("/lxc.payload.project_box", "lxc-project_box"),
        (f"/nomad.slice/{UID}.redis.scope", "nomad-redis"),
        (f"/nomad.slice/share.slice/{UID}.redis.scope", "nomad-redis"),
        (f"/nomad.slice/reserve.slice/{UID}.redis.scope", "nomad-redis"),
        ("/system/apid", "service-apid"),
        ("/system/runtime", "service-containerd"),
        ("/system/extensions/tailscale", "service-ext-tailscale"),
        ("/podruntime/runtime", "service-cri"),
        ("/podruntime/kubelet", "service-kubelet"),
    ],
)
def test_names_from_the_path_alone(host, path, name):
    host.cgroup(f"{path}/child/inner.service", "/batch/job-7", "/init.scope")
    host.cgroup("/lxc.monitor/100", "/lxc.monitor.box", "/lxc.pivot", "/system/batch")
    ((found, cgroups),) = targets(host).items()
    assert re.fullmatch(name, found)
    assert cgroups == [path]


@pytest.mark.parametrize("path", [f"/system.slice/docker-{ID}.scope", f"/docker/{ID}"])
def test_docker(host, path):
    host.cgroup(f"{path}/docker/{OTHER}")  # Docker in Docker counts once
    docker(host, "web")
    assert targets(host) == {"docker-web": [path]}


@pytest.mark.parametrize("file", ["containers.json", "volatile-containers.json"])
@pytest.mark.parametrize(
    "path", [f"/machine.slice/libpod-{ID}.scope", f"/libpod_parent/libpod-{ID}"]
)
def test_podman(host, path, file):
    host.cgroup(f"{path}/container", f"/machine.slice/libpod-conmon-{ID}.scope")
    podman(host, "web", file)
    assert targets(host) == {"podman-web": [path]}
    podman(host, "0123456789ab-infra", file)
    assert targets(host) == {}


def test_containerd(host):
    host.cgroup(
        "/default/web", "/default/no-bundle", f"/system.slice/nerdctl-{ID}.scope"
    )
    host.write(f"{TASKS}/default/web/config.json", {})
    host.write(
        f"{TASKS}/default/{ID}/config.json", {"annotations": {"nerdctl/name": "db"}}
    )
    assert set(targets(host)) == {"containerd-web", "containerd-db"}


def test_libvirt_names_that_its_cgroups_would_merge(host):
    for number, name in (1, "db_1"), (11, "db1"):
        host.cgroup(rf"/machine.slice/machine-qemu\x2d{number}\x2ddb1.scope/libvirt")
        host.write(
            f"run/libvirt/qemu/{name}.xml",
            f"<domstatus pid='1'>\n  <domain type='kvm' id='{number}'>\n",
        )
    assert set(targets(host)) == {"vm-db_1", "vm-db1"}


@pytest.mark.parametrize("pod", POD_CGROUPS)
@pytest.mark.parametrize(
    ("runtime", "prefix"),
    [(by_containerd, "cri-containerd-"), (by_crio, "crio-"), (by_docker, "docker-")],
)
def test_kubernetes(host, pod, runtime, prefix):
    def path(id):
        if pod.endswith(".slice"):
            return f"{pod}/{prefix}{id}.scope"
        return f"{pod}/{prefix if runtime is by_crio else ''}{id}"

    host.cgroup(path(ID), path(OTHER), f"{pod}/crio-conmon-{ID}.scope")
    runtime(host, ID, "app")
    runtime(host, OTHER, None)
    assert targets(host) == {"k8s-shop_web_app": [path(ID)]}


@pytest.mark.parametrize("name", ["../../etc", "a b\n\x1b[2J", "é" * 300, "_self"])
def test_names_are_untrusted(host, name):
    host.cgroup(f"/docker/{ID}")
    docker(host, name)
    (found,) = targets(host)
    assert re.fullmatch(r"docker-[\w-]{1,120}", found, re.ASCII)


def test_an_images_labels_neither_hide_nor_rename_a_container(host):
    host.cgroup(f"/docker/{ID}")
    forged = {"io.kubernetes.docker.type": "podsandbox", "nerdctl/name": "db"}
    docker(host, "web", kubelet_labels("app") | forged)
    assert set(targets(host)) == {"docker-web"}


def test_nor_do_a_pods_annotations(host):
    host.cgroup(f"{POD_CGROUPS[0]}/crio-{ID}")
    annotations = {
        "io.kubernetes.cri-o.Labels": json.dumps(kubelet_labels("app")),
        "io.kubernetes.pod.namespace": "kube-system",
        "io.kubernetes.cri.sandbox-namespace": "kube-system",
        "io.kubernetes.cri.container-type": "sandbox",
    }
    host.write(f"{STORAGE}/{ID}/userdata/config.json", {"annotations": annotations})
    assert set(targets(host)) == {"k8s-shop_web_app"}


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (USER, "docker-user-1000"),
        (f"/machine.slice/libpod-{OTHER}.scope", "docker-podman-ffffffffffff"),
        ("/lxc/100/ns", "docker-lxc-100"),
        ("/lxc.payload.box", "docker-lxc-box"),
        ("/system.slice/slurmstepd.scope/job_1", "docker-slurm"),
    ],
)
def test_a_delegated_subtree_takes_nobodys_name(host, owner, name):
    docker(host, "web")
    host.cgroup(owner)
    before = set(targets(host))
    for forged in (
        f"docker-{ID}.scope",
        "slurmstepd.scope/job_4711",
        "qemu-1-db.libvirt-qemu",
        "machine.slice/machine-db.scope",
        "qemu.slice/103.scope",
        "lxc/101",
        "user.slice/user-0.slice/user@0.service",
        f"nomad.slice/{UID}.redis.scope",
        "system.slice/nginx.service",
    ):
        host.cgroup(f"{owner}/{forged}")
    assert set(targets(host)) - before == {name}


def test_the_pods_of_a_cluster_in_a_container_make_one_target(host):
    node = f"/system.slice/docker-{ID}.scope"
    docker(host, "kind")
    host.cgroup(*(f"{node}{pod}/{OTHER}" for pod in POD_CGROUPS[:2]))
    assert {name: len(paths) for name, paths in targets(host).items()} == {
        "docker-kind": 1,
        "k8s-docker-kind": 2,
    }


@pytest.fixture
def home(host):
    host.write("etc/passwd", "root:x:0:0::/root:/bin/sh\nuser:x:1000:9::/home/u:\n")
    return "home/u/.local/share"


def rootless(host):
    return {name for name in targets(host) if not re.match("user|service", name)}


def test_a_rootless_container_has_its_owner_in_its_name(host, home):
    host.cgroup(f"{USER}/user.slice/libpod-{ID}.scope", f"/machine.slice/libpod-{ID}")
    host.cgroup(f"{USER}/user.slice/docker-{OTHER}.scope")
    host.cgroup(f"{USER.replace('1000', '1001')}/user.slice/libpod-{ID}.scope")
    podman(host, "web")
    entries = [{"id": ID, "names": ["web"]}]
    host.write(f"{home}/containers/storage/overlay-containers/containers.json", entries)
    host.write(f"{home}/docker/containers/{OTHER}/config.v2.json", {"Name": "/db"})
    assert rootless(host) == {
        "podman-web",
        "podman-user-1000_web",
        "docker-user-1000_db",
        "podman-user-1001",
    }


@pytest.mark.parametrize("trick", ["link", "folder link", "fifo", "huge", "nfs"])
def test_without_a_safe_file_it_is_named_after_its_unit(host, home, trick):
    host.cgroup(f"{USER}/app.slice/quadlet.service/libpod-payload-{ID}")
    podman(host, "secret")
    name = f"{home}/containers/storage/overlay-containers/containers.json"
    host.write(name, [{"id": ID, "names": ["web"]}])
    assert rootless(host) == {"podman-user-1000_web"}

    file = host.path / name
    if trick == "huge":
        file.write_text(file.read_text() + " " * 2**20)
    elif trick == "nfs":
        with (host.path / "proc/self/mountinfo").open("a") as mounts:
            mounts.write(f"2 0 0:2 / {host.path}/home rw - nfs4 files:/home rw\n")
    else:
        file.unlink()
    if trick == "fifo":
        os.mkfifo(file)
    elif trick == "link":
        file.symlink_to(host.path / STORAGE / "containers.json")
    elif trick == "folder link":
        file.parent.rmdir()
        file.parent.symlink_to(host.path / STORAGE)
    assert rootless(host) == {"podman-user-1000_quadlet"}


def test_only_so_much_of_one_users_files_is_read(host, home):
    for i in range(10):
        host.cgroup(f"{USER}/docker-{i:064x}.scope")
        state = {"Name": f"/c{i}", "padding": "x" * 500_000}
        host.write(f"{home}/docker/containers/{i:064x}/config.v2.json", state)
    assert len(rootless(host) - {"docker-user-1000"}) == 4
    assert len(targets(host)["docker-user-1000"]) == 6


@pytest.mark.parametrize(
    "bundles",
    [None, TASKS, "run/docker/containerd/daemon/io.containerd.runtime.v2.task"],
)
def test_docker_with_another_data_root(host, bundles):
    host.cgroup(f"/docker/{ID}")
    host.write(f"srv/d/containers/{ID}/config.v2.json", {"Name": "/web"})
    host.write(f"srv/d/containers/{OTHER}/config.v2.json", {"Name": "/network"})
    sources = ["/etc", f"/srv/d/containers/{OTHER}/hosts", f"/srv/d/containers/{ID}/x"]
    if bundles:
        mounts = [{"source": source} for source in sources]
        host.write(f"{bundles}/moby/{ID}/config.json", {"mounts": mounts})
    else:
        host.write("etc/docker/daemon.json", '\ufeff{"data-root": "/srv/d/"}\r\n')
    assert set(targets(host)) == {"docker-web"}


@pytest.mark.parametrize(
    ("name", "labels", "lasting"),
    [
        (
            "shop_web.2.k3v9x0q1m8z7c6b5n4a3s2d1f",
            {
                "com.docker.swarm.task.id": "k3v9x0q1m8z7c6b5n4a3s2d1f",
                "com.docker.swarm.service.name": "shop_web",
            },
            "shop_web",
        ),
        (f"redis-{UID}", {"com.hashicorp.nomad.alloc_id": UID}, "redis"),
        ("shop-db-run-0123456789ab", {"com.docker.compose.slug": ID}, "shop-db-run"),
        (f"chosen-{UID}", {}, f"chosen-{UID}"),
        ("web-2", {"com.hashicorp.nomad.alloc_id": "2"}, "web-2"),
    ],
)
def test_a_generated_container_name_loses_what_never_recurs(
    host, name, labels, lasting
):
    host.cgroup(f"/docker/{ID}")
    docker(host, name, labels)
    assert set(targets(host)) == {f"docker-{lasting}"}


def test_a_match_of_a_path_keeps_its_released_name(live_host, stepped):
    live_host.cgroup("/lxc/100", "/system/apid", "/user.slice/user-7.slice")
    blocks = 'Match "/*/*"', 'Kind "user"', 'Match "100"'
    text = "".join(f"<Cgroups>\n{block}\n</Cgroups>\n" for block in blocks)
    assert stepped(f'{live_host.option}Collect "os"\n{text}').read().targets() == {
        "lxc_100",
        "system_apid",
        "user_slice_user-7_slice-a63c3b7d",
        "user-7",
        "lxc-100",
    }


def test_nor_the_place_of_a_service(live_host, stepped):
    live_host.cgroup("/system.slice/zabbix.service")
    live_host.cgroup(*(f"{USER}/a{i}.service/docker-{ID}.scope" for i in range(20)))
    read = stepped(f'{live_host.option}Collect "os"\nMaxTargets 4').fresh()[0]
    assert "service-zabbix" in read.targets()
    assert read["_self", "plugin-targets_dropped"] == 19


@pytest.mark.parametrize("run", ["run/k3s", "run/k0s", "var/snap/microk8s/common/run"])
def test_containerd_of_a_small_distribution(host, run):
    host.cgroup(f"{POD_CGROUPS[0]}/{ID}")
    by_containerd(host, ID, "app")
    (host.path / run).mkdir(parents=True)
    (host.path / "run/containerd").rename(host.path / run / "containerd")
    assert set(targets(host)) == {"k8s-shop_web_app"}


@pytest.mark.parametrize(
    "content", ["", '{"Name": "/we', "[" * 100000, '{"Name": 7}', None]
)
def test_a_broken_state_file_costs_only_the_name(host, content):
    host.cgroup(f"/docker/{ID}")
    file = f"var/lib/docker/containers/{ID}/config.v2.json"
    host.write(file, content or "")
    if content is None:
        (host.path / file).unlink()
        os.mkfifo(host.path / file)
    assert set(targets(host)) == {"docker-0123456789ab"}


def test_placeholders_and_kinds(live_host, collectd):
    host, second = live_host, f"/kubepods/pod{UID[:-1]}0"
    host.cgroup(f"{POD_CGROUPS[4]}/cri-containerd-{ID}.scope", f"{second}/{OTHER}")
    host.cgroup("/system.slice/nginx.service", "/batch/job-7")
    host.write(f"var/log/pods/shop_{POD}_{UID}/app/0.log", "")
    by_containerd(host, ID, "app")
    by_containerd(host, OTHER, "app", "web-5c8f7d9b44-bq7zt")
    blocks = [
        'Kind "pod"',
        'Kind "container" "service"',
        'Kind "pod"\nName "ns-%{namespace}"',
        'Name "%{workload}-%{container}-%{image}"',
        'Kind "pod"\nName "is-%{pod}"',
        'Kind "service"\nName "%{unit}"',
        'Match "/batch/*" "/"',
        'Match "/b*/job-*"\nName "%{2}-%{1}-%{base}-%{name}"',
    ]
    text = "".join(f"<Cgroups>\n{block}\n</Cgroups>\n" for block in blocks)
    daemon = collectd(f'{host.option}Collect "os"\n{text}')
    assert (
        daemon.fresh(2)[-1].targets()
        == set(targets(host))
        == {
            f"pod-shop_{POD}",
            "pod-shop_web-5c8f7d9b44-bq7zt",
            "k8s-shop_web_app",
            "service-nginx",
            "ns-shop",
            "web-app-nginx",
            f"is-{POD}",
            "is-web-5c8f7d9b44-bq7zt",
            "nginx",
            "batch_job-7",
            "root",
            "7-atch-job-7-batch_job-7",
        }
    )
    assert len(targets(host)["ns-shop"]) == len(targets(host)["k8s-shop_web_app"]) == 2


@pytest.mark.timed
def test_late_metadata_leaves_no_series_under_the_id(
    live_host, cgroups, collectd, engine
):
    daemon = collectd(f'{live_host.option}Engine "{engine}"\nCollect "os"')
    worker = cgroups.start(f"docker/{ID}", "faults", 20000).ready()
    assert daemon.fresh()[0]["_self", "os-withheld"] == 1
    docker(live_host, "web")
    assert daemon.until(lambda read: read.targets())["_self", "os-withheld"] == 0
    mark = daemon.mark()
    worker.step()
    reads = daemon.since(mark)
    assert total(reads, "docker-web", "os-page_faults") == approx(20000, rel=0.01)
    assert set().union(*(read.targets() for read in daemon.reads)) == {"docker-web"}


@pytest.mark.timed
def test_without_metadata_a_container_gets_its_short_id(live_host, cgroups, collectd):
    daemon = collectd(f'{live_host.option}Collect "os"')
    cgroups.make(f"docker/{OTHER}")  # never gets a task, so it keeps waiting
    cgroups.start(f"docker/{ID}", "threads", 0).ready()
    daemon.until(lambda read: read.targets())
    read = daemon.fresh(3)[-1]
    assert read.targets() == {"docker-0123456789ab"}
    assert read["_self", "os-withheld"] == 0
    assert len(daemon.logged("found no state file")) == 1


def test_only_so_many_containers_wait_for_a_name(live_host, cgroups, collectd):
    cgroups.make(*(f"docker/{i:012x}{'c' * 52}" for i in range(1030)))
    daemon = collectd(f'{live_host.option}Collect "os"')
    assert len(daemon.fresh()[0].targets()) == 6
    assert len(daemon.logged("1024 cgroups wait for their names")) == 1
