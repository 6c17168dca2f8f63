import io
import zipfile
from datetime import datetime

import pytest

from shadow.errors import InputError
from shadow.records import Decision
from shadow.times import parse_time
from tests.samples.spreadsheets import as_workbook, read

MORNING = "2026-12-01T09:30:00"


def replies(text):
    return [["task_id", "text"], [1, text]]


def test_cells_are_read_by_their_type_and_texts_as_they_are(tmp_path):
    text = " =1+1\r\n_x000D_ \x01 "
    rows = [
        [None, "Replies"],
        [],
        [None, "Task ID", "At", "Text", "Cost", "Latency (ms)"],
        [None, 12.0, datetime.fromisoformat(MORNING), text, 1.234, None, "a note in the margin"],
        [None, "007", 46357.395833333336, 5, "0,5"],
        [None, 1234567890123456789, None, "a"],
    ]
    records, [rejection] = read(tmp_path, as_workbook(Sheet1=rows))
    at = parse_time(MORNING)
    assert records == [Decision("12", at=at, text=text, cost=1.234), Decision("007", at=at, text="5", cost=0.5)]
    assert rejection.place == "f:6"
    assert "lost digits" in rejection.cause


def test_a_number_is_text_to_a_function_as_it_is_in_csv(tmp_path):
    rows = [
        ["n", "part", "cost"],
        [12, "a", "1.234"],
        [13, "b", "0,5"],
    ]  # The first is pickled until the second settles it.
    records, _ = read(tmp_path, as_workbook(Sheet1=rows), fields={"task_id": "join('-', [n, part])", "cost": "cost"})
    assert records == [Decision("12-a", cost=1234), Decision("13-b", cost=0.5)]


def test_a_formula_gives_its_saved_result_and_without_one_rejects_its_row(tmp_path):
    def write(sheet):
        sheet.write_row(0, 1, ["task_id", "text", "cost"])
        for row, result in enumerate(["Hello", "#N/A", ""], 1):
            sheet.write_row(row, 1, [row, None, 1])
            sheet.write_formula(row, 2, "=Z9", None, result)

    records, rejections = read(tmp_path, as_workbook(Sheet1=write))
    assert records == [Decision("1", text="Hello", cost=1)]
    assert [each.place for each in rejections if "formula without a result" in each.cause] == ["f:3", "f:4"]


def test_a_cell_merged_over_rows_belongs_to_each(tmp_path):
    def write(sheet):
        sheet.write_column(0, 1, ["id", 1, 2, 3])
        sheet.write(0, 2, "cohort")
        sheet.merge_range(1, 2, 2, 2, "free")

    tasks, _ = read(tmp_path, as_workbook(Sheet1=write), "tasks")
    assert [task.cohort for task in tasks] == ["free", "free", "default"]


def hidden(sheet):
    sheet.write_row(0, 0, ["task_id", "text"])
    sheet.hide()


@pytest.mark.parametrize(
    ("sheets", "files"),
    [
        ({"Notes": [["Read me"]], "Data": replies("right"), "Empty": [], "Old": hidden}, {}),
        ({"Outcomes": replies("wrong"), "Decisions": replies("right")}, {}),
        ({"Decisions": replies("wrong"), "May": replies("right")}, {"decisions": {"sheet": "may"}}),
    ],
    ids=["the only one that fits", "named after the kind", "named in the contract"],
)
def test_the_sheet_is_found(tmp_path, sheets, files):
    assert read(tmp_path, as_workbook(**sheets), files=files) == ([Decision("1", text="right")], [])


@pytest.mark.parametrize(("files", "message"), [({}, "any of the sheets"), ({"sheet": "July"}, 'no sheet "July"')])
def test_a_doubt_about_the_sheet_lists_the_sheets(tmp_path, files, message):
    with pytest.raises(InputError, match=f'{message}.*"May", "June"'):
        read(tmp_path, as_workbook(May=replies("a"), June=replies("b")), files=files)


def test_other_archives_and_broken_workbooks_get_one_message(tmp_path):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("tasks.csv", "id\n1")
    with pytest.raises(InputError, match="zip archive, but no xlsx"):
        read(tmp_path, file.getvalue())
    with pytest.raises(InputError, match="damaged or cut short"):
        read(tmp_path, as_workbook(May=replies("a"))[:-100])
