"""The Debian package, built and installed, and the privileges of docs/install.md."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, PLUGIN_DIR, SOURCE, WORKLOAD, cgperf
from harness.collectd import CSV, Collectd, total, write_config
from harness.debian import Root, bootstrap, run
from pytest import approx

pytestmark = pytest.mark.slow

PACKAGE = "collectd-cgperf"
DOCS = f"usr/share/doc/{PACKAGE}"
SCRIPTS = SOURCE / "tests/package"
ENABLED = "etc/collectd/collectd.conf.d/cgperf.conf"
PAGES = 20000
RELEASE = "2ff3423"  # version 0.1.0

# The one step, as the manual gives it.
LINK, RESTART = re.search(
    r"^ +sudo (ln .*) && sudo (.*)$", (SOURCE / "docs/install.md").read_text(), re.M
).groups()


def only(folder, pattern):
    (found,) = folder.glob(pattern)
    return found


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    return tmp_path_factory.mktemp("package")


@pytest.fixture(scope="module")
def amd64(work):
    """Source and binary package, from what a clone has."""
    tree = work / "amd64/cgperf"
    tree.mkdir(parents=True)
    run(
        *("bash", "-eo", "pipefail", "-c"),
        "git -c safe.directory=$PWD ls-files -z --cached --others --exclude-standard"
        ' | xargs -0 cp -a --parents -t "$0"',
        tree,
        cwd=SOURCE,
    )
    run("dpkg-buildpackage", "--no-sign", cwd=tree)
    assert not (tree / "config.status").exists()  # or scripts/test would refuse
    return only(tree.parent, f"{PACKAGE}_*_amd64.deb")


@pytest.fixture(scope="module")
def released(work):
    """The package of the last release, from the history in git."""
    tree = work / "released/cgperf"
    tree.mkdir(parents=True)
    script = f'git -c safe.directory=$PWD archive {RELEASE} | tar -xC "$0"'
    run("bash", "-eo", "pipefail", "-c", script, tree, cwd=SOURCE)
    run(
        "env",
        "DEB_BUILD_OPTIONS=nocheck",
        "dpkg-buildpackage",
        "-b",
        "--no-sign",
        cwd=tree,
    )
    return only(tree.parent, f"{PACKAGE}_*_amd64.deb")


@pytest.fixture(scope="module")
def arm64(work):
    """From the tarball, in a root that has Build-Depends and nothing else."""
    version = cgperf("--version").stdout.split()[-1]
    run("make", "-C", BUILD, "dist")
    with Root(bootstrap(), work / "builder") as builder:
        run("tar", "-xf", BUILD / f"cgperf-{version}.tar.gz", "-C", builder / "srv")
        builder.sh(
            f"cd /srv/cgperf-{version}\n"
            "dpkg --add-architecture arm64\n"
            "apt-get -q update\n"
            "apt-get -qy install crossbuild-essential-arm64\n"
            "apt-get -qy build-dep -a arm64 -P cross,nocheck ./\n"
            "DEB_BUILD_OPTIONS=nocheck "
            "dpkg-buildpackage --no-sign -aarm64 -Pcross,nocheck"
        )
        run("mv", builder / "srv", work / "arm64")
    return only(work / "arm64", f"{PACKAGE}_*_arm64.deb")


@pytest.fixture(scope="module")
def installed(work, amd64):
    """A root with the package and Debian's collectd.conf. Tests work in a copy."""
    newer = work / "newer"
    run("dpkg-deb", "--raw-extract", amd64, newer)
    run("sed", "-i", "/^Version:/s/$/+1/", newer / "DEBIAN/control")

    with Root(bootstrap(), work / "installed") as root:
        run("dpkg-deb", "--build", newer, root / "newer.deb")
        shutil.copy(amd64, root / "package.deb")
        root.sh("apt-get -q update && apt-get -qy install /package.deb")
        # Nothing but the package's own dependencies is here yet.
        root.sh("echo LoadPlugin cgperf >/tmp/conf && collectd -T -C /tmp/conf")
        root.sh("cgperf --version")
        root.sh("apt-get -qy install collectd libmnl0 && apt-get clean")
        yield root


