"""A real Kubernetes API server on etcd. It has no nodes and no controllers, so no pod runs."""

import ssl
import subprocess
from pathlib import Path
from typing import Any

import httpx2
import trustme
from ruamel.yaml import YAML

from tests.servers.server import HOST, INSTALLED, Server, free_port
from tests.servers.token_issuer import ISSUER, SigningKey

TOKEN = "only-for-these-tests"


class Etcd(Server):
    name, package = "etcd", "kubernetes"

    def _prepare(self) -> None:
        self.url, self._peers = f"http://{HOST}:{self.port}", f"http://{HOST}:{free_port()}"

    def _command(self) -> list[str | Path]:
        clients = [f"--{flag}-client-urls={self.url}" for flag in ("listen", "advertise")]
        peers = [f"--{flag}-peer-urls={self._peers}" for flag in ("listen", "initial-advertise")]
        return [INSTALLED / "etcd", *clients, *peers, f"--initial-cluster=default={self._peers}"]

    def _answers(self) -> bool:
        return self._takes_connections()


class Kubernetes(Server):
    """It signs the tokens of its service accounts with `signing_key`."""

    name = "kubernetes"

    def __init__(self, etcd: Etcd, signing_key: SigningKey) -> None:
        super().__init__()
        self._signing_key = signing_key
        self._etcd, self._authority, self.url = etcd, trustme.CA(), f"https://{HOST}:{self.port}"
        self._authority.configure_trust(trust := ssl.create_default_context())
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx2.Client(base_url=self.url, verify=trust, headers=headers, trust_env=False, timeout=30)

    def get(self, path: str) -> Any:
        return self.http.get(path).raise_for_status().json()

    def create(self, path: str, name: str, metadata: dict[str, Any] | None = None, **fields: Any) -> None:
        answer = self.http.post(path, json={"metadata": {"name": name, **(metadata or {})}, **fields})
        assert answer.status_code == 201, answer.text

    def helm(self, *words: str | Path) -> subprocess.Popen[str]:
        env = {"HOME": str(self.folder), "KUBECONFIG": str(self.folder / "kubeconfig")}
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([INSTALLED / "helm", *words], env=env, text=True, **output)

    def _prepare(self) -> None:
        issued = self._authority.issue_cert(HOST)
        issued.private_key_pem.write_to_path(self.folder / "key.pem")
        issued.cert_chain_pems[0].write_to_path(self.folder / "cert.pem")
        self._authority.cert_pem.write_to_path(self.folder / "ca.pem")
        (self.folder / "signing.pem").write_bytes(self._signing_key.pem())
        (self.folder / "tokens.csv").write_text(f"{TOKEN},admin,admin,system:masters\n")
        settings = {
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": "ca.pem"}}],
            "users": [{"name": "test", "user": {"token": TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        YAML().dump(settings, self.folder / "kubeconfig")

    def _command(self) -> list[str | Path]:
        flags = {
            "etcd-servers": self._etcd.url,
            "bind-address": HOST,
            "advertise-address": HOST,
            "secure-port": self.port,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": "cert.pem",
            "tls-private-key-file": "key.pem",
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": ISSUER,
            "service-account-key-file": "signing.pem",
            "service-account-signing-key-file": "signing.pem",
            "service-cluster-ip-range": "10.96.0.0/24",
        }
        return [INSTALLED / "kube-apiserver", *(f"--{name}={value}" for name, value in flags.items())]

    def _answers(self) -> bool:
        try:
            return self.http.get("/readyz").status_code == 200
        except httpx2.TransportError:
            return False
