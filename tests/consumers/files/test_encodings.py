import json

import pytest

from shadow.errors import InputError
from tests.samples.spreadsheets import as_csv, read

WESTERN = ["Grüße für 5 € – „danke“", "Voilà, c’est réglé", "¿Está aquí, señor?", "Não, a informação", "Tack så mycket"]
RUSSIAN = [
    "Ваш заказ уже отправлен и придёт в четверг после обеда",
    "Мы вернули деньги на карту, это может занять несколько дней",
    "Спасибо за обращение, наш сотрудник скоро вам ответит",
    "К сожалению, этого товара больше нет на складе",
]
POLISH = ["Paczka została wysłana", "Dziękuję za wiadomość", "Proszę zaczekać"]


def table(texts):
    return as_csv([["task_id", "text"], *enumerate(texts)])


def texts_of(folder, content, **files):
    records, rejections = read(folder, content, files=files)
    assert rejections == []
    return [record.text for record in records]


def lines(texts):
    return "\r\n".join(json.dumps({"task_id": 1, "text": text}, ensure_ascii=False) for text in texts)


@pytest.mark.parametrize("form", [table, lines])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
@pytest.mark.parametrize("files", [{}, {"encoding": "cp1250"}], ids=["no setting", "a setting for other files"])
def test_unicode_is_read_whatever_the_setting(tmp_path, encoding, form, files):
    assert texts_of(tmp_path, form(WESTERN + POLISH).encode(encoding), **files) == WESTERN + POLISH


@pytest.mark.parametrize(
    ("texts", "encoding"),
    [
        (WESTERN, "cp1252"),
        (POLISH, "cp1250"),
        (["Zásilka přijde zítra", "Děkujeme, že čekáte"], "cp1250"),
        (["Teşekkür ederiz", "Siparişiniz hazır"], "cp1254"),
        (WESTERN[1:], "mac_roman"),
        (["ありがとう", "表示します"], "cp932"),
        (RUSSIAN, "cp1251"),
    ],
)
def test_a_code_page_is_never_guessed_but_asked_for_and_then_used(tmp_path, texts, encoding):
    with pytest.raises(InputError, match=r"f:2: this line is not UTF-8.*files: \{encoding: "):
        read(tmp_path, table(texts).encode(encoding))
    records, rejections = read(tmp_path, lines(texts).encode(encoding))
    assert (records, ["is not UTF-8; save" in each.cause for each in rejections]) == ([], [True] * len(texts))
    for form in (table, lines):
        assert texts_of(tmp_path, form(texts).encode(encoding), encoding=encoding) == texts


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_first_accent_may_come_late(tmp_path, encoding):
    texts = ["x" * 1000] * 300 + WESTERN
    assert texts_of(tmp_path, table(texts).encode(encoding), encoding="cp1252") == texts


@pytest.mark.parametrize(("first", "last"), [("cp1252", "utf-8"), ("utf-8", "cp1252")])
def test_exports_joined_from_two_encodings_are_refused(tmp_path, first, last):
    content = table(["Grüße " * 200] * 200).encode(first) + "9;Grüße".encode(last)
    with pytest.raises(InputError, match=f"f:{2 if first == 'cp1252' else 202}: this line is not UTF-8"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "files", "message"),
    [
        (table(["a", "\ud83d!", "b"]).encode("utf-16", "surrogatepass"), {}, "f:3: .*not valid utf-16"),
        (table(["x" * 1000] * 100).encode() + b"9;\x81", {"encoding": "cp1252"}, "f:102: .*not valid cp1252"),
    ],
    ids=["half a character", "no letter of the code page"],
)
def test_what_cannot_be_decoded_is_named_by_its_line(tmp_path, content, files, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, files=files)


def test_a_named_code_page_does_not_garble_the_utf8_rows_of_a_mixed_file(tmp_path):
    mixed = table(WESTERN[:1]).encode() + "9,Voilà\r\n".encode("cp1252") + b"10,Yes\r\n"

    with pytest.raises(InputError, match=":2: this line is UTF-8 and others are not"):
        texts_of(tmp_path, mixed, encoding="cp1252")


def test_a_list_that_is_cut_anywhere_is_said_to_be_cut_short(tmp_path):
    whole = json.dumps([{"task_id": number, "text": "It is on its way."} for number in range(2)], indent=1).encode()

    for end in range(8, len(whole)):
        with pytest.raises(InputError, match="cut short"):
            texts_of(tmp_path, whole[:end])
