"""Profiles over HTTP, from a real collectd to real clients."""

import base64
import contextlib
import gzip
import os
import re
import select
import subprocess

import pytest
from harness import COMMAND, PATIENCE, SOURCE, wait_for
from harness.collectd import preflight
from harness.endpoint import profile_block
from harness.processes import descendants, is_running, wait_for_samplers
from harness.servers import is_listening

TOKEN = "0123456789abcdef0123"
OS = 'Collect "os"\n'


@pytest.fixture
def token_file(tmp_path):
    file = tmp_path / "token"
    file.write_bytes(b"\xef\xbb\xbf" + TOKEN.encode() + b" \r\n")
    file.chmod(0o600)
    return file


def pprof(tmp_path, url, **environment):
    """A run of `go tool pprof -top`, not yet waited for."""
    return subprocess.Popen(
        ["go", "tool", "pprof", "-top", url],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), **environment},
    )


def output(process):
    return process.communicate(timeout=PATIENCE)[0]


def test_recordings_keep_off_ignored_cpus(cgroups, collectd, endpoint):
    last = max(os.sched_getaffinity(0))
    cgroups.start("a", "spin", cpu=last)
    collectd(
        f'{OS}IgnoreCPUs "8000-8001" "{last}"\n' + cgroups.block() + endpoint.block()
    )
    profile = gzip.decompress(endpoint.get("profile?seconds=1&target=a").body)
    assert re.search(rb"\D0 samples of cpu-clock", profile)


@pytest.mark.timed
def test_go_tool_pprof_reads_every_type(cgroups, collectd, endpoint, tmp_path):
    cgroups.start("a", "touch")
    cgroups.make("idle")
    collectd(OS + cgroups.block() + endpoint.block("MaxRecordings 8"))
    wanted = {
        "profile?seconds=2&target=a": r"Type: cpu\n.*% +main$",
        "faults?seconds=2&target=a": r"Type: faults\n.*% +main$",
        "heap?target=a": r"Type: pss\n.*libc\.so",
        "heap": r"Type: pss\n.*cgperf\.so",
        "profile?seconds=1": r"Type: cpu\n",
        "profile?seconds=1&target=idle": r"Type: cpu\n.* of 0 total",
        "profile?target=idel": r'404 Not Found - .*"idel" \(did you mean "idle"\?\)',
    }
    runs = {route: pprof(tmp_path, endpoint.url + route) for route in wanted}
    for route, run in runs.items():
        text = output(run)
        assert re.search(wanted[route], text, re.M | re.S), text
        assert run.returncode == (1 if "idel" in route else 0), text


@pytest.mark.timed
def test_a_merged_target_is_recorded_whole(cgroups, collectd, endpoint):
    cgroups.start("a", "spin", cpi=1)  # which names the process cpi-100
    cgroups.start("b", "spin", cpi=2)
    cgroups.start("other/c", "spin", cpi=3)
    blocks = cgroups.block("a", "both") + cgroups.block("b", "both")
    collectd(OS + blocks + endpoint.block())

    graph = endpoint.get("/flamegraph?target=both&seconds=1")
    assert graph.headers["Content-Type"] == "image/svg+xml"
    assert set(re.findall(rb"cpi-\d+", graph.body)) == {b"cpi-100", b"cpi-200"}

    profile = endpoint.get("/target/both/debug/pprof/profile?seconds=1")
    assert profile.headers["Content-Type"] == "application/octet-stream"
    assert profile.headers["Content-Disposition"] == 'attachment; filename="profile"'
    assert profile.headers["X-Content-Type-Options"] == "nosniff"
    assert "Content-Encoding" not in profile.headers
    assert b"cpi-200" in gzip.decompress(profile.body)

    assert "no target" in endpoint.get("heap?target=other").refusal(404)
    assert "names" in endpoint.get(f"heap?target={cgroups.path}/other").refusal(400)


def test_the_index_lists_the_targets_without_a_script(cgroups, collectd, endpoint):
    cgroups.start("<b>&", "threads", 1).ready()
    collectd(OS + cgroups.block("*", "web") + endpoint.block())
    assert endpoint.get("/").headers["Location"] == "/debug/pprof/"
    page = endpoint.get("").body.decode()
    assert f"{cgroups.path}/&#60;b&#62;&#38;" in page
    links = re.findall('<a href="(.*?)"', page)
    assert links == ["../../target/web/", "../../target/_self/"]
    assert endpoint.get("/target/web").headers["Location"] == "/target/web/"
    assert b"<h1>web</h1>" in endpoint.get("/target/web/").body


