import json
import re
from html import escape

import pytest

from comparators.settings import CompareSettings
from comparators.text.comparison import compare_text
from tests.servers.greenroom import run, strict_json


def records(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def replay(contract, folder, outcomes, cwd):
    files = [f"--{kind}={folder / kind}.jsonl" for kind in ("tasks", "decisions")]
    done = run("replay", contract, *files, f"--outcomes={outcomes}", "--json", cwd=cwd)
    assert (done.returncode, done.stderr) == (0, "")
    return strict_json(done.stdout)


def test_real_replies_are_unchanged(data, tmp_path):
    folder = data / "mails"
    counts = replay(folder / "contract.yaml", folder, folder / "outcomes.jsonl", tmp_path)["counts"]
    assert counts["tasks"] == 49
    # Three of the references leave out words that were added, or take quoted words for the author's.
    assert 42 <= counts["unchanged"] <= 46


@pytest.mark.parametrize("other", ["zebra", "Zebra", "77"])
def test_no_real_reply_is_unchanged_once_any_word_is_changed_on_either_side(data, other):
    settings = CompareSettings(format="email")
    mails = {outcome["task_id"]: outcome["text"] for outcome in records(data / "mails" / "outcomes.jsonl")}
    tried = 0
    for decision in records(data / "mails" / "decisions.jsonl"):
        draft, sent = decision["text"], mails[decision["task_id"]]
        line_at = 0
        for line in re.finditer(r"(?m)^(?!>).+", draft):
            line_at = sent.index(line[0], line_at)
            for word in re.finditer(r"\w+", line[0]):
                changed = line[0][: word.start()] + other + line[0][word.end() :]
                new_draft = draft[: line.start()] + changed + draft[line.end() :]
                new_sent = sent[:line_at] + changed + sent[line_at + len(line[0]) :]
                assert not compare_text(new_draft, sent, settings).same, new_draft
                assert not compare_text(draft, new_sent, settings).same, new_sent
                tried += 1
            line_at += len(line[0])
    assert tried > 600


@pytest.mark.parametrize("format", ["html", "email"])
def test_post_edits_wrapped_in_html_give_the_same_counts(data, tmp_path, format):
    folder, contract, outcomes = data / "post-edits", tmp_path / "contract.yaml", tmp_path / "outcomes.jsonl"
    contract.write_text((folder / "contract.yaml").read_text() + f"compare: {{format: {format}}}\n")
    wrapped = [
        outcome | {"text": f'<html><body><div dir="auto"><p>{escape(outcome["text"])}</p></div></body></html>'}
        for outcome in records(folder / "outcomes.jsonl")
    ]
    outcomes.write_text("\n".join(map(json.dumps, wrapped)))
    segments = replay(contract, folder, outcomes, tmp_path)["segments"]
    unchanged = {segment["language"]: segment["counts"]["unchanged"] for segment in segments}
    assert unchanged == {"de": 370, "et": 83, "ne": 7, "ro": 251, "ru": 539, "si": 32, "zh": 187}
