"""kube-apiserver with etcd, on loopback. Nothing acts on what it stores."""

import contextlib
import http.client
import json
import os
import secrets
import shutil
import ssl
from pathlib import Path

from harness import stop, wait_for
from harness.debian import run
from harness.servers import Server, free_ports

KUBE_APISERVER = os.environ.get("CGPERF_KUBE_APISERVER") or shutil.which(
    "kube-apiserver"
)
ETCD = os.environ.get("CGPERF_ETCD") or shutil.which("etcd")


class RefusedError(Exception):
    """The server's reason, or its warning."""


def collection_of(item: dict) -> str:
    version, namespace = item["apiVersion"], item["metadata"].get("namespace")
    return (
        f"/{'apis' if '/' in version else 'api'}/{version}"
        + (f"/namespaces/{namespace}" if namespace else "")
        + f"/{item['kind'].lower()}s"
    )


class ApiServer(Server):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.port, self._store, self._peer = free_ports(3)
        self.token = secrets.token_hex(16)
        self.certificate = folder / "certificates/apiserver.crt"

    def __exit__(self, *_: object) -> None:
        """Without etcd, kube-apiserver would take long to end."""
        for process in reversed(self.processes):
            stop(process)

    def start(self) -> None:
        here = self.folder
        store, peer = (f"http://127.0.0.1:{port}" for port in (self._store, self._peer))
        etcd = [ETCD, f"--data-dir={here}/etcd", f"--initial-cluster=default={peer}"]
        etcd += [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
        etcd += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
        self.spawn(etcd, self._store)

        run("openssl", "genrsa", "-out", here / "key", 2048)
        (here / "tokens").write_text(f"{self.token},test,test,system:masters\n")
        server = [KUBE_APISERVER, f"--etcd-servers={store}"]
        server += ["--bind-address=127.0.0.1", f"--secure-port={self.port}"]
        server += ["--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
        server += [f"--cert-dir={self.certificate.parent}"]
        server += [f"--token-auth-file={here}/tokens", "--authorization-mode=RBAC"]
        server += ["--service-cluster-ip-range=192.0.2.0/24"]
        server += ["--service-account-issuer=https://test.invalid"]
        server += [f"--service-account-key-file={here}/key"]
        server += [f"--service-account-signing-key-file={here}/key"]
        self.spawn(server, self.port)
        wait_for(lambda: self._send("GET", "/readyz")[0] == 200, "kube-apiserver")

    def _send(
        self, method: str, path: str, body: object = None
    ) -> tuple[int, str | None, str]:
        """Returns the status, any warning, and the body."""
        kind = "json-patch+json" if method == "PATCH" else "json"
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": f"application/{kind}",
        }
        trust = ssl.create_default_context(cafile=self.certificate)
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self.port, timeout=60, context=trust
        )
        with contextlib.closing(connection):
            connection.request(method, path, body and json.dumps(body), headers)
            answer = connection.getresponse()
            return answer.status, answer.getheader("Warning"), answer.read().decode()

    def request(self, method: str, path: str, body: object = None) -> dict:
        status, warning, text = self._send(method, path, body)
        if status >= 300 or warning:
            raise RefusedError(warning or json.loads(text)["message"])
        return json.loads(text)

    def _write(self, method: str, path: str, body: object, keep: bool) -> dict:
        query = "?fieldValidation=Strict" + ("" if keep else "&dryRun=All")
        return self.request(method, path + query, body)

    def create(self, item: dict, keep: bool = True) -> dict:
        return self._write("POST", collection_of(item), item, keep)

    def patch(self, item: dict, changes: list[dict], keep: bool = True) -> dict:
        path = f"{collection_of(item)}/{item['metadata']['name']}"
        return self._write("PATCH", path, changes, keep)
