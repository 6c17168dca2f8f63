"""The queue of readings, as a support lead works through it without a server."""

import csv
import json
import re
import shlex
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from python_calamine import load_workbook

from rollout.cli import main
from rollout.migrations import open_database
from tests.driver import DRAFT, LIVE, REWORDED, Driver
from tests.samples.spreadsheets import as_csv, as_workbook
from tests.samples.traffic import write_contract, write_records
from tests.sql import run_sql

GATES = [{"metric": "agreed", "at_least": 0.7}]
DB = "--db", "my desk.db"
FILES = "--tasks=tasks.jsonl", "--decisions=decisions.jsonl", "--outcomes=outcomes.jsonl"
ODD_IDS = ["007", "7", "=1", "-5", "12345678901234567890", "12.0", "12", "'x", "x", "MAR-12", "1e5", "#N/A", "true"]
ESCAPES = "\x1b[2J\x07\x9b[bold]\u202e"


@pytest.fixture
def greenroom(tmp_path, monkeypatch, capsys):
    """Runs the entry point in this process, beside the files of 40 reworded drafts."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GREENROOM_DB", raising=False)
    write_contract(tmp_path, gates=GATES)
    write_history()

    def greenroom(*words):
        monkeypatch.setattr(sys, "argv", ["greenroom", *words])
        with pytest.raises(SystemExit) as exit:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=exit.value.code, out=out, err=err, said=" ".join(out.split()))

    return greenroom


@pytest.fixture
def sheet(greenroom):
    """The rows of the sheet that follows on a first replay."""
    return first_sheet(greenroom)


def write_history(ids=None, request="Where is my parcel?", draft=DRAFT, outcome=None):
    ids = ids or [f"t{number}" for number in range(40)]
    tasks = [{"id": id, "at": 1_700_000_000 + n, "language": "en", "input": request} for n, id in enumerate(ids)]
    decisions = [{"task_id": id, "text": draft} for id in ids]
    outcomes = [{"task_id": id, **(outcome or {"text": REWORDED})} for id in ids]
    write_records(Path(), {"tasks": tasks, "decisions": decisions, "outcomes": outcomes})


def first_sheet(greenroom, name="sheet.csv"):
    greenroom("replay", "contract.yaml", *FILES, *DB)
    assert greenroom("queue", *DB, "--out", name).code == 0
    return rows_of(name)


def rows_of(name):
    if name.endswith(".xlsx"):
        header, *rows = load_workbook(name).get_sheet_by_index(0).to_python()
        return [dict(zip(header, row, strict=True)) for row in rows]
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(rows, *answers, name="filled.csv", **cells):
    """With these answers from the top, and none in the other rows."""
    answers = [*answers, *[""] * len(rows)]
    filled = [row | {"same_meaning": answer} | cells for row, answer in zip(rows, answers, strict=False)]
    table = [list(filled[0]), *(list(row.values()) for row in filled)]
    Path(name).write_bytes(as_workbook(reviews=table) if name.endswith(".xlsx") else as_csv(table).encode())
    return name


def take(greenroom, name, *more):
    return greenroom("replay", "contract.yaml", "--reviews", name, *(more or DB), "--json")


def agreed(done):
    """How many agree, and how many are known not to."""
    metric = json.loads(done.out)["metrics"]["agreed"]
    return metric["count"], metric["of"] - metric["count"] - metric["unknown"]


def stored(sql):
    with closing(open_database(DB[1])) as database, database.read() as db:
        return run_sql(db, sql)


def test_the_printed_commands_lead_from_a_hold_to_a_pass(greenroom):
    held = greenroom("replay", "contract.yaml", *FILES, *DB)
    assert re.search(
        r"readings needed\. .*\(40 unread\).* \d+ readings to begin with\. It may need no more tasks", held.said
    )
    write, back = (shlex.split(line) for line in re.findall(r"\d\. greenroom (.*)", held.out))

    assert greenroom(*write).code == 0
    rows = rows_of("readings.xlsx")
    save(rows, *["yes"] * len(rows), name="readings.xlsx")
    done = greenroom(*back, "--check")

    assert done.code == 0
    assert "greenroom queue" not in done.out
    assert "Nothing to read" in greenroom("queue", *DB).out
    assert "No sheet was written" in greenroom("queue", *DB, "--out", "none.csv").said
    assert not Path("none.csv").exists()


def test_a_replay_that_keeps_nothing_says_that_readings_need_a_database(greenroom):
    assert "Readings need a database" in greenroom("replay", "contract.yaml", *FILES).out


def test_status_names_the_rollout_among_several_and_a_sheet_that_is_not_there_yet(greenroom):
    first_sheet(greenroom, "readings.xlsx")
    write_contract(Path(), name="other")
    greenroom("replay", "contract.yaml", *FILES, *DB)
    assert "greenroom queue replies --db 'my desk.db' --out readings-2.xlsx" in greenroom("status", "replies", *DB).out


def test_status_shows_an_unread_sample(greenroom, clock):
    with Driver(DB[1], clock) as driver:
        stages = [{"name": "shadow", "mode": "shadow"}, {"name": "drafts", "mode": "draft", "read_percent": 50}]
        driver.serve(LIVE, gates=GATES, stages=stages, start_at="drafts", outputs={"drafts": "drafts"})
        driver.reworded(30)
        unread = driver.segment().unread_sample
    assert unread > 1
    assert f"has {unread} unread tasks in the sample" in greenroom("status", *DB).said


def test_the_listing_marks_the_changes_is_safe_and_claims_nothing(greenroom):
    write_history([f"t{n}\x1b[2J" for n in range(40)], request=f"Where{ESCAPES}\nis it?")
    greenroom("replay", "contract.yaml", *FILES, *DB)

    listed, as_json = (greenroom("queue", *DB, "--limit", "2", *more) for more in ([], ["--json"]))

    queue = json.loads(as_json.out)
    assert [(each["draft"], each["sent"]) for each in queue["tasks"]] == [(DRAFT, REWORDED)] * 2
    assert "our [-warehouse-] today" in listed.said and "our {+depot+} today" in listed.said
    assert f"Listed 2 tasks, of about {queue['left']} " in listed.said
    assert "[bold]" in listed.out and not set(listed.out) & set("\x1b\x07\x9b\u202e")
    assert stored("SELECT * FROM claims") == []
    Path("answers.jsonl").write_text(re.search(r'\{"task_id.*', listed.out)[0])
    assert agreed(take(greenroom, "answers.jsonl")) == (1, 0)


def test_without_a_reply_the_reader_sees_what_the_person_did(greenroom):
    write_history(outcome={"behaviour": "act"})
    row = first_sheet(greenroom)[0]
    assert "The person did: act" in row["reply"]
    assert row["ask"].startswith("No reply is on record")


@pytest.mark.parametrize("written", ["sheet.csv", "sheet.xlsx"])
@pytest.mark.parametrize("saved", ["filled.csv", "filled.xlsx"])
def test_every_id_comes_back_as_the_same_task(greenroom, written, saved):
    write_history(ODD_IDS)
    write_contract(Path(), gates=[{"metric": "agreed", "at_least": 0.95}])
    answers = (["yes", "no"] * 7)[: len(ODD_IDS)]

    take(greenroom, save(first_sheet(greenroom, written), *answers, name=saved))

    said = {id: json.loads(checks)["same_meaning"] for id, checks in stored("SELECT task_id, checks FROM reviews")}
    assert said == {id: answer == "yes" for id, answer in zip(ODD_IDS, answers, strict=True)}


def test_in_csv_no_id_or_text_is_left_for_a_spreadsheet_to_work_out(greenroom):
    write_history(ODD_IDS, request="=SUM(A1)")
    write_contract(Path(), gates=[{"metric": "agreed", "at_least": 0.95}])
    rows = first_sheet(greenroom)
    assert [row["task_id"] for row in rows if row["task_id"][0] != "'"] == ["7", "12", "x"]
    assert rows[0]["request"] == "'=SUM(A1)"


@pytest.mark.parametrize("text", ["=SUM(A1)", "<r><b</r>", "long " * 9000])
def test_a_workbook_has_text_only_a_frozen_header_and_a_choice_of_answers(greenroom, text):
    write_history(request=text)
    row = first_sheet(greenroom, "sheet.xlsx")[0]
    with zipfile.ZipFile("sheet.xlsx") as workbook:
        xml = workbook.read("xl/worksheets/sheet1.xml").decode()
    assert (row["request"].strip()[:100], row["draft"], row["reply"]) == (text[:100], DRAFT, REWORDED)
    assert "<f>" not in xml and 'state="frozen"' in xml and '"yes,no"' in xml


@pytest.mark.parametrize(
    ("name", "said"), [("sheet.csv", "may hold answers"), ("sheet.txt", ".xlsx or .csv"), ("no/a.csv", "cannot be")]
)
def test_a_sheet_is_only_written_where_nothing_is_lost(greenroom, sheet, name, said):
    before = Path(save(sheet, "yes", name="sheet.csv")).read_bytes()
    done = greenroom("queue", *DB, "--out", name)
    assert (done.code, said in done.err) == (2, True)
    assert Path("sheet.csv").read_bytes() == before


def test_answers_are_taken_as_typed_and_every_row_that_is_left_out_is_named(greenroom, sheet):
    sheet[7]["task_id"], sheet[8]["version"], sheet[9]["task_id"] = "t999", "v2", ""

    done = take(greenroom, save(sheet, "Yes", " y ", "TRUE", "no ", "N", " ", "maybe", "yes", "yes", "yes"))

    assert (done.code, agreed(done)) == (0, (3, 2))
    assert done.err.splitlines() == [
        'filled.csv:8: same_meaning is "maybe" for task t6; write yes or no',
        'filled.csv:9: replies has no draft for a task "t999"; check the task_id, and --db or --url',
        'filled.csv:10: task t8 has no draft of version "v2", only of v1',
        'filled.csv:11: the answer "yes" has no task_id beside it',
        f"filled.csv: took 5 answers (3 yes, 2 no); skipped {len(sheet) - 9} rows with no answer;"
        " left out 4 rows that cannot be used.",
    ]
    report = json.loads(done.out)
    assert (report["counts"]["rejected"], report["counts"]["unmatched"], len(report["versions"])) == (0, 0, 1)


@pytest.mark.parametrize(("answer", "said"), [("", "has no answer yet"), ("perhaps", "no answer on it can be used")])
def test_a_sheet_without_a_usable_answer_says_so(greenroom, sheet, answer, said):
    done = take(greenroom, save(sheet, answer))
    assert (done.code, said in done.err) == (2, True)


def test_a_sheet_that_has_lost_the_heading_of_its_answers_is_refused(greenroom, sheet):
    path = Path(save(sheet, "yes"))
    path.write_text(path.read_text().replace("same_meaning", "verdict"))
    assert 'has no column "same_meaning"' in take(greenroom, path.name).err


@pytest.mark.parametrize(("first", "then"), [("Ann", "ann "), ("Jörg", "Jo\u0308rg"), ("", ""), ("", "Ann")])
def test_a_corrected_sheet_replaces_the_earlier_answers(greenroom, sheet, first, then):
    assert agreed(take(greenroom, save(sheet, "yes", "yes", your_name=first))) == (2, 0)
    assert agreed(take(greenroom, save(sheet, "yes", "no", your_name=then))) == (1, 1)
    assert agreed(take(greenroom, save(sheet, "yes", "yes", your_name=then))) == (2, 0)


def test_a_name_holds_for_the_rows_below_it_and_readers_who_disagree_are_told(greenroom, sheet):
    sheet[0] |= {"your_name": "Ann", "note": "close"}
    take(greenroom, save(sheet, "yes", "yes"))
    assert stored("SELECT author, note FROM reviews ORDER BY task_id") == [("Ann", "close"), ("Ann", None)]

    done = take(greenroom, save(sheet, "yes", "no", your_name="Bob"))

    assert agreed(done) == (1, 0)
    assert "Readers disagree on t1." in done.err


@pytest.mark.parametrize("more", [FILES, (*FILES, *DB), (*FILES, "--db", "new.db")])
def test_a_sheet_can_come_with_the_files_again(greenroom, sheet, more):
    assert agreed(take(greenroom, save(sheet, "yes", "no"), *more)) == (1, 1)


def test_a_sheet_can_come_through_a_pipe_and_without_its_texts(sheet):
    command = [sys.executable, "-m", "rollout.cli", "replay", "contract.yaml", "--reviews", "/dev/stdin", *DB]
    done = subprocess.run(command, input="Task ID,Same meaning\nt0,yes\n", capture_output=True, text=True)
    assert "took 1 answer (1 yes, 0 no)" in done.stderr


def test_readings_pass_by_a_mapping_of_other_reviews(greenroom):
    mapping = {"where": "kind == 'qa'", "fields": {"task_id": "ticket", "correct": "ok"}}
    files = {"reviews": {"separator": "tab", "sheet": "QA"}}
    write_contract(Path(), gates=GATES, inputs={"reviews": mapping}, files=files)
    rows = first_sheet(greenroom)
    Path("qa.csv").write_text("kind\tticket\tok\nqa\tt9\tyes\n")
    write_records(Path(), {"reviews": [{"task_id": "t5", "by": "ann", "checks": {"same_meaning": True}}]})

    assert agreed(take(greenroom, save(rows, "yes", "no"))) == (1, 1)
    assert agreed(take(greenroom, save(rows, "yes", "yes", name="filled.xlsx"))) == (2, 0)
    assert agreed(take(greenroom, "reviews.jsonl")) == (3, 0)
    assert json.loads(take(greenroom, "qa.csv").out)["metrics"]["correct"]["count"] == 1


def test_a_teams_own_table_with_a_column_of_that_name_goes_through_its_mapping(greenroom):
    fields = {"task_id": "task_id", "by": "reader", "checks": "{same_meaning: same_meaning}"}
    write_contract(Path(), gates=GATES, inputs={"reviews": {"fields": fields}})
    Path("own.csv").write_text("task_id,same_meaning,reader\nt0,yes,Ann\n")
    take(greenroom, "own.csv", *FILES, *DB)
    assert stored("SELECT author FROM reviews") == [("Ann",)]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([*DB], "give the tasks with --tasks"),
        (["--reviews=filled.csv", "--outcomes=outcomes.jsonl", *DB], "give the tasks with --tasks"),
        (["--reviews=filled.csv"], "give the --db that holds them"),
        (["--reviews=filled.csv", "--db=typo.db"], "there is no database at typo.db"),
    ],
)
def test_tasks_can_be_left_out_only_for_reviews_of_stored_ones(greenroom, sheet, words, said):
    save(sheet, "yes")
    done = greenroom("replay", "contract.yaml", *words)
    assert (done.code, said in done.err) == (2, True)
    assert not Path("typo.db").exists()


def test_reviews_alone_make_no_new_rollout(greenroom, sheet):
    write_contract(Path(), name="other")
    assert "holds no rollout other" in take(greenroom, save(sheet, "yes")).err
    assert stored("SELECT name FROM rollouts") == [("replies",)]
