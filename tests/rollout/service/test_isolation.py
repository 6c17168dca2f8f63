"""The report of real `replay` processes names the isolation that was in force."""

from tests.samples.traffic import write_contract
from tests.servers.greenroom import run, strict_json

AGENT = """
def reply(task, tools):
    for name in ("greenroom.db", "outcomes.jsonl", "settings/.env"):
        try:
            open(name, "rb")
        except PermissionError:
            continue
        raise RuntimeError(f"{name} can be read.")
    return "All are hidden."
"""


def test_the_weakest_level_that_a_version_has_run_under_is_reported(tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "tasks.jsonl").write_text('{"id": "1"}')
    (tmp_path / "outcomes.jsonl").write_text('{"task_id": "1", "text": "Hello."}')
    (tmp_path / "settings").mkdir()
    (tmp_path / "settings/.env").touch()

    def replay(confine):
        agent = {"kind": "python", "version": "v1", "call": "agent:reply", "confine": confine}
        contract = write_contract(tmp_path, agent=agent)
        files = "--tasks=tasks.jsonl", "--outcomes=outcomes.jsonl"
        done = run("replay", contract, *files, "--db=greenroom.db", "--json", cwd=tmp_path)
        report = strict_json(done.stdout)
        assert (report["counts"]["tasks"], report["counts"]["agent_errors"]) == (1, 0)
        return report["isolation"], any("without a sandbox" in note for note in report["notes"])

    assert [replay(each) for each in ("auto", "off", "auto")] == [("full", False), ("none", True), ("none", True)]