def test_a_target_that_has_stopped_is_not_mistaken_for_another(
    cgroups, collectd, endpoint
):
    cgroups.make("web1", "web2")
    collectd(OS + cgroups.block() + endpoint.block())
    cgroups.remove("web1")
    # Before and after the plugin has told the service.
    assert "has stopped" in endpoint.get("heap?target=web1").refusal(404)
    wait_for(lambda: b"web1" not in endpoint.get("").body, "the next list")
    for route in "heap", "profile", "flamegraph":
        refusal = endpoint.get(f"{route}?target=web1").refusal(404)
        assert refusal.startswith('the target "web1" has stopped, at 20')


def test_alloy_without_a_target_is_logged(cgroups, collectd, endpoint):
    cgroups.make("a")
    daemon = collectd(OS + cgroups.block() + endpoint.block())
    alloy = {"User-Agent": "Alloy/v1.2.0 (linux; binary)"}
    for route in "/target/a/debug/pprof/heap", "heap?target=_self", "heap", "heap":
        assert endpoint.get(route, **alloy).status == 200
    daemon.stop()
    assert len(daemon.logged("older versions ignore __profile_path_prefix__")) == 1


def test_the_example_for_alloy_names_its_target_in_each_path():
    text = (SOURCE / "plugin-conf/pyroscope.alloy").read_text()
    paths = re.findall(r'path\s*= "(.*)"', text)
    assert len(paths) == 2 and all(path.startswith("/target/") for path in paths)


def test_other_requests_are_answered_as_go_does(cgroups, collectd, endpoint):
    collectd(OS + cgroups.block() + endpoint.block())
    assert "up to 300" in endpoint.get("profile?seconds=301").refusal(400)
    assert "targt" in endpoint.get("profile?targt%0a=a").refusal(400)
    assert "unknown profile" in endpoint.get("goroutine").refusal(404)
    assert endpoint.get("profile", "POST", "x").refusal(405)
    assert endpoint.get("symbol", "POST", "0x1+0x2").body == b"num_symbols: 0\n"
    assert "Host" in endpoint.get("", Host="rebound.example").refusal(403)
    assert endpoint.get("", Host="localhost:1").status == 200


def test_a_token_is_bearer_or_basic(cgroups, collectd, endpoint, token_file, tmp_path):
    def basic(text):
        return "Basic " + base64.b64encode(text.encode()).decode()

    block = profile_block(f'{endpoint.listen}TokenFile "{token_file}"')
    daemon = collectd(OS + cgroups.block() + block)
    for right in f"Bearer {TOKEN}", f"bearer  {TOKEN}", basic(f"anyone:{TOKEN}"):
        assert endpoint.get("", Authorization=right, Host="any.example").status == 200
    for wrong in "", "Bearer ", f"Bearer {TOKEN}0", basic(f"{TOKEN}:"), "Basic !":
        answer = endpoint.get("heap", Authorization=wrong)
        assert "type it as the password" in answer.refusal(401)
        assert answer.headers["WWW-Authenticate"].startswith("Basic")
    assert endpoint.get("nothing").refusal(401)

    url = endpoint.url.replace("//", f"//cgperf:{TOKEN}@")
    assert "Type: pss" in output(pprof(tmp_path, url + "heap"))
    assert not daemon.logged(TOKEN) + daemon.logged("every user can read")


