"""`cgperf profile upload`, against rclone's S3 server and against a stub."""

import base64
import hashlib
import os
import shutil
import subprocess
import urllib.error
import urllib.parse
from pathlib import Path

import pytest
from harness import COMMAND
from harness.runs import MIB, Stub, make_run, profile, work
from harness.servers import Server, free_ports, get


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class S3(Server):
    def start(self):
        rclone = os.environ.get("CGPERF_RCLONE") or shutil.which("rclone")
        if not rclone:
            pytest.skip("needs rclone 1.65 or later, as an S3 server: CGPERF_RCLONE")
        (port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{port}"
        self.bucket = self.folder / "store/bucket"
        self.bucket.mkdir(parents=True)
        command = [rclone, "serve", "s3", "--config", self.folder / "none"]
        options = [
            "--addr",
            f"127.0.0.1:{port}",
            "--auth-key",
            "made-up-id,made:up/secret",
        ]
        self.spawn(
            [*command, *options, self.bucket.parent],
            port,
            env={"HOME": str(self.folder)},
        )


def upload(endpoint, place, status=0, *options, **more):
    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "made-up-id",
        "AWS_SECRET_ACCESS_KEY": "made:up/secret",
        "AWS_SESSION_TOKEN": "made-up-token",
    }
    result = subprocess.run(
        [COMMAND, "profile", "upload", *options, "r", place],
        env=environment | more,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == status, result.stderr
    assert ("secret" if options else "made") not in result.stdout + result.stderr
    return result


@pytest.mark.slow
def test_an_upload_is_signed_and_arrives_whole(tmp_path):
    make_run("a", [work(a=1)])
    make_run("r", [work(**{f"function{n}": 10 for n in range(40000)})])
    profile("compare", "a", "r")
    with S3(tmp_path / "s3") as s3:
        refused = upload(s3.url, "s3://bucket", 1, AWS_SECRET_ACCESS_KEY="made-wrong")
        assert "HTTP 403 SignatureDoesNotMatch" in refused.stderr
        assert list(s3.bucket.iterdir()) == []
        result = upload(s3.url + "/", "s3://bucket/ci/a b+é:@/", AWS_REGION="eu-west-1")

    link = f"{s3.url}/bucket/ci/a%20b%2B%C3%A9%3A%40/r/report.html\n"
    assert result.stdout == link
    stored = {p.name: p.read_bytes() for p in (s3.bucket / "ci/a b+é:@/r").iterdir()}
    assert len(stored["report.html"]) > MIB
    assert stored == {
        f"{name}.{ending}": Path(f"profiles/r/{name}.{ending}").read_bytes()
        for name in ("report", "compare-a")
        for ending in ("md", "html")
    }


def test_an_upload_tries_again_and_quotes_no_credential():
    make_run("r", [work(a=1)])

    def refuse(request):
        code = 503 if len(stub.requests) == 1 else 403
        body = f"<Error><Code>ExpiredToken</Code>{request.headers}</Error>"
        request.send(body.encode(), code)

    with Stub(refuse) as stub:
        assert "HTTP 403 ExpiredToken" in upload(stub.url, "s3://b", 1).stderr
        assert "set AWS_" in upload(stub.url, "s3://b", 1, AWS_ACCESS_KEY_ID="").stderr
        upload(f"http://me:made-up@{stub.host}", "s3://b", 1)
        upload(stub.url, "s3://b/../other", 2)
    first, second = stub.requests
    assert first.body == second.body == Path("profiles/r/report.html").read_bytes()
    assert second.headers["Content-Type"].startswith("text/html")
    assert "x-amz-security-token, Signature=" in second.headers["Authorization"]


def test_a_link_in_a_run_is_neither_written_through_nor_uploaded():
    make_run("r", [work(a=1)])
    Path("outside").write_text("kept")
    Path("profiles/r/compare-r.html").symlink_to("../../outside")
    assert "not a regular file" in profile("compare", "r", "r", status=1).stderr
    assert Path("outside").read_text() == "kept"
    with Stub(lambda request: request.send(b"")) as stub:
        assert "not a regular file" in upload(stub.url, "s3://b", 1).stderr
    assert stub.requests == []


def test_an_upload_has_checksums_and_outlasts_a_rate_limit():
    make_run("r", [work(a=1)])

    def limit(request):
        request.send(b"", 429 if len(stub.requests) < 3 else 200, Retry_After=0)

    with Stub(limit) as stub:
        upload(stub.url, "s3://b")
    names = [request.path.removeprefix("/b/r/") for request in stub.requests]
    assert names == ["report.html"] * 3 + ["report.md"]
    for request in stub.requests:
        md5 = base64.b64encode(hashlib.md5(request.body).digest()).decode()
        sha256 = hashlib.sha256(request.body).hexdigest()
        assert request.headers["Content-MD5"] == md5
        assert request.headers["x-amz-content-sha256"] == sha256
        assert "content-md5" in request.headers["Authorization"]


@pytest.mark.slow
def test_a_presigned_link_opens_without_credentials(tmp_path):
    make_run("r", [work(a=1)])
    with S3(tmp_path / "s3") as s3:
        link = upload(s3.url, "s3://bucket/a b+é", 0, "--presign", "600").stdout.strip()
        parts = urllib.parse.urlsplit(link)
        query = dict(urllib.parse.parse_qsl(parts.query))
        page = get(parts.port, parts.path, **query)
        assert page == Path("profiles/r/report.html").read_bytes()
        for changed in query | {"X-Amz-Expires": "6000"}, {}:
            with pytest.raises(urllib.error.HTTPError):
                get(parts.port, parts.path, **changed)
    assert "1 to 604800" in upload(s3.url, "s3://b", 2, "--presign", "604801").stderr
