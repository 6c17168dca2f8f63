import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollout.contract.loader import contract_from_document, load_contract, parse_contract
from shadow.errors import InputError

BASE = """\
name: support
agent: {kind: recorded, version: v1}
gates:
  - at_least: 0.6
    metric: unchanged
tools:
  lookup: {effect: read}
  refund: {effect: write, amount: amount, max_amount: 200}
stages:
  - {name: shadow, mode: shadow}
  - {name: canary, mode: live, budget: unlimited, languages: [de, pt], cohorts: [small/*]}
"""
MANUAL = (Path(__file__).parents[3] / "docs/reference/contract.md").read_text()
EXAMPLE = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]


def fault(text):
    with pytest.raises(InputError) as raised:
        parse_contract(text, "support.yaml")
    return str(raised.value)


def test_a_misspelt_metric_is_named_with_its_line_and_the_nearest_name():
    message = fault(BASE.replace("unchanged", "unchaged"))
    assert message == 'support.yaml:5: unknown metric "unchaged"; did you mean "unchanged"?'


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("stages:", "stagse:", 9, 'unknown key "stagse"; did you mean "stages"?'),
        ("recorded", "recoded", 2, 'unknown kind "recoded"; did you mean "recorded"?'),
        ("mode: live", "mode: lve", 11, 'did you mean "live"?'),
        (", version: v1", "", 2, 'agent needs "version"'),
        ("0.6", "60", 4, "between 0 and 1"),
        ("0.6", ".nan", 4, "not a usable number"),
        ("[de, pt]", "[German]", 11, "not a language tag"),
        ("[de, pt]", "de", 11, 'should be a list, not "de"'),
        ("[small/*]", "[*]", 11, "put quotes around"),
        ("mode: shadow", "mode: live", 10, "first stage cannot be live"),
        ("  lookup", "\tlookup", 7, "indent with spaces"),
        ("support", "!!python/name:len x", 1, "is not read"),
        ("support", "\x07", 1, "control character"),
        ("v1", r'"\0"', 2, "NUL"),
    ],
)
def test_a_wrong_value_is_named_with_its_line(old, new, line, message):
    found = fault(BASE.replace(old, new))
    assert found.startswith(f"support.yaml:{line}: ")
    assert message in found


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ("name: again", "given twice, here and on line 1"),
        ("start_at: canry", 'unknown stage "canry"; did you mean "canary"?'),
        ("outcome_window: 3", "not a duration"),
        ("candidates: [{kind: recorded, version: v1}]", "used twice"),
        ("inputs: {task: {}}", 'did you mean "tasks"?'),
        ("inputs: {tasks: {were: a}}", 'did you mean "where"?'),
        ("inputs: {tasks: {fields: {id: a, langauge: b}}}", 'did you mean "language"?'),
        ("inputs: {tasks: {fields: {id: 'a..b'}}}", "not JMESPath"),
        ("inputs: {tasks: {fields: {language: b}}}", "need id"),
        ("inputs: {outcomes: [{values: {status: {a: editd}}}]}", 'did you mean "edited"?'),
        ("  - {name: canary, mode: live}", "two stages are named"),
        ("  - {name: more, mode: draft}", "steps back"),
        ("  - {name: more, mode: live, languages: [fr]}", "shares no segment"),
        ("  - {name: more, mode: live, cohorts: [big/*]}", "shares no segment"),
        ("  - {name: more, mode: live, budget: {per: 1d, action: 5}}", 'did you mean "actions"?'),
        ("  - {name: more, mode: live, budget: {per: 1d}}", "limits nothing"),
        ("  - {name: more, mode: live, tools: {refnd: {}}}", 'did you mean "refund"?'),
        ("  - {name: more, mode: live, tools: {lookup: {}}}", "is a read"),
        ("  - {name: more, mode: live, tools: {refund: {max_amount: 201}}}", "only tighten"),
        ("---", "second YAML document"),
        ("owner: &a [*a]", "holds itself"),
    ],
)
def test_a_wrong_addition_is_named_with_its_line(added, message):
    found = fault(f"{BASE}{added}\n")
    assert found.startswith("support.yaml:12: ")
    assert message in found


@pytest.mark.parametrize("reach", ["languages: [pt-BR]", "cohorts: ['*/refund']", "cohorts: [small/refund]"])
def test_stages_share_a_segment_through_longer_tags_and_wildcards(reach):
    assert len(parse_contract(f"{BASE}  - {{name: more, mode: live, budget: unlimited, {reach}}}").contract.stages) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "empty"), ("# soon\n", "empty"), ("- a", "keys with values"), ("a: " + "[" * 600, "deeper")],
    ids=["blank", "comment", "list", "deep"],
)
def test_what_is_no_contract_is_refused(text, message):
    assert message in fault(text)


