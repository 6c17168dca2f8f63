"""Whatever a file holds, its readers give records, rejections or one message, and never alter a text."""

import codecs
import time
from contextlib import suppress

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from consumers.mapping.cells import is_error, readings_of_number
from shadow.errors import InputError
from tests.samples.spreadsheets import as_csv, read

thoroughly = settings(max_examples=300)

PIECES = [
    *(bytes([byte]) for byte in b'{}[]",;|\t:\\\n\r -./019aE+#\x00\x81\xe4\xff'),
    *(
        b"task_id",
        b"at",
        b"cost",
        b"text",
        b"text.a",
        b"sep=",
        b"13/01/2026",
        b"1.234",
        b"46357",
        b"\xc3\xbc",
        b"Total",
    ),
    *(codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF32_BE, b"\x1f\x8b", b'{"$row":', b'"$as":'),
]


@thoroughly
@given(st.sampled_from([b"", b"task_id;at;cost\n1;"]), st.lists(st.sampled_from(PIECES), max_size=40))
def test_noise_is_rejected_by_its_place(tmp_path_factory, start, pieces):
    folder = tmp_path_factory.getbasetemp()
    try:
        _, rejections = read(folder, start + b"".join(pieces))
    except InputError as error:
        assert str(error).startswith(f"{folder}/f:")
    else:
        assert all(each.place.startswith("f:") for each in rejections)


@thoroughly
@given(
    st.lists(st.text(st.characters(codec="utf-8", min_codepoint=32) | st.sampled_from(',;|\t"\r\n{'), min_size=1)),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"]),
)
def test_any_text_survives_any_separator_and_encoding(tmp_path_factory, texts, separator, encoding):
    assume(not any(map(is_error, texts)))
    content = as_csv([["task_id", "text"], *enumerate(texts)], separator).encode(encoding)
    records, _ = read(tmp_path_factory.getbasetemp(), content)
    assert [record.text for record in records] == texts


@thoroughly
@given(st.lists(st.decimals(0, 10**7, places=3), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]), st.booleans())
def test_numbers_are_read_rightly_or_not_at_all(tmp_path_factory, numbers, marks, is_grouped):
    cells = [
        format(each.normalize(), ",f" if is_grouped else "f").translate(str.maketrans(",.", marks)) for each in numbers
    ]
    assert all(map(readings_of_number, cells))
    with suppress(InputError):
        records, _ = read(tmp_path_factory.getbasetemp(), as_csv([["task_id", "cost"], *enumerate(cells)]))
        assert [record.cost for record in records] == list(map(float, numbers))


@thoroughly
@given(
    st.lists(st.integers(1_600_000_000 // 60, 2_100_000_000 // 60), min_size=1, max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m-%d-%y", "%y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]),
    st.sampled_from([" %H:%M", ", %I:%M:%S %p"]),
)
def test_dates_are_read_rightly_or_not_at_all(tmp_path_factory, minutes, day, clock):
    cells = [time.strftime(day + clock, time.gmtime(60 * each)) for each in minutes]
    with suppress(InputError):
        records, _ = read(tmp_path_factory.getbasetemp(), as_csv([["task_id", "at"], *enumerate(cells)]))
        assert [record.at for record in records] == [60 * each for each in minutes]
