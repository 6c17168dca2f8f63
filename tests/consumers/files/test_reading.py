import csv
import gzip
import io
import json
import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from consumers import files
from consumers.files import json_documents, read_file
from consumers.files.events import LONGEST_HELD
from consumers.mapping.mapper import Mapper
from consumers.settings import Input
from shadow import limits
from shadow.errors import InputError
from shadow.records import Action, Outcome

EVENTS = [
    {
        "task_id": "007",
        "text": 'Grüße, "du"\r\n]} \\',
        "actions": [{"tool": "refund", "arguments": {"n": 5}}],
    },
    {"task_id": "8", "text": '{"looks":  "like JSON"}'},
]
RECORDS = [
    Outcome("007", text=EVENTS[0]["text"], actions=[Action("refund", {"n": 5})]),
    Outcome("8", text=EVENTS[1]["text"]),
]


def as_csv(events):
    text = io.StringIO()
    writer = csv.DictWriter(text, ["task_id", "text", "actions"])
    writer.writeheader()
    writer.writerows({k: v if isinstance(v, str) else json.dumps(v) for k, v in e.items()} for e in events)
    return text.getvalue()


FORMATS = {
    "lines": lambda events: "\r\n\r\n".join(map(json.dumps, events)),
    "list": json.dumps,
    "list of lines": lambda events: "[\n" + ",\n".join(map(json.dumps, events)) + "\n]\n",
    "pretty list": lambda events: json.dumps(events, indent=2),
    "pretty objects": lambda events: "\n".join(json.dumps(event, indent=2) for event in events),
    "csv": as_csv,
}


def read(path, content, kind="tasks", inputs=None):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    batches = list(read_file(path, kind, Mapper(inputs or {})))
    records = [record for batch in batches for record, _ in batch.records]
    return records, [rejection for batch in batches for rejection in batch.rejections]


