import pytest

from consumers.batches import Batch
from consumers.files import notation
from consumers.mapping.mapper import Mapper
from consumers.settings import Input
from shadow.errors import InputError
from shadow.records import Decision
from shadow.times import format_time
from tests.samples.spreadsheets import as_csv, read

HEADER = ["task_id", "text", "cost"]
ROWS = [["007", ' Grüße; "du",\r\n=1|2\t ', "0.25"], ["12", "1.234", "3"]]
CLEAN = [Decision("007", text=ROWS[0][1], cost=0.25), Decision("12", text="1.234", cost=3)]


def column(folder, name, cells, kind="decisions", **files):
    rows = [["task_id", name], *([number, cell] for number, cell in enumerate(cells))]
    records, rejections = read(folder, as_csv(rows), kind, files)
    assert rejections == []
    return [getattr(record, name) for record in records]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *ROWS],
        [["Task ID ", "TEXT", " Cost"], *ROWS],
        [["Replies, week 49; all teams"], [], ["Task ID", "all"], ["Made", "today", "by", "Support"], HEADER, *ROWS],
        [["", *row[:1], "", *row[1:], ""] for row in [["", "", ""], HEADER, ROWS[0], ["", " ", ""], ROWS[1]]],
        [HEADER, ROWS[0], HEADER, ROWS[1]],
        [HEADER, ROWS[0], ["Cost", "TEXT", "Task ID"], ROWS[1][::-1]],
    ],
    ids=["clean", "header in words", "titles", "empty rows and columns", "joined exports", "joined in another order"],
)
def test_a_table_gives_the_clean_records_however_it_is_laid_out(tmp_path, rows, separator, line_end):
    assert read(tmp_path, as_csv(rows, separator, line_end)) == (CLEAN, [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("opening", ["task_id;text", '"task_id";"text"', "sep=;\r\ntask_id;text"])
def test_exports_that_were_joined_byte_for_byte_give_only_their_records(tmp_path, opening, encoding):
    content = b"".join(f"{opening}\r\n{id};a\r\n".encode(encoding) for id in "12")
    assert read(tmp_path, content) == ([Decision("1", text="a"), Decision("2", text="a")], [])


def test_excels_first_line_names_the_separator_and_counts_as_a_line(tmp_path):
    records, [rejection] = read(tmp_path, "sep=~\r\n" + as_csv([HEADER, ["", "a", "1"], *ROWS], "~"))
    assert (records, rejection.place) == (CLEAN, "f:3")


def test_a_space_after_the_separator_is_dropped_only_if_the_header_has_it_too(tmp_path):
    assert read(tmp_path, 'task_id, text\n1, "a, b"')[0][0].text == "a, b"
    assert read(tmp_path, "task_id,text\n1, a")[0][0].text == " a"


def test_a_mappings_paths_find_their_headers_in_any_spelling(tmp_path):
    mapping = {"where": "author.role == 'bot'", "fields": {"task_id": "ticket.id", "text": '"Reply Text"'}}
    records, _ = read(tmp_path, "Ticket ID;reply_text;Author Role\n1;a;bot\n2;b;staff", **mapping)
    assert records == [Decision("1", text="a")]


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize(
    ("columns", "path"),
    [
        ({"Author": "Mia", "Author Role": "bot"}, "author.role"),
        ({"a.b": "Mia", "a.b.role": "bot"}, "a.b.role"),
        ({"author": "bot", "author.role": "staff"}, "author"),
        ({"author": '{"role": "bot"}', "author.id": "7"}, "author.id && author.role"),
    ],
)
def test_a_column_is_found_beside_one_whose_header_begins_its_own(tmp_path, columns, path, order):
    table = as_csv([["n", *order(columns)], [1, *order(columns.values())]])
    assert read(tmp_path, table, fields={"task_id": "n", "text": path}) == ([Decision("1", text="bot")], [])


@pytest.mark.parametrize(
    "where",
    [
        "size > `5` && plan == '1'",
        "size > `5` && contains(['1', '2'], plan)",
        "size > `5` && starts_with(plan, '1')",
        "size == `7` || size == 'large'",
        "contains(`[7, 8]`, size)",
        "public && answered == 'true'",
        "public == `true` && answered != 'false'",
    ],
)
def test_a_condition_reads_each_column_as_it_compares_that_column(tmp_path, where):
    records, rejections = read(
        tmp_path, "task_id;size;plan;public;answered\n1;7;1;TRUE;true\n2;3;1;FALSE;true", where=where
    )
    assert (records, rejections) == ([Decision("1")], [])


def test_a_text_that_a_condition_tests_is_still_a_text(tmp_path):
    records, _ = read(tmp_path, "task_id;text\n1;Nein\n2;\n3;Ja", where="text")
    assert [record.text for record in records] == ["Nein", "Ja"]


def test_a_last_row_of_totals_is_no_record(tmp_path):
    records, [rejection] = read(tmp_path, as_csv([HEADER, *ROWS, ["Total", "", "3.25"]]))
    assert records == CLEAN
    assert "totals" in rejection.cause


def test_an_id_keeps_its_zeros_and_loses_a_spreadsheets_dressing(tmp_path):
    records, _ = read(
        tmp_path, as_csv([["task_id", "version"], *([id, "1.0"] for id in ("007", "12.0", '="08"', "1e5"))])
    )
    assert [(each.task_id, each.version) for each in records] == [(id, "1.0") for id in ("007", "12", "08", "1e5")]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1.23E+15;;", "task_id '1.23E+15' has lost digits"),
        ("1,23457E+15;;", "has lost digits"),
        ("1;1.79612E+12;", "at '1.79612E+12' has lost digits"),
        ("1;;#NAME?", "text '#NAME?' is a formula without a result"),
        ("1;31/02/2026;", "is not a time"),
        ("1;25.10.2026 02:30;", "changes its clocks"),
    ],
)
def test_a_value_that_is_lost_rejects_its_row(tmp_path, row, cause):
    records, [rejection] = read(tmp_path, f"task_id;at;text\n{row}\n2;;a", files={"timezone": "Europe/Berlin"})
    assert (len(records), rejection.place) == (1, "f:2")
    assert cause in rejection.cause


