"""A forked command cannot be told from a fresh one, or the tests that use it would prove less."""

import os
import signal

from tests.driver import SIMPLE
from tests.samples.traffic import write_contract
from tests.servers.greenroom import run


def test_a_fork_has_the_output_and_the_exit_code_of_a_fresh_process(tmp_path):
    (tmp_path / "contract.yaml").write_text(SIMPLE)
    (tmp_path / "tasks.jsonl").write_text('{"id": "1", "at": "2026-01-05T09:00:00Z"}\n{"id": \n')
    words = "replay", "contract.yaml", "--tasks=tasks.jsonl", "--check"
    forked, fresh = (run(*words, cwd=tmp_path, fresh=fresh, COLUMNS="60") for fresh in (False, True))
    assert (forked.returncode, forked.stdout, forked.stderr) == (fresh.returncode, fresh.stdout, fresh.stderr)
    assert all((fresh.returncode, fresh.stdout, fresh.stderr))


def test_a_fork_that_is_killed_says_so(serve, tmp_path):
    service = serve(write_contract(tmp_path), "--db=g.db").ready()
    os.kill(service.pid, signal.SIGKILL)
    assert service.wait() == -signal.SIGKILL