@pytest.mark.parametrize("name", ["export", "export.json", "export.csv"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_same_records_whatever_the_suffix(tmp_path, form, encoding, pack, name):
    content = pack(FORMATS[form](EVENTS).encode(encoding))
    assert read(tmp_path / name, content, "outcomes") == (RECORDS, [])


@pytest.mark.parametrize("form", FORMATS)
def test_files_that_were_joined_may_each_have_a_byte_order_mark(tmp_path, form):
    content = b"".join(f"{FORMATS[form]([event])}\n".encode("utf-8-sig") for event in EVENTS)
    assert read(tmp_path / "joined", content, "outcomes") == (RECORDS, [])


@given(
    st.lists(st.text('a"\\[]{},\n é', min_size=1), min_size=1),
    st.sampled_from(list(FORMATS)),
    st.integers(1, 9),
)
def test_any_text_survives_any_format_and_any_chunk_boundary(tmp_path_factory, texts, form, chunk):
    content = FORMATS[form]([{"task_id": "1", "text": text} for text in texts])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_documents, "_CHUNK", chunk)
        records, _ = read(tmp_path_factory.getbasetemp() / "any", content, "outcomes")
    assert [record.text for record in records] == texts


@given(st.lists(st.sampled_from([bytes([byte]) for byte in b'{}[]",:\\\n\r 1a\x00\xff'] + [b'"id"', b"id"])))
def test_no_content_raises_anything_but_an_input_error(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "noise"
    try:
        _, rejections = read(path, b"".join(pieces))
    except InputError as error:
        assert str(error).startswith(str(path))
    else:
        assert all(rejection.place.startswith("noise:") for rejection in rejections)


@pytest.mark.parametrize(
    ("name", "content", "line", "cause"),
    [
        ("t.jsonl", b'{"id": 1}\n\n{"id": \n{"id": 2}', 3, "not JSON"),
        ("t.jsonl", b'{"id": \n{"id": 1}\n{"id": 2}', 1, "not JSON"),
        ("t", b'oops, no\n{"id": 1}\n{"id": 2}', 1, "not JSON"),
        ("t", b'[1]\n{"id": 1}\n{"id": 2}', 1, "JSON object"),
        ("t.jsonl", b'{"id": 1}\n{"id": "\x81"}\n{"id": 2}', 2, "UTF-8"),
        ("t.json", b'[{"id": 1},\n{"id": "\x81"},\n{"id": 2}]', 2, "UTF-8"),
        ("t.json", b'[{"id": 1},\n{"id": 8, "id": 9},\n{"id": 2}]', 2, "twice"),
        ("t.json", b'[{"id": 1},\n\n5, {"id": 2}]', 3, "JSON object"),
        ("t.csv", b'id,input\n1,"a\nb"\n\n,x\n2,y', 5, "id is missing"),
        ("t.csv", b"id,input\n1,a\n9,b,c\n2,d", 3, "2 columns and this row has 3"),
    ],
)
def test_a_bad_row_is_named_by_its_line_and_the_rest_go_on(tmp_path, name, content, line, cause):
    records, [rejection] = read(tmp_path / name, content)
    assert [task.id for task in records] == ["1", "2"]
    assert rejection.place == f"{name}:{line}"
    assert cause in rejection.cause


@pytest.mark.parametrize("rows_after", [1, 30])
@pytest.mark.parametrize(
    "cell",
    [
        '"Hello,\nyou said "no" today\nThanks, Kim\nBye, now"',
        '"You said "no"\nThanks, Kim\n\nBye"',
        '"You said \\"no\\" today\nThanks, Kim\n"',
        '"A 5" screen\nThanks, Kim\nBye, now"',
        '"Hello\nThanks, Kim\nBye" ',
        ' "Hello\nThanks, Kim\nBye"',
        '"Hello\nThanks, Kim\nBye',
        '"Hello\n' + "Thanks, Kim\n" * 30 + 'a "b" c"',
    ],
    ids=[
        "undoubled",
        "at a line's end",
        "backslashes",
        "inches",
        "space after",
        "space before",
        "never closed",
        "long",
    ],
)
def test_a_wrong_quote_stops_the_file_so_that_no_line_of_its_cell_passes_for_a_row(tmp_path, cell, rows_after):
    rows = f"id,input\n1,a\n9,{cell}\n" + '2,"b\nc"\n' * rows_after
    with pytest.raises(InputError, match=r"t\.csv:3: a quote in this row is wrong"):
        read(tmp_path / "t.csv", rows)


def test_a_cell_that_seems_to_close_early_is_noticed_where_it_ends(tmp_path):
    with pytest.raises(InputError, match=r"t\.csv:4: a quote in this row has no pair"):
        read(tmp_path / "t.csv", 'id,input\n9,"A screen of 5"\nThanks, Kim\nBye"\n2,b')


def test_a_quote_inside_a_plain_cell_and_one_after_a_quoted_space_are_text(tmp_path):
    records, _ = read(tmp_path / "t.csv", 'id,input\n1,a 5" screen\n2," ""a"')
    assert [task.input for task in records] == ['a 5" screen', ' "a']


@pytest.mark.parametrize("name", ["f.json", "f"])
@pytest.mark.parametrize("form", ["list", "list of lines", "pretty list", "pretty objects"])
@pytest.mark.parametrize(
    ("around", "message"),
    [
        ("// Tasks, week 49\n%s", ":1: this is a comment"),
        ("/*\n * Tasks\n */\n%s", ":1: this is a comment"),
        ("# Tasks\n%s", ":1: this is a comment"),
        ("```json\n%s\n```", ":1: this is a Markdown fence"),
        ("Sure, here they are:\n\n```\n%s\n```", ":1: not JSON"),
        ('%s\n// {"task_id": "9"}', "this is a comment"),
    ],
)
def test_a_comment_or_a_fence_around_json_gets_one_message(tmp_path, around, message, form, name):
    with pytest.raises(InputError, match=message):
        read(tmp_path / name, around % FORMATS[form](EVENTS), "outcomes")


@pytest.mark.parametrize("content", ['{\n  // the 5" one [\n  "id": 1\n}', '{"id": 1,\n/* a */\n"input": "b"}'])
def test_a_comment_within_an_event_is_named_by_its_line(tmp_path, content):
    with pytest.raises(InputError, match="f:2: this is a comment"):
        read(tmp_path / "f", content)


def test_a_fence_in_a_cell_is_text(tmp_path):
    [task], _ = read(tmp_path / "f", '# Tasks\nid,input\n1,"See\n```json\n{\n}\n```"')
    assert task.id == "1"


AROUND_A_LONG_TEXT = {
    "lines": (b'{"id": 1}\n{"id": 9, "input": "', b'"}\n{"id": 2}'),
    "list": (b'[{"id": 1},\n{"id": 9, "input": "', b'"}, {"id": 2}]'),
    "csv": (b'id,input\n1,a\n9,"', b'\n8,x\n"\n2,b'),
}


@pytest.mark.parametrize("form", AROUND_A_LONG_TEXT)
def test_an_overlong_row_is_rejected_and_the_rest_go_on(tmp_path, form):
    records, [rejection] = read(tmp_path / "big", (b"x" * 2 * limits.RECORD_BYTES).join(AROUND_A_LONG_TEXT[form]))
    assert ([task.id for task in records], rejection.cause) == (["1", "2"], limits.RECORD_TOO_LARGE)


def test_an_overlong_line_of_json_is_rejected_without_being_held(tmp_path):
    size = 12 * limits.RECORD_BYTES
    content = gzip.compress((b"x" * size).join(AROUND_A_LONG_TEXT["lines"]), 1)
    tracemalloc.start()
    records, [rejection] = read(tmp_path / "big", content)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert ([task.id for task in records], rejection.cause) == (["1", "2"], limits.RECORD_TOO_LARGE)
    assert peak < size / 2


@pytest.mark.parametrize(("form", "line"), [("list", 2), ("csv", 3)])
def test_a_row_too_long_to_find_its_end_stops_the_file(tmp_path, form, line):
    with pytest.raises(InputError, match=f"big:{line}: .*larger than the limit of 4 MiB"):
        read(tmp_path / "big", (b"x" * LONGEST_HELD).join(AROUND_A_LONG_TEXT[form]))


def test_paths_reach_into_json_cells_and_dotted_headers(tmp_path):
    inputs = {"tasks": [Input(fields={"id": "ticket.id", "cohort": "account.plan", "language": "lang"})]}
    [task], _ = read(tmp_path / "t.csv", 'ticket.id,account,lang\n007,"{""plan"": ""free""}",', inputs=inputs)
    assert (task.id, task.cohort, task.language) == ("007", "free", "und")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b'{"id": 1}\n' * 50_000)[:-20], "cut short"),
        (b"\x1f\x8b" + b"nonsense" * 9, "damaged"),
        (random.Random(1).randbytes(4000), "not text"),
        (b'[{"id": 1},\n{"id"', "f:2: this value never ends"),
        (b'[{"id": 1},\n{\n"id": oops},\n{"id": 2}]', "f:3: not JSON"),
        (b'[{"id": 1},\n{"id": ' + b"[" * 100_000, "f:2: .*nested deeper"),
        (b'[{"id": 1},', "f:1: this list never ends"),
        (b"Task ID,task-id,ID,Id\n1,2,3,4", 'headed "id"'),
        (b"id,id\n1,2", 'headed "id"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_message(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "f", content)


@pytest.mark.parametrize(("name", "message"), [("absent", "no such file"), (".", "folder")])
def test_a_path_that_is_no_file_gets_one_message(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        list(read_file(tmp_path / name, "tasks", Mapper({})))


def test_batches_are_bounded_in_records_and_in_bytes(tmp_path):
    path = tmp_path / "t.jsonl"
    path.write_text('{"id": 1}\n' * (files.BATCH_SIZE + 1))
    assert [len(batch) for batch in read_file(path, "tasks", Mapper({}))] == [files.BATCH_SIZE, 1]
    path.write_text((json.dumps({"id": 1, "input": "x" * (files.BATCH_BYTES // 4)}) + "\n") * 5)
    assert [len(batch) for batch in read_file(path, "tasks", Mapper({}))] == [4, 1]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_progress_ends_at_the_size_of_the_file(tmp_path, pack):
    path, seen = tmp_path / "t", []
    path.write_bytes(pack(b'{"id": 1}\n' * 20_000))
    list(read_file(path, "tasks", Mapper({}), seen.append))
    assert seen == sorted(seen)
    assert seen[-1] == path.stat().st_size
