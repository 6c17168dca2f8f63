"""Contracts as editors and word processors save them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollout.contract.loader import load_contract
from shadow.errors import InputError
from tests.samples.spreadsheets import as_workbook

CONTRACT = """\
name: replies
owner: "Büro „Süd“"
agent:
  kind: recorded
  version: "v1"
gates: [{metric: unchanged, at_least: 0.5}]
stages:
  - name: shadow
    mode: shadow
"""


def load(folder, content):
    (folder / "c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_contract(folder / "c.yaml")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_any_form_of_unicode_and_line_end_give_the_same_contract(tmp_path, encoding, line_end):
    assert load(tmp_path, CONTRACT.replace("\n", line_end).encode(encoding)) == load(tmp_path, CONTRACT)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CONTRACT.replace("  kind", "\tkind"), ":4: .*indent with spaces"),
        (CONTRACT.replace("  kind", "\xa0\xa0kind"), ":4: .*no-break"),
        (CONTRACT.replace("name: ", "name:\xa0"), ":1: .*no-break"),
        (CONTRACT.replace('"v1"', "“v1”"), ":5: curly quotes"),
        (CONTRACT + 'inputs: {tasks: {where: "role == ‘staff’"}}', ":10: .*curly quotes"),
        (as_workbook(Sheet1=[["name", "replies"]]), "is a spreadsheet"),
        ("name;replies\r\nagent;recorded\r\n", "is a table"),
        ('{"id": 1}\n{"id": 2}\n', "file of records"),
        (CONTRACT.encode("cp1252"), ":2: .*save the file as UTF-8"),
        (CONTRACT.encode("mac_roman"), ":2: .*save the file as UTF-8"),
        (CONTRACT + "files: {encoding: klingon}", ":10: .*not a code page"),
        (CONTRACT + "files: {encoding: base64}", ":10: .*not a code page"),
        (CONTRACT + "files: {tasks: {timezone: Berlin}}", ":10: .*not a time zone"),
        (CONTRACT + "files: {tasks: {date: day_first}}", ':10: .*"dates"'),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_slip_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)


@settings(max_examples=200)
@given(
    st.integers(0, len(CONTRACT)),
    st.text("\t\r\n\x85\u2028\xa0\ufeff“’\"'[]{}:,-&*!%?|>#\\ a1", min_size=1, max_size=4),
)
def test_a_damaged_contract_loads_or_gets_a_message(tmp_path_factory, place, noise):
    folder = tmp_path_factory.getbasetemp()
    try:
        assert load(folder, CONTRACT[:place] + noise + CONTRACT[place:]).contract.stages
    except InputError as error:
        assert str(error).startswith(f"{folder}/c.yaml:")