@pytest.mark.parametrize(
    ("yes", "no"), [("TRUE", "False"), ("WAHR", "FALSCH"), ("VRAI", "FAUX"), ("Sí", "no"), ("ИСТИНА", "ЛОЖЬ"), (1, 0)]
)
def test_truths_are_read_in_fields_conditions_and_values(tmp_path, yes, no):
    table = as_csv([["task_id", "correct", "checks.tone"], [1, yes, no], [2, no, yes]])
    reviews, _ = read(tmp_path, table, "reviews")
    assert [(each.correct, each.checks) for each in reviews] == [(True, {"tone": False}), (False, {"tone": True})]
    for where in ("correct", "correct == `true`", "task_id && !(checks.tone)"):
        assert [each.task_id for each in read(tmp_path, table, where=where)[0]] == ["1"]
    mapping = {"fields": {"task_id": "task_id", "behaviour": "correct"}}
    decisions, _ = read(tmp_path, table, values={"behaviour": {"true": "act", "false": "wait"}}, **mapping)
    assert [each.behaviour for each in decisions] == ["act", "wait"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.234", "0,5", "1.234.567,8"], [1234, 0.5, 1234567.8]),
        (["1.234", "0.125"], [1.234, 0.125]),
        (["1,234", "1,234.5", "12,34,567"], [1234, 1234.5, 1234567]),
        (["1\u202f234,5", "1,5E-03", "１２"], [1234.5, 0.0015, 12]),
        (["1'234.5", ".5"], [1234.5, 0.5]),
    ],
)
def test_a_columns_numbers_settle_its_decimal_mark(tmp_path, cells, numbers):
    assert column(tmp_path, "cost", cells) == numbers


