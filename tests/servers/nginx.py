"""nginx, as the proxy that ends TLS in front of several replicas."""

from pathlib import Path

import trustme

from tests.servers.server import HOST, INSTALLED, Server

#: The name under which it serves. A browser has to be told to look for that on loopback.
SITE = "greenroom.test"


class Nginx(Server):
    """Has nginx's defaults, by which a replica hears neither of the public name nor of TLS.

    The end of a login goes to the second of its two `ports`, and all else to the first while that answers.
    """

    name = "nginx"

    def __init__(self, *ports: int) -> None:
        super().__init__()
        self.url, self._ports = f"https://{SITE}:{self.port}", ports

    def _prepare(self) -> None:
        first, second = (f"{HOST}:{port}" for port in self._ports)
        identity = self.folder / "identity.pem"
        trustme.CA().issue_cert(SITE).private_key_and_cert_chain_pem.write_to_path(identity)
        folders = " ".join(f"{each}_temp_path {each};" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (self.folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; error_log stderr;
            events {{}}
            http {{
                access_log off; {folders}
                upstream replicas {{ server {first} max_fails=0; server {second} backup; }}
                server {{
                    listen {HOST}:{self.port} ssl;
                    ssl_certificate {identity}; ssl_certificate_key {identity};
                    location / {{ proxy_pass http://replicas; }}
                    location /login/callback {{ proxy_pass http://{second}; }}
                }}
            }}
        """)

    def _command(self) -> list[str | Path]:
        return [INSTALLED / "nginx", "-e", "stderr", "-p", self.folder, "-c", "nginx.conf"]

    def _answers(self) -> bool:
        return self._takes_connections()
