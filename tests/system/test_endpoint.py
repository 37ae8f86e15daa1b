"""Profiles over HTTP, from a real collectd to real clients."""

import base64
import contextlib
import gzip
import html
import os
import re
import select
import signal
import subprocess
from pathlib import Path

import pytest
from harness import COMMAND, PATIENCE, SOURCE, wait_for
from harness.collectd import preflight
from harness.endpoint import Answer, Endpoint, profile_block, script
from harness.processes import children, wait_for_children
from harness.servers import is_listening

TOKEN = "0123456789abcdef0123"
OS = 'Collect "os"\n'
EXEC = 'LoadPlugin exec\n<Plugin exec>\nExec "nobody" "/bin/true"\n</Plugin>\n'


@pytest.fixture
def endpoint():
    return Endpoint()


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


@pytest.mark.timed
def test_the_index_links_to_every_profile(cgroups, collectd, endpoint):
    cgroups.start("<b>&", "threads", 1).ready()
    collectd(OS + cgroups.block("*", "web") + endpoint.block("MaxSeconds 1"))
    assert endpoint.get("/").headers["Location"] == "/debug/pprof/"
    page = endpoint.get("").body.decode()
    assert f"{cgroups.path}/&#60;b&#62;&#38;" in page

    links = [html.unescape(link) for link in re.findall('href="(.*?)"', page)]
    assert len(links) == 12
    for some in links[:4], links[4:8], links[8:]:
        for link, asked in [(link, endpoint.ask(link)) for link in some]:
            answer = Answer(asked.getresponse())
            assert answer.status == 200, (link, answer.body)
            assert (b"</svg>" in answer.body) == link.startswith("flamegraph")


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
        assert answer.refusal(401)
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
    with subprocess.Popen([*command, url.replace("heap", "profile?seconds=300")]) as c:
        wait_for_children(daemon.pid, 1)
        c.terminate()
    wait_for_children(daemon.pid, 0)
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
    leaver, stayer = (endpoint.ask("profile?target=a&seconds=300") for _ in range(2))
    wait_for_children(daemon.pid, 2)
    assert "MaxRecordings is 2" in endpoint.get("heap").refusal(503)
    assert endpoint.get("").status == 200

    leaver.close()
    wait_for(lambda: endpoint.get("heap").status == 200, "its place")
    answer = endpoint.get("profile?target=a&seconds=1")
    assert b"main" in gzip.decompress(answer.body)

    # Reads go on meanwhile, and the end leaves nothing.
    daemon.fresh(2)
    (child,) = children(daemon.pid)
    assert daemon.stop() == 0
    assert not Path(f"/proc/{child}").exists()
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


@pytest.mark.parametrize("more", ["", EXEC], ids=["alone", "beside_exec"])
@pytest.mark.timed
def test_a_failing_child_is_only_an_error(cgroups, collectd, endpoint, tmp_path, more):
    command = tmp_path / "cgperf"
    block = endpoint.block("Timeout 2\nMaxMemory 512", command)
    daemon = collectd(OS + cgroups.block() + block, more=more)
    assert daemon.logged("recordings will fail")
    assert "No such file" in endpoint.get("heap").refusal(500)

    script(command, "kill -SEGV $$")
    assert "crashed" in endpoint.get("heap").refusal(500)

    script(command, "seq 100000; echo $(ulimit -v) $(ls /proc/self/fd) >&2; exit 1")
    assert endpoint.get("heap").refusal(500) == "524288 0 1 2 3"

    script(command, f"trap '' TERM; sleep 300 & echo $! >{tmp_path}/pid; wait")
    assert "in time" in endpoint.get("heap").refusal(504)
    sleeper = Path(f"/proc/{int((tmp_path / 'pid').read_text())}/exe")
    wait_for(lambda: not sleeper.exists(), "the script's own child to end")

    daemon.stop()
    daemon = collectd(OS + cgroups.block() + endpoint.block(), more=more)
    assert b"collectd" in gzip.decompress(endpoint.get("heap").body)
    wait_for_children(daemon.pid, 0)


def test_a_killed_daemon_takes_its_child_along(cgroups, collectd, endpoint, tmp_path):
    wrapper = ["env", f"TMPDIR={tmp_path}"]
    daemon = collectd(OS + cgroups.block() + endpoint.block(), wrapper=wrapper)
    asked = endpoint.ask("profile?seconds=300")
    (child,) = wait_for_children(daemon.pid, 1)
    daemon.process.send_signal(signal.SIGKILL)
    daemon.process.wait()
    wait_for(lambda: not Path(f"/proc/{child}/exe").exists(), "the child to end")
    asked.close()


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
        return f"pid={daemon.pid}," in sockets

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
    ],
)
def test_a_mistake_in_the_block_fails(tmp_path, options, message):
    result = preflight(tmp_path, profile_block(options))
    assert result.returncode == 1
    assert message in result.stdout