def test_an_expression_computes_with_numbers_in_the_tables_notation(tmp_path):
    fields = {"task_id": "n", "actions": "[{tool: 'refund', arguments: {amount: to_number(paid)}}]"}
    [decision], _ = read(tmp_path, "n;paid;total\n1;1.250;1.500\n2;9,5;99,5", where="total > `100`", fields=fields)
    assert decision.actions[0].arguments == {"amount": 1250}


@pytest.mark.parametrize(
    ("cells", "files", "time"),
    [
        (["01/02/2026 09:30", "13/02/2026"], {}, "2026-02-01T09:30:00Z"),
        (["1/2/26 9:30 PM", "2/13/26"], {}, "2026-01-02T21:30:00Z"),
        (["01/02/2026"], {"dates": "month_first", "decisions": {"dates": "day_first"}}, "2026-02-01T00:00:00Z"),
        (["26/12/01"], {"dates": "year_first"}, "2026-12-01T00:00:00Z"),
        (["01.02.2026"], {}, "2026-02-01T00:00:00Z"),
        (["02/02/2026"], {}, "2026-02-02T00:00:00Z"),
        (["46357,3958333333"], {}, "2026-12-01T09:30:00Z"),
        (["1796117400"], {"timezone": "Asia/Tokyo"}, "2026-12-01T09:30:00Z"),
        (["20260701093000"], {"timezone": "Europe/Berlin"}, "2026-07-01T07:30:00Z"),
        (["202607010930"], {}, "2026-07-01T09:30:00Z"),
        (["2026-07-01 09:30"], {"timezone": "Europe/Berlin"}, "2026-07-01T07:30:00Z"),
        (["2026-07-01T09:30Z"], {"timezone": "Europe/Berlin"}, "2026-07-01T09:30:00Z"),
    ],
)
def test_a_columns_dates_or_the_contract_settle_their_order(tmp_path, cells, files, time):
    assert format_time(column(tmp_path, "at", cells, **files)[0]) == time


def test_the_last_row_can_settle_all_those_before_it(tmp_path, monkeypatch):
    monkeypatch.setattr(notation, "_HELD_IN_MEMORY", 1000)
    times = column(tmp_path, "at", ["01/02/2026"] * 500 + ["13/02/2026"])
    assert list(map(format_time, times)) == ["2026-02-01T00:00:00Z"] * 500 + ["2026-02-13T00:00:00Z"]


@pytest.mark.parametrize(
    ("name", "cells", "files", "message"),
    [
        ("at", ["03/03/2026", "01/02/2026"], {}, 'f:3: at "01/02/2026" may mean 2026-02-01 or 2026-01-02.*day_first'),
        ("at", ["26/12/01"], {}, "f:2: .*year_first"),
        ("cost", ["7", "1.234"], {}, r'f:3: cost "1.234" may mean 1.234 or 1234.*files: \{decimal: point\}'),
        ("at", ["13/01/2026", "01/13/2026"], {}, 'f:3: at "01/13/2026" .* "13/01/2026" on line 2'),
        ("cost", ["1.234", "0.5"], {"decimal": "comma"}, 'f:3: cost "0.5" .*`files.decimal` says comma'),
    ],
)
def test_a_doubt_names_the_line_the_value_and_the_fix(tmp_path, name, cells, files, message):
    with pytest.raises(InputError, match=message):
        column(tmp_path, name, cells, **files)


def test_a_rejected_row_keeps_its_tables_notation_for_a_retry(tmp_path):
    _, [first, _] = read(tmp_path, "n;at;cost\n1;01/02/2026;1.234\n2;13/02/2026;0,5")
    mapper, batch = Mapper({"decisions": [Input(fields={"task_id": "n", "at": "at", "cost": "cost"})]}), Batch()
    mapper.read("decisions", first.payload, first.place, batch)
    [(decision, _)] = batch.records
    assert (format_time(decision.at), decision.cost) == ("2026-02-01T00:00:00Z", 1234)
