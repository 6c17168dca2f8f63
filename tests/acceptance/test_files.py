"""The same history gives the same counts, whichever way its files were saved."""

import json

import pytest

from tests.samples.spreadsheets import as_csv, as_workbook
from tests.samples.traffic import generate, write_contract, write_records
from tests.servers.greenroom import run, strict_json

KINDS = ("tasks", "decisions", "outcomes")


@pytest.fixture(params=["generated", pytest.param("post-edits", marks=pytest.mark.long)])
def history(request):
    if request.param == "generated":
        return generate(100, {"de": 8, "fr": 2}), {"de": 80, "fr": 20}
    folder = request.getfixturevalue("data") / "post-edits"
    records = {kind: list(map(json.loads, (folder / f"{kind}.jsonl").read_bytes().splitlines())) for kind in KINDS}
    return records, {"de": 370, "et": 83, "ne": 7, "ro": 251, "ru": 539, "si": 32, "zh": 187}


def table(events):
    header = [name.replace("_", " ").title() for name in events[0]]
    return [["Export from the help desk"], [], header, *(list(event.values()) for event in events)]


def counts(folder, *options):
    ran = run("replay", write_contract(folder), *options, "--json", cwd=folder)
    assert (ran.returncode, ran.stderr) == (0, "")
    return {segment["language"]: segment["counts"] for segment in strict_json(ran.stdout)["segments"]}


def test_excels_csv_and_workbook_give_the_counts_of_the_clean_files(history, tmp_path):
    records, unchanged = history
    tables = {kind: table(events) for kind, events in records.items()}
    for kind, rows in tables.items():
        (tmp_path / f"{kind}.csv").write_bytes(as_csv(rows).encode("utf-8-sig"))
        (tmp_path / f"{kind}.txt").write_bytes(as_csv(rows, "\t").encode("utf-16"))
    (tmp_path / "all.xlsx").write_bytes(as_workbook(**tables))

    clean = counts(tmp_path, *write_records(tmp_path, records))

    assert {language: each["unchanged"] for language, each in clean.items()} == unchanged
    for name in ("{}.csv", "{}.txt", "all.xlsx"):
        assert counts(tmp_path, *(f"--{kind}={name.format(kind)}" for kind in KINDS)) == clean, name


def test_a_doubt_stops_replay_until_the_contract_settles_it(tmp_path):
    (tmp_path / "t.csv").write_text("id;at\n1;01/02/2026\n")

    refused = run("replay", write_contract(tmp_path), "--tasks=t.csv", cwd=tmp_path)
    settled = run("replay", write_contract(tmp_path, files={"dates": "day_first"}), "--tasks=t.csv", cwd=tmp_path)

    assert (refused.returncode, refused.stdout) == (2, "")
    assert refused.stderr.startswith('t.csv:2: at "01/02/2026" may mean')
    assert (settled.returncode, settled.stderr) == (0, "")