@pytest.mark.parametrize("form", ["[{0}]", "{{<<: [{0}]}}"])
def test_aliases_that_multiply_are_refused(form):
    levels = [f"a{n}: &a{n} " + form.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 12)]
    assert "aliases expanded" in fault("\n".join(["a0: &a0 {x: 1}", *levels]))


def test_aliases_and_merges_are_read():
    text = BASE.replace("agent: {", "agent: &agent {") + "candidates: [{<<: *agent, version: v2}]"
    assert parse_contract(text).document["candidates"] == [{"kind": "recorded", "version": "v2"}]


@pytest.mark.parametrize("version", ["2026-12-01", "1.10", "007", "1e3", "0x1F", "true", "no"])
def test_a_version_keeps_its_spelling(version):
    assert parse_contract(BASE.replace("v1", version)).contract.agent.version == version


@pytest.mark.parametrize(
    "settings",
    [
        'url: "https://me:{}@orders.example.com"',
        'url: "https://orders.example.com?api_key={}"',
        'headers: {{Authorization: "Bearer {}"}}',
        'headers: {{X-Api-Key: "{}"}}',
        'mcp: {{command: [desk, --auth, none, --ssl-key, /etc/desk.pem, --stdio, --api-key, "{}"]}}',
        'mcp: {{command: [desk, "--token={}"]}}',
        'mcp: {{command: [docker, run, -e, "DESK_TOKEN={}", desk]}}',
        'mcp: {{command: [relay, --header, "Authorization: Bearer {}"]}}',
        'mcp: {{command: [relay, "https://desk.example.com/mcp?key={}"]}}',
    ],
)
def test_a_secret_may_be_referred_to_and_not_written_out(settings, monkeypatch):
    monkeypatch.setenv("SECRET", "swordfish")
    message = fault(BASE.replace("read", "read, " + settings.format("swordfish")))
    assert message.startswith("support.yaml:7: ")
    assert "swordfish" not in message
    loaded = parse_contract(BASE.replace("read", "read, " + settings.format("${SECRET}")))
    assert "${SECRET}" in json.dumps(loaded.document)


def test_a_stored_document_gives_the_same_contract():
    loaded = parse_contract(EXAMPLE)
    assert contract_from_document(json.loads(json.dumps(loaded.document))) == loaded.contract


@settings(max_examples=150)
@given(
    st.sampled_from(list(re.finditer(r"[\w.]+", EXAMPLE))),
    st.sampled_from(["", "[]", "{}", "[[1]]", "{a: 1}", "-1", "1e999", "true", "null", "*a", "!!int x", "'"]),
)
def test_no_slip_raises_anything_but_an_input_error_with_a_line(word, slip):
    try:
        loaded = parse_contract(EXAMPLE[: word.start()] + slip + EXAMPLE[word.end() :])
    except InputError as error:
        assert re.match(r"contract\.yaml:\d+: ", str(error))
    else:
        assert contract_from_document(loaded.document) == loaded.contract


def test_a_file_is_read_with_its_folder(tmp_path):
    path = tmp_path / "c.yaml"
    with pytest.raises(InputError, match="no such file"):
        load_contract(path)
    path.write_text(BASE, encoding="utf-8-sig", newline="\r\n")
    assert load_contract(path).folder == tmp_path
    path.write_bytes(b"name: \xff")
    with pytest.raises(InputError, match="not UTF-8"):
        load_contract(path)


@pytest.mark.parametrize("name", ["mails", "post-edits", "tool-calls"])
def test_the_contracts_of_the_real_data_load(data, name):
    assert load_contract(data / name / "contract.yaml").contract.name == name


def test_a_stage_lists_segments_by_primary_subtag_and_wildcard():
    contract = parse_contract(f"{BASE}  - {{name: more, mode: live, budget: unlimited, languages: [pt-BR]}}").contract
    _, canary, more = contract.stages
    assert canary.lists("pt-br", "small/refund")
    assert not canary.lists("fr", "small/refund")
    assert not canary.lists("de", "big/refund")
    assert more.lists("pt-br", "any")
    assert not more.lists("pt", "any")
    assert [contract.segment_language(tag) for tag in ("pt-br", "pt-pt", "de-at")] == ["pt-br", "pt", "de"]
