import re
from pathlib import Path

import pytest

from rollout.service.dispatch_file import load_dispatch_file
from shadow.errors import InputError

PAGE = Path(__file__).parents[3] / "docs/reference/dispatching.md"
EXAMPLE = re.search(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in ("GREENROOM_TOKEN", "BILLING_TOKEN", "DESK_TOKEN"):
        monkeypatch.setenv(name, "hunter2\n")
    monkeypatch.setenv("TWO_LINES", "hunter2\nX: y")

    def load(text):
        (tmp_path / "dispatch.yaml").write_text(text)
        return load_dispatch_file(tmp_path / "dispatch.yaml")

    return load


def test_the_documented_file_loads_with_its_secrets_filled_in(load):
    file = load(EXAMPLE)

    assert (file.tools["refund"].address.headers, file.reply.timeout) == ({"Authorization": "Bearer hunter2"}, 10)
    assert "hunter2" not in repr(file)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("rollouts:", "rolouts:", ':2: unknown key "rolouts"; did you mean "rollouts"?'),
        ("timeout:", "timout:", ':10: unknown key "timout"; did you mean "timeout"?'),
        ("10s", "10", ":10: reply.timeout: 10 is not a duration"),
        ("rollouts:", "concurrency: 0\nrollouts:", ":2: concurrency"),
        ("10s", "0s", ":10: reply.timeout"),
        ("rollouts: [support-replies]\n", "", ':1: this file needs "rollouts"'),
        ("${BILLING_TOKEN}", "${UNSET}", ":6: this file refers to ${UNSET}, which is not set"),
        ("${BILLING_TOKEN}", "hunter2", ":6: the secret in the header Authorization is written out"),
        ("${BILLING_TOKEN}", "${TWO_LINES}", ':4: refund: the header "Authorization" holds a line break'),
        ("rollouts:", "token: hunter2\nrollouts:", ":2: the token is written out"),
        ("https://billing", "billing", ":4: refund: this is not an http:// or https:// URL"),
        (EXAMPLE[EXAMPLE.index("tools:") :], "", "neither `tools` nor `reply`"),
        ("rollouts:", "stages: []\nrollouts:", "this is a rollout's contract"),
        (" 10s", "", ":10: reply.timeout: an empty value is not a duration"),
        (EXAMPLE, f"```yaml\n{EXAMPLE}```\n", ":1: not YAML: found a Markdown fence"),
        (EXAMPLE, "# later\n", "the file is empty"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named_with_its_line_and_without_the_secret(load, old, new, said):
    with pytest.raises(InputError, match=re.escape(said)) as raised:
        load(EXAMPLE.replace(old, new))

    assert "hunter2" not in str(raised.value)


def test_a_file_in_utf_16_is_read_like_any_other(load, tmp_path):
    (path := tmp_path / "wide.yaml").write_text(EXAMPLE, "utf-16")

    assert load_dispatch_file(path).settings == load(EXAMPLE).settings
