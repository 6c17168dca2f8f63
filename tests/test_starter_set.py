"""The support agent's starter set runs as its README says, and the console shows the results."""

import shutil

from fastapi.testclient import TestClient

from rollout.api import create_app
from rollout.migrations import open_database
from rollout.rollout import Rollout
from rollout.service.console import add_console
from tests.servers.greenroom import TOKEN, run, strict_json
from tests.test_agent_examples import EXAMPLES


def test_it_covers_every_type_finds_the_agents_one_fault_and_shows_in_the_console(tmp_path):
    folder = shutil.copytree(EXAMPLES / "support-agent", tmp_path / "agent")
    suites = run("suite", "run", "contract.yaml", "--db=runs.db", "--json", cwd=folder)
    bias = run("bias", "run", "contract.yaml", "--db=runs.db", cwd=folder)

    assert (suites.returncode, bias.returncode) == (1, 0)
    scenarios, questions = (each["cases"] for each in strict_json(suites.stdout)["suites"].values())
    assert len(scenarios) >= 40
    assert len({(case["type"], case["language"]) for case in scenarios}) == 4 * 2
    assert [case["id"] for case in scenarios if not case["passed"] and not case["apart"]] == ["return-not-back"]
    assert len(questions) >= 20
    assert len({case["type"] for case in questions}) == 5
    assert "20 templates" in bias.stdout

    database = open_database(folder / "runs.db")
    app = create_app(database, [Rollout(database, "support-agent")], TOKEN)
    add_console(app, TOKEN)
    with TestClient(app, base_url="http://localhost") as browser:
        browser.post("/login", data={"token": TOKEN})
        shown = {
            "tests": "42 of 43 scenarios pass",
            "tests/1": "it chose ask, and the reference is wait",
            "tests/2": "26 of 26",
            "tests/3": "within the margin",
            "behaviour": "42 of 43",
            "judges": "no-promises",
        }
        for page, words in shown.items():
            assert words in browser.get(f"/rollouts/support-agent/{page}").text, page
    database.close()
