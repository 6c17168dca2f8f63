"""Requests that schemathesis makes up from the API's own description."""

import os
import subprocess
import sys
from pathlib import Path

from tests.samples.refunds import live_contract, refund
from tests.samples.traffic import write_contract
from tests.servers.greenroom import TOKEN, environment

SETTINGS = """
[parameters]
"path.name" = "replies"
"path.key" = "replies"
"""


def test_no_request_gets_a_server_error(serve, postgres_url, tmp_path):
    """On PostgreSQL, which takes less than SQLite does."""
    service = serve(write_contract(tmp_path, **live_contract()), "--db", postgres_url).ready()
    service.post("rollouts/replies/admit", refund("1"))
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.http.base_url}/v1/openapi.json"]
    command += [f"--url={service.http.base_url}", f"--header=Authorization: Bearer {TOKEN}", "--seed=1"]
    command += ["--checks=not_a_server_error", "--phases=fuzzing", "--suppress-health-check=all", "--no-shrink"]
    command += [f"--max-examples={os.environ.get('GREENROOM_REQUESTS', 10)}"]

    ran = subprocess.run(command, cwd=tmp_path, env=environment(no_proxy="*"), capture_output=True, text=True)

    assert ran.returncode == 0, ran.stdout[-6000:]
    assert f"Tested: {sum(map(len, service.get('openapi.json')['paths'].values())) - 1}" in ran.stdout
    assert "Traceback" not in service.log
    assert service.post("rollouts/replies/audit/verify")["intact"]
