from email.message import EmailMessage
from email.policy import SMTP

import pytest

from comparators.settings import CompareSettings
from comparators.text.comparison import compare_text, readable_pair

EMAIL = CompareSettings(format="email")
HISTORY = "\n\nOn 3 Mar 2026 at 09:15, Kim <kim@example.com> wrote:\n> Where?\n"


def readable(sent, settings):
    return readable_pair("", sent, settings)[1]


def mail(text, **options):
    message = EmailMessage(SMTP)
    message["From"], message["Subject"] = "mia@example.com", "Re: Rückgabe"
    message.set_content(text, **options)
    return message


@pytest.mark.parametrize("encoding", ["base64", "quoted-printable"])
@pytest.mark.parametrize(
    ("charset", "words"),
    [("utf-8", "Grüße 🙂"), ("cp1252", "€ “so”"), ("koi8-r", "Привет"), ("iso-2022-jp", "返金"), ("gb2312", "退款")],
)
def test_encodings_and_charsets_are_decoded(encoding, charset, words):
    draft = f"{words} = 40 " * 20
    sent = mail(draft + HISTORY, charset=charset, cte=encoding).as_string()
    assert compare_text(draft, sent, EMAIL).same
    assert not compare_text(draft.replace("40", "41", 1), sent, EMAIL).same


def test_of_alternatives_the_html_is_read_and_attachments_are_not():
    message = mail("Open this mail in a browser.")
    message.add_alternative("<p>Pay 40 &euro;</p><blockquote>Where?</blockquote>", subtype="html")
    message.add_attachment("Terms", filename="terms.txt")
    message.add_attachment(b"\x89PNG", maintype="image", subtype="png", disposition="inline")
    assert readable(message.as_string(), EMAIL) == "Pay 40 €"


@pytest.mark.parametrize("subtype", ["plain", "markdown"])
def test_words_in_a_later_part_are_read(subtype):
    message = mail("Pay 40")
    message.add_attachment("and 5 more", subtype=subtype, disposition="inline")
    assert readable(message.as_string(), EMAIL) == "Pay 40\n\nand 5 more"


@pytest.mark.parametrize(("disposition", "is_same"), [("inline", False), ("attachment", True)])
def test_a_message_that_is_forwarded_inline_is_an_edit(disposition, is_same):
    message = mail("Pay 40")
    message.add_attachment(mail("and 5 more"), disposition=disposition)
    assert compare_text("Pay 40", message.as_string(), EMAIL).same == is_same


def test_an_alternative_that_is_for_programs_is_not_the_reply():
    message = mail("See you then")
    message.add_alternative("BEGIN:VCALENDAR", subtype="calendar")
    assert readable(message.as_string(), EMAIL) == "See you then"


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        ("From: a@example.com\nTo: b@example.com\nSubject: Re\n\nGrüße", "Grüße"),
        ("Content-Type: text/plain; charset=latin-1\nContent-Transfer-Encoding: 8bit\n\nGrüße", "Grüße"),
        ("Content-Type: text/plain; charset=iso-8859-1\nContent-Transfer-Encoding: quoted-printable\n\n=80", "€"),
        (
            "Content-Type: text/plain; charset=latin-1\nContent-Transfer-Encoding: quoted-printable\n\nGr=FC=DFe",
            "Grüße",
        ),
        ("Content-Type: text/plain; charset=us-ascii\nContent-Transfer-Encoding: base64\n\nR3LDvMOfZQ==", "Grüße"),
        ("Content-Type: text/plain; charset=unknown-8bit\nContent-Transfer-Encoding: base64\n\nSGk=", "Hi"),
        ("Content-Type: text/plain; charset=gb2312\nContent-Transfer-Encoding: quoted-printable\n\n=E9F", "镕"),
        ("Content-Type: text/plain; charset=shift_jis\nContent-Transfer-Encoding: quoted-printable\n\n=87@", "①"),
        ("Content-Type: text/plain; format=flowed; delsp=yes\n\n> Where \n> is it? \n退 \n款\n-- \nMia", "退款"),
        ("Content-Type: multipart/mixed;\n boundary=b\n\nPreamble\n--b\n\nCut short", "Cut short"),
    ],
)
def test_untidy_messages_are_read(raw, text):
    assert readable(raw, EMAIL) == text


@pytest.mark.parametrize(
    "raw",
    [
        "Subject: Refund\n\nDone",
        "Content-Type: application/json\n\nSend that header",
        "Content-Type: multipart/mixed\n\nNo boundary",
        "Content-Type: text/plain; charset=unknown\nContent-Transfer-Encoding: quoted-printable\n\n=FC",
        "Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: quoted-printable\n\n=FC",
        "Content-Transfer-Encoding: base64\n\nSGk=\nPS more",
        "Content-Type: multipart/mixed; boundary*=a; boundary*0=b\n\nHi",
    ],
)
def test_what_is_no_readable_message_is_compared_whole(raw):
    assert readable(raw, EMAIL) == raw


def test_a_message_is_not_the_same_as_an_empty_draft():
    assert not compare_text("", "From: a@example.com\nTo: b@example.com\nSubject: Re\n\nPaid", EMAIL).same
