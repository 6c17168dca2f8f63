"""The tutorial's commands, taken from the page, print what the page shows.

A `text` block belongs to the `sh` block before it. Each of its lines must be found in the output, in their order.
White space does not matter, and `…` stands for any text. After rewording a message, mend the line that fails.
"""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field

import pytest

from tests.docs.pages import DOCS, FENCE, ROOT, blocks
from tests.servers.greenroom import PROGRAM, environment
from tests.servers.server import free_port

TUTORIAL, FILES = DOCS / "tutorial.md", ROOT / "examples" / "tutorial"
END = "-- end of step --"
#: A reader is slower than the ladder's next step. The test is not, so it may have to look again.
LOOKS_AT_STATUS = 5


@dataclass
class Step:
    commands: str
    #: Each line of the output that the page shows, by its line number in the page.
    shown: dict[int, str] = field(default_factory=dict)

    def first_missing(self, printed):
        rest = " ".join(printed.split())
        for number, line in self.shown.items():
            found = re.search(".*?".join(re.escape(" ".join(part.split())) for part in line.split("…")), rest)
            if not found:
                return f"docs/tutorial.md:{number} shows `{line}`"
            rest = rest[found.end() :]
        return None


def steps():
    text, found = TUTORIAL.read_text(), []
    for block in FENCE.finditer(text):
        if block[1] == "sh":
            found.append(Step(block[2]))
        elif block[1] == "text":
            found[-1].shown |= dict(enumerate(block[2].splitlines(), text.count("\n", 0, block.start(2)) + 1))
    return found


@pytest.fixture
def terminal(tmp_path):
    """Runs commands in one shell, in a copy of the tutorial's files, and gives what they print."""
    folder, script, port = shutil.copytree(FILES, tmp_path / "tutorial"), tmp_path / "step.sh", str(free_port())
    path = f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}"
    env = environment(PATH=path, COLUMNS="120", NO_PROXY="127.0.0.1", no_proxy="127.0.0.1", GREENROOM_STEP_EVERY="0.25")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

    def run(commands):
        script.write_text(commands.replace("8080", port))
        print(f". '{script}' < /dev/null; echo; echo '{END}'", file=shell.stdin, flush=True)
        printed = ""
        while (line := shell.stdout.readline()) != f"{END}\n":
            assert line, f"This failed:\n{commands}\nIt printed:\n{printed}"
            printed += line
        return printed

    with subprocess.Popen(["bash", "-e"], cwd=folder, env=env, text=True, start_new_session=True, **pipes) as shell:
        yield run
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    for log in folder.glob("*.log"):
        print(log.read_text())


def test_the_tutorial_leads_to_a_grant_with_a_receipt_and_prints_what_it_shows(terminal):
    install, *rest = steps()
    assert "cp -r examples/tutorial " in install.commands  # The fixture does that, and Greenroom is installed.

    for step in rest:
        for _ in range(LOOKS_AT_STATUS if step.commands == "greenroom status\n" else 1):
            printed = terminal(step.commands)
            if not (missing := step.first_missing(printed)):
                break
        else:
            pytest.fail(f"{missing}, but\n{step.commands}printed:\n{printed}", pytrace=False)


def test_the_tutorial_shows_the_contract_that_it_runs():
    assert blocks(TUTORIAL, "yaml") == [(FILES / "contract.yaml").read_text()]