@pytest.fixture
def system(installed, tmp_path):
    with Root(installed.path, tmp_path / "root") as root:
        yield root


@pytest.fixture(params=["amd64", "arm64"])
def deb(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def unpacked(deb, tmp_path):
    run("dpkg-deb", "--extract", deb, tmp_path)
    return tmp_path


def test_lintian_has_no_error_or_warning(deb):
    changes = only(deb.parent, "*.changes")
    run("lintian", "--no-cfg", "--no-override", "--fail-on", "error,warning", changes)


def test_contents(deb, unpacked):
    version = run("dpkg-deb", "--field", deb, "Version").strip()
    assert version == cgperf("--version").stdout.split()[-1]

    expected = {
        "usr/share/bash-completion/completions/cgperf",
        "usr/share/man/man1/cgperf.1.gz",
        "usr/share/man/man1/cgperf-profile.1.gz",
        "usr/share/man/man5/collectd-cgperf.5.gz",
        f"{DOCS}/README.md",
        *(f"{DOCS}/docs/{page.name}" for page in SOURCE.glob("docs/*.md")),
        *(
            f"{DOCS}/examples/{example.relative_to(SOURCE / 'plugin-conf')}"
            for example in SOURCE.glob("plugin-conf/**/*")
        ),
    }
    assert {name for name in expected if not (unpacked / name).exists()} == set()
    assert os.listdir(unpacked / "usr/lib/collectd") == ["cgperf.so"]


@pytest.mark.parametrize("name", ["usr/bin/cgperf", "usr/lib/collectd/cgperf.so"])
def test_binaries_are_hardened(deb, unpacked, name):
    elf = run("readelf", "--wide", "--all", unpacked / name)
    assert ("AArch64" if deb.stem.endswith("arm64") else "X86-64") in elf
    for sign in (
        r"Type: +DYN",
        r"GNU_RELRO",
        r"BIND_NOW",
        r"GNU_STACK .* RW ",
        r"__stack_chk_fail",
        r"printf_chk",
    ):
        assert re.search(sign, elf), sign


def test_autopkgtest(amd64, system):
    output = run(
        *system.mounted,
        *("autopkgtest", "--no-built-binaries"),
        "--ignore-restrictions=isolation-machine",
        f"{amd64.parent}/cgperf/",
        *("--", "chroot", system.path),
    )
    assert re.search(r"^count +PASS$", output, re.M), output


def is_loaded(system):
    """Whether collectd, which must start, loads the plugin."""
    return "/cgperf.so" in system.sh("LD_DEBUG=files collectd -T")


def test_install_measure_upgrade_remove_purge(system, cgroups):
    system.sh("command -v cc || command -v make || command -v clang", status=127)
    assert not is_loaded(system)

    system.sh(LINK)
    assert is_loaded(system)
    with open(system / "etc/collectd/cgperf.conf", "a") as config:
        config.write(f"<Plugin cgperf>\n{cgroups.block()}</Plugin>\n")
    system.write("etc/collectd/collectd.conf.d/0-test.conf", f"Interval 1\n{CSV}")
    worker = cgroups.start("a", "faults", PAGES).ready()

    def expect_page_faults():
        with Collectd(Path("/etc/collectd/collectd.conf"), system.enter) as daemon:
            mark = daemon.started().mark()
            worker.step()
            faults = total(daemon.since(mark), "a", "os-page_faults")
        assert faults == approx(PAGES, rel=0.01)
        assert daemon.process.returncode == 0

    expect_page_faults()
    assert list(system.path.glob("var/lib/collectd/rrd/*/cgperf-_self"))

    system.sh("dpkg --install /newer.deb")
    expect_page_faults()

    system.sh(f"dpkg --remove {PACKAGE}")
    assert not is_loaded(system)
    system.sh("dpkg --install /newer.deb")
    expect_page_faults()

    system.sh(f"dpkg --purge {PACKAGE}")
    assert not is_loaded(system)
    assert system.sh("find /etc /usr /run -name '*cgperf*'") == ""
    system.sh("dpkg --install /package.deb")
    assert not is_loaded(system)


def test_an_upgrade_from_the_release_keeps_its_configuration(
    system, released, cgroups, endpoint
):
    shutil.copy(released, system / "released.deb")
    system.sh(f"dpkg --purge {PACKAGE} && apt-get -qy install /released.deb && {LINK}")
    config = system / "etc/collectd/cgperf.conf"
    profiles = f"<Profile>\n{endpoint.listen}AllowAnonymous true\n</Profile>\n"
    with config.open("a") as file:
        file.write(f"<Plugin cgperf>\n{cgroups.block()}{profiles}</Plugin>\n")
    edited = config.read_text()
    system.write("etc/collectd/collectd.conf.d/0-test.conf", f"Interval 1\n{CSV}")
    worker = cgroups.start("a", "faults", PAGES).ready()

    def names_sent():
        with Collectd(Path("/etc/collectd/collectd.conf"), system.enter) as daemon:
            mark = daemon.started().mark()
            worker.step()
            reads = daemon.since(mark)
            assert total(reads, "a", "os-page_faults") == approx(PAGES, rel=0.01)
            assert endpoint.get("heap?target=a").status == 200
        assert daemon.process.returncode == 0
        return {name for read in reads for name in read}

    before = names_sent()
    system.sh("apt-get -qy -o Dpkg::Options::=--force-confold install /package.deb")
    assert system.sh("cgperf --version") == cgperf("--version").stdout
    assert config.read_text() == edited
    assert before < names_sent()
    assert "Nothing" in system.sh(f"cgperf why --seconds 1 {cgroups.path}/a")


def test_removal_keeps_the_administrators_own_files(system):
    system.write(ENABLED, "LoadPlugin cgperf\n")
    other = system.write(ENABLED.replace("cgperf", "mine"), '<LoadPlugin "cgperf">\n')
    third = system.write(
        ENABLED.replace("cgperf", "also"), 'Include "/etc/collectd/cgperf.conf"\n'
    )
    output = system.sh(f"dpkg --purge {PACKAGE}")
    for file in other, third:
        assert f"{file.name} loads cgperf" in output
        file.unlink()
    assert (system / f"{ENABLED}.dpkg-old").read_text() == "LoadPlugin cgperf\n"
    assert not is_loaded(system)
    system.sh("dpkg --install /package.deb && dpkg --install /newer.deb")
    assert not is_loaded(system)


def in_guest(system, *command):
    shutil.copy(WORKLOAD, system / "workload")
    system.write(
        "etc/collectd/collectd.conf.d/0-test.conf",
        'Interval 2\nLoadPlugin csv\n<Plugin csv>\nDataDir "csv"\n</Plugin>\n',
    )
    guest = SOURCE / "tests/guest/x86/run"
    subprocess.run([guest.with_name("build-kernel")], check=True)  # it may take long
    output = run(guest, "--cpus", 2, "--timeout", 900, *command)
    assert "\nall as expected\n" in output, output


def test_under_systemd(system):
    text = (system / "etc/collectd/cgperf.conf").read_text()
    assert re.findall(r"^[^#\n].*", text, re.M) == ["LoadPlugin cgperf"]
    system.write("enable", f"#!/bin/sh\n{LINK} && {RESTART}\n").chmod(0o755)
    (system / "usr/sbin/policy-rc.d").unlink()
    in_guest(system, SCRIPTS / "boot", system.path, SCRIPTS / "service")


def test_removal_leaves_no_resctrl_group(system):
    shutil.copy(SCRIPTS / "resctrl", system / "script")
    in_guest(system, *system.enter, "/script")


@pytest.fixture
def confined(cgroups):
    """Runs collectd as a user with just these capabilities, for one whole read."""

    def measure(plugin, *capabilities, user=65534, interval=0.5, until=bool):
        kept = ",".join(["-all", *(f"+{name}" for name in capabilities)])
        wrapper = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        wrapper += [f"--{to}={kept}" for to in ("inh-caps", "ambient-caps")]
        wrapper += [f"--bounding-set={kept}"]
        more = (
            f'PluginDir "{folder}"\nLoadPlugin cgperf\n'
            f"<Plugin cgperf>\n{plugin}\n</Plugin>\n"
            f'PluginDir "/usr/lib/collectd"\n{CSV}'
        )
        with Collectd(write_config(folder, None, interval, more), wrapper) as daemon:
            (read,) = daemon.started().fresh()
            return read if until(read) else daemon.until(until), "\n".join(daemon.log)

    # Other users may not enter pytest's folders, nor perhaps the build.
    with tempfile.TemporaryDirectory() as name:
        measure.folder = folder = Path(name)
        folder.chmod(0o755)
        shutil.copy(PLUGIN_DIR / "cgperf.so", folder)
        yield measure


@pytest.fixture
def paranoid(request):
    setting = Path("/proc/sys/kernel/perf_event_paranoid")
    before = setting.read_text()
    setting.write_text(str(request.param))
    yield
    setting.write_text(before)


@pytest.mark.on("guest")
@pytest.mark.parametrize(
    ("paranoid", "capabilities", "chosen"),
    [
        (2, "bpf", None),
        (2, "perfmon", "fd"),
        (2, "perfmon bpf", "bpf"),
        (3, "perfmon bpf", None),
        (3, "sys_admin", "bpf"),
    ],
    indirect=["paranoid"],
)
def test_privileges_for_counting(cgroups, confined, paranoid, capabilities, chosen):
    cgroups.start("a", "spin", cpi=2.5)
    plugin = f'Collect "core"\n{cgroups.block()}'
    # Long, because the guest's clock runs on if QEMU stalls between two counters.
    read, log = confined(plugin, *capabilities.split(), interval=4 if chosen else 0.5)
    if chosen:
        assert f"with the {chosen} engine" in log
        assert read["a", "core-cpi"] == approx(2.5, rel=0.02)
    else:
        assert "not allowed to count" in log
        assert not read.of("a")


@pytest.mark.on("guest")
def test_privileges_for_rdt(cgroups, confined):
    cgroups.start("a", "spin")
    plugin = f'Collect "rdt"\n{cgroups.block()}'
    read, _ = confined(plugin, "dac_override", user=0)
    assert read["a", "rdt-bandwidth"] > 0
    assert read["a", "rdt-coverage"] == 100
    for read, log in (
        confined(plugin, user=0),
        confined(plugin, "sys_admin", "dac_override"),
    ):
        assert "rdt-bandwidth" not in read.of("a")
        assert "only root may move the threads" in log


@pytest.mark.on("guest")
def test_privileges_for_container_names(cgroups, confined):
    container = "c0ffee" * 10 + "1234"
    cgroups.start(f"docker-{container}.scope", "duty", 10)
    host = confined.folder
    state = host / "var/lib/docker/containers" / container
    state.mkdir(parents=True)
    (state / "config.v2.json").write_text(json.dumps({"Name": "/web"}))
    (host / "var/lib/docker").chmod(0o710)
    for name in "proc", "sys":
        (host / name).symlink_to(f"/{name}")

    plugin = f'HostRoot "{host}"\nCollect "os"\n{cgroups.block(name="%{name}")}'
    read, _ = confined(
        plugin, "perfmon", "dac_read_search", until=lambda r: r.targets()
    )
    assert read.targets() == {"docker-web"}
    read, _ = confined(plugin, "perfmon", until=lambda r: r.targets())
    assert read.targets() == {f"docker-{container[:12]}"}