def test_the_sample_block_serves_tls(cgroups, collectd, endpoint, token_file, tmp_path):
    cert, key = tmp_path / "cgperf.crt", tmp_path / "cgperf.key"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-noenc", "-subj", "/CN=t"]
    command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", key, "-out", cert]
    subprocess.run([*command, "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    token_file.rename(tmp_path / "cgperf.token")

    sample = (SOURCE / "plugin-conf/cgperf.conf").read_text()
    block = re.search(r"^# +<Profile>.*</Profile>\n", sample, re.M | re.S)[0]
    block = re.sub("/etc/collectd|/var/lib/collectd", str(tmp_path), block)
    block = re.sub("^#", "", block, flags=re.M).replace("6060", str(endpoint.port))
    block = block.replace("/usr/bin/cgperf", str(COMMAND))
    daemon = collectd(OS + cgroups.block() + block)

    url = endpoint.url.replace("http://", f"https://cgperf:{TOKEN}@") + "heap"
    assert "Type: pss" in output(pprof(tmp_path, url, SSL_CERT_FILE=str(cert)))
    with pytest.raises(ConnectionError):
        endpoint.get("heap", Authorization=f"Bearer {TOKEN}")

    # A client that leaves is noticed under TLS too.
    command = ["curl", "-s", "--noproxy", "*", "--cacert", cert]
    with subprocess.Popen([*command, url.replace("heap", "faults?seconds=300")]) as c:
        wait_for_samplers(daemon.pid, 2)
        c.terminate()
    wait_for_samplers(daemon.pid, 1)  # that of the history
    daemon.stop()

    key.write_text("not a key")
    assert collectd(OS + cgroups.block() + block).logged("are CertFile and KeyFile")
    assert not is_listening(endpoint.port)


@pytest.mark.timed
def test_recordings_overlap_up_to_a_cap_and_end_with_their_client(
    cgroups, collectd, endpoint, tmp_path
):
    cgroups.start("a", "spin")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    daemon = collectd(
        OS + cgroups.block() + endpoint.block("MaxRecordings 2"),
        wrapper=["env", f"TMPDIR={scratch}"],
    )
    leaver, stayer = (
        endpoint.ask(f"{route}?target=a&seconds=300") for route in ("faults", "profile")
    )
    wait_for_samplers(daemon.pid, 2)
    assert "MaxRecordings is 2" in endpoint.get("profile?seconds=1").refusal(503)
    assert endpoint.get("").status == 200
    assert endpoint.get("heap?target=a").status == 200

    leaver.close()
    saved = wait_for(
        lambda: endpoint.get("record?target=a&seconds=1").body.split(b'"')[3:4],
        "its place",
    )[0].decode()
    answer = endpoint.get(f"profile?target=a&saved={saved}")
    assert b"main" in gzip.decompress(answer.body)
    wait_for_samplers(daemon.pid, 1)

    # Reads go on meanwhile, and the end leaves nothing.
    daemon.fresh(2)
    processes = descendants(daemon.pid)
    assert list(scratch.iterdir())
    assert daemon.stop() == 0
    assert not any(map(is_running, processes))
    assert not list(scratch.iterdir())
    stayer.close()


@pytest.mark.timed
def test_connections_have_a_limit(cgroups, collectd, endpoint):
    collectd(OS + cgroups.block() + endpoint.block("MaxConnections 2"))
    with endpoint.connect(), endpoint.connect():
        assert "MaxConnections" in endpoint.get("").refusal(503)
    wait_for(lambda: endpoint.get("").status == 200, "a free connection")

    # Far beyond it they are closed, and do not wait.
    with contextlib.ExitStack() as stack:
        idlers = [stack.enter_context(endpoint.connect()) for _ in range(2 + 32 + 1)]
        assert select.select(idlers, [], [], 5)[0]


@pytest.mark.slow
def test_a_recording_may_outlast_the_idle_limit(cgroups, collectd, endpoint):
    daemon = collectd(OS + cgroups.block() + endpoint.block())
    mark = daemon.mark()
    with endpoint.connect() as idler:
        assert endpoint.get("profile?seconds=11").status == 200
        assert idler.recv(1) == b""
    assert len(daemon.since(mark)) > 11


def test_there_is_no_listener_unless_configured(cgroups, collectd, endpoint, tmp_path):
    def listens(daemon):
        sockets = subprocess.check_output(["ss", "-Hltnp"], text=True)
        return any(f"pid={pid}," in sockets for pid in descendants(daemon.pid))

    block = profile_block(f'OnNotification true\nDirectory "{tmp_path}"')
    assert not listens(collectd(OS + cgroups.block() + block))
    assert listens(collectd(OS + cgroups.block() + endpoint.block()))

    # A port that is taken costs the profiles, and not the values.
    second = collectd(OS + cgroups.block() + endpoint.block())
    assert second.logged("Address already in use")
    assert not listens(second)


@pytest.mark.parametrize("address", ["0.0.0.0", "127.0.0.1"])
def test_clear_text_off_loopback_is_warned_of(root, tmp_path, token_file, address):
    block = profile_block(f'Listen "{address}" 6060\nTokenFile "{token_file}"')
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up; exec "$@"', "-"]
    result = preflight(tmp_path, OS + block, wrapper=isolated)
    assert f"serving profiles at http://{address}:6060/" in result.stdout
    assert ("in the clear" in result.stdout) == (address == "0.0.0.0")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("MaxSeconds 1", "<Profile>: does nothing without Listen or OnNotification"),
        ('Listen "::1" "6060"', "needs either TokenFile or AllowAnonymous"),
        ('Listen "::" "6060"\nAllowAnonymous true', "only for a loopback address"),
        ('Listen "127.0.0.1:6060"', "takes an address and a port"),
        ('Listen "myhost" "6060"', "takes a numeric address"),
        ('Listen "localhost" 65536', "from 1 to 65535"),
        ('TokenFile "/nowhere"', 'TokenFile "/nowhere": No such file'),
        ('TokenFile "/etc/passwd"', "must hold one word"),
        ('KeyFile "/nowhere"', 'KeyFile "/nowhere": No such file'),
        ('Listen "::1" 1\nCertFile "/etc/passwd"', "CertFile and KeyFile go together"),
        ("OnNotification true", "needs a Directory"),
        ('Directory "here"', "takes an absolute path"),
        ("MaxRecordings 65", "from 1 to 64"),
        ("Continuous true", "Continuous needs a Directory"),
        ("ContinuousFrequency 1000", "from 1 to 999"),
    ],
)
def test_a_mistake_in_the_block_fails(tmp_path, options, message):
    result = preflight(tmp_path, profile_block(options))
    assert result.returncode == 1
    assert message in result.stdout
