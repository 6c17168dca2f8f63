import re
from html import escape

import pytest

from comparators.settings import CompareSettings
from comparators.text.comparison import compare_text, readable_pair

EMAIL = CompareSettings(format="email")
DRAFT = "Hello Kim,\n\nwe have refunded 40 EUR.\n\nKind regards\nMia"
KIM = "Kim Roe <kim@example.com>"
WROTE = f"On Tue, 3 Mar 2026 at 09:15, {KIM} wrote:"
HEADERS = f"From: {KIM}\nSent: Tuesday, 3 March 2026 09:15\nTo: Support\nSubject: Parcel"
IBAN = "DE02 1203 0000 0000 2020 51"

CERTAIN = [
    WROTE,
    "On Tue, Mar 3, 2026 at 9:15\u202fAM Kim Roe from the Example Company <\nkim@example.com> wrote:",
    "On 3/3/26 9:15 AM, Kim Roe wrote:",
    "On Tuesday, March 3, 2026, 09:15:02 AM GMT+1, kim@example.com <kim@example.com> wrote:",
    f"---- On Tue, 03 Mar 2026 09:15:00 +0100 {KIM} wrote ---",
    f"{KIM} writes:",
    '"Example support desk" <help@example.com> wrote:',
    f"Am Di., 3. März 2026 um 09:15 Uhr schrieb {KIM}:",
    f"{KIM} schrieb am Di. 3. März 2026 um 09:15:",
    f"{KIM} hat am 03.03.2026 09:15 CET geschrieben:",
    f"Le mar. 3 mars 2026 à 09:15, {KIM} a\nécrit\u00a0:",
    "El mar, 3 mar 2026 a las 9:15, Kim Roe (<kim@example.com>) escribió:",
    f"Em ter., 3 de mar. de 2026 às 09:15, {KIM} escreveu:",
    f"Il giorno mar 3 mar 2026 alle ore 09:15 {KIM} ha scritto:",
    f"Op di 3 mrt 2026 om 09:15 schreef {KIM}:",
    f"tis 3 mars 2026 kl. 09:15 skrev {KIM}:",
    "ti 3. maalisk. 2026 klo 9.15 Kim Roe (kim@example.com) kirjoitti:",
    f"W dniu 3.03.2026 o 09:15, {KIM} pisze:",
    f"út 3. 3. 2026 v 9:15 odesílatel {KIM} napsal:",
    f"{KIM} ezt írta (időpont: 2026. márc. 3., K, 9:15):",
    f"{KIM}, 3 Mar 2026 Sal, 09:15 tarihinde şunu yazdı:",
    f"вт, 3 мар. 2026 г. в 09:15, {KIM}:",
    f"Στις Τρί 3 Μαρ 2026 στις 9:15 π.μ., ο/η {KIM} έγραψε:",
    f"\u202bفي الثلاثاء، 3 مارس 2026 في 9:15 ص تمت كتابة ما يلي بواسطة {KIM}:\u202c",
    f"{KIM} 于2026年3月3日周二 09:15写道：",
    f"2026年3月3日(火) 9:15 {KIM}:",
    f"2026년 3월 3일 (화) 오전 9:15, {KIM}님이 작성:",
    f"Vào Th 3, 3 thg 3, 2026 vào lúc 09:15 {KIM} đã viết:",
    HEADERS,
    f"{'_' * 32}\n{HEADERS}",
    f"-----Original Message-----\n{HEADERS}",
    f"*Von:* {KIM}\n*Gesendet:* Dienstag, 3. März 2026\n*An:* Support\n*Cc:* Lee\n*Betreff:* Paket",
    f"De : {KIM}\nEnvoyé : mardi 3 mars 2026 09:15\nÀ : Support\nObjet : Colis",
    f"发件人：{KIM}\n发送时间：2026年3月3日 9:15\n收件人：客服\n主题：包裹",
    "------ Исходное сообщение ------",
    "##- Please type your reply above this line -##",
]
SIGNATURES = [
    "-- \nMia Holm\nHead of customer support, Example Inc.\n+1 (555) 010-0199 | mia@example.com\n\nwww.example.com",
    "--\nMit freundlichen Grüßen\n\nMia Holm\nExample GmbH\nHauptstr. 5, 10115 Berlin\nTel.: 030 5550199",
    "--\nMia",
    "--\n王芳\n示例科技有限公司",
    "________\nMia Holm | Example",
    "Sent from my iPhone",
    "Von meinem iPad gesendet",
    "Get Outlook for Android<https://example.com/app>",
]
BODY = "<div>" + DRAFT.replace("\n", "<br>") + "</div>"
CLIENTS = {
    "gmail": f'<div class="gmail_quote"><div class="gmail_attr">{escape(WROTE)}<br></div>'
    '<blockquote class="gmail_quote"><div>Where is it?</div><blockquote>Older</blockquote></blockquote>@@</div>',
    "apple": f'<div><br><blockquote type="cite"><div>{escape(WROTE)}</div><br><div>Where?</div></blockquote>@@</div>',
    "thunderbird": '<div class="moz-cite-prefix">On 03.03.26 09:15, Kim Roe wrote:<br></div>'
    '<blockquote type="cite"><pre>Where\nis it?</pre></blockquote>@@',
    "yahoo": f'<div class="yahoo_quoted"><div>{escape(WROTE)}</div><div>Where is it?</div></div>@@',
    "proton": f'<div class="protonmail_quote">{escape(WROTE)}<br><blockquote>Where is it?</blockquote>@@</div>',
    "bare": "<blockquote>Where is it?</blockquote>@@",
    "signature": '<div class="gmail_signature"><b>Mia Holm</b><br><a href="https://example.com">Example Support</a>'
    '<br><img alt="Our logo" src="https://example.com/logo.png">@@</div>',
}


def same(sent, draft=DRAFT):
    return compare_text(draft, sent, EMAIL).same


@pytest.mark.parametrize("quote", ["> Where is\n> my parcel?\n>\n>> Older", "Where is\nmy parcel?"])
@pytest.mark.parametrize("attribution", CERTAIN)
def test_history_is_dropped_but_not_what_stands_above_or_below_it(attribution, quote):
    history = f"{attribution}\n\n{quote}\n"
    assert same(f"{DRAFT}\n{history}")
    assert not same(f"{DRAFT}\n\n{history}\nP.S. Keep the parcel")
    for added in ("Keep the parcel", "Delivery 5 May 2026", "Note: keep it", "Ask Lee <lee@example.com>"):
        assert not same(f"{DRAFT}\n{added}\n{history}"), added


@pytest.mark.parametrize("attribution", CERTAIN)
def test_answers_around_quoted_lines_are_edits(attribution):
    assert not same(f"{DRAFT}\n\n{attribution}\n> Where?\nIn Leeds\n> When?")
    assert not same(f"{DRAFT}\n\n{attribution}\n> Where?\n\nIn Leeds")
    assert not same(f"{DRAFT}\n\n{attribution}\nIn Leeds\n> Where?")


@pytest.mark.parametrize(
    "sent",
    [
        f"{WROTE}\n> Where?\n\n{DRAFT}",
        f"{DRAFT}\n\n> {WROTE}\n>\n> Where?",
        f"{DRAFT}\n\nKim wrote:\n> Where?",
        f"{DRAFT}\n\n{WROTE}\n| Where?\n| When?",
        f"{DRAFT}\n\n{WROTE}\nKim> Where?",
        f"{DRAFT}\n\n{HEADERS}\n\nWhere?\nPS hurry\n\n{WROTE}\n> Older",
        f"##- Please type your reply above this line -##\n\n{DRAFT}",
    ],
)
def test_other_ways_of_quoting_are_dropped(sent):
    assert same(sent)


@pytest.mark.parametrize(
    "added",
    [
        "On 5 May 2026 our bank wrote:\nThe money is on its way.",
        "As you wrote:\n> Where?",
        f"Keep the parcel. {WROTE}\n> Where?",
        f"Keep it. {WROTE}\n> Where?",
        f"Keep it {WROTE}\n> Where?",
        f"Pay 5 more {WROTE}\n> Where?",
        "On 5 May 2026 at 10:00 please write to Lee <lee@example.com>:\nShe knows more.",
        "From: Leeds\nTo: York\nDate: 5 May",
        "| Fee | 5 |",
        ">5 days is rare",
        "Sent from my warehouse today",
        "---------- Forwarded message ---------\nFrom: Lee <lee@example.com>\nDate: Monday\nSubject: Fee\n\nNone.",
    ],
)
def test_added_words_that_resemble_history_are_an_edit(added):
    assert not same(f"{DRAFT}\n\n{added}")


@pytest.mark.parametrize(
    "added",
    [
        "From: your own address\nTo: returns@example.com\nSubject: Return 81\n\nEnclose the receipt within 5 days.",
        f"From: {KIM}\nDate: the day of purchase\nTo: Returns\nSubject: Return 81\n\nEnclose the receipt.",
        "Von: Ihre Adresse\nAn: retoure@example.com\nBetreff: Retoure 81\n\nLegen Sie den Beleg bei.",
        f"Fill it in like this:\n\n{HEADERS}\n\nEnclose the receipt.",
        HEADERS.replace("\nTo:", "\nFee: 12 EUR\nTo:"),
        "Our terms say:\n> No returns after 14 days",
        f"On 3 March 2026, {KIM} wrote:\nWe charge $12.\n\nMia",
        "Lee <lee@example.com> wrote:\nThe fee is 12 EUR.\n\nLee",
        "-----Original Message-----\nThe fee is 15%.",
        "> The fee is 12 euros",
        "--\nMia Holm\nShipping 12 Dollars",
        "--\nMia Holm\nShipping 4.99",
        "--\nMia Holm\nIBAN DE02 1203 0000 0000 2020 51",
        "--\nMia Holm\nDelivery 5 May",
        "--\nMia Holm\nPickup 12 May Street 5 June",
        "--\nMia Holm\nDelivery Via DHL 5 May",
        f"--\nMia Holm\nExample GmbH\nNew IBAN {IBAN}",
        f"--\nMia Holm\nExample GmbH\nIBAN {IBAN}, 40 EUR",
        f"--\nMia Holm\nExample GmbH\n\nIBAN {IBAN}",
        "--\nMia Holm\nCapital 500 EUR",
        "--\nMia Holm\nDelivery 2026-05-12",
    ],
)
def test_what_may_be_the_writers_own_is_a_material_edit(added):
    assert compare_text(DRAFT, f"{DRAFT}\n\n{added}", EMAIL).material


@pytest.mark.parametrize(
    "wrapping",
    [
        f"{HEADERS}\n\nHello,\n\nI paid 60 euros.\n\nKim",
        f"{WROTE}\nI paid 60 euros.",
        f"{WROTE}\n> Hello,\n> I paid 60 euros.",
        f"{HEADERS}\n\nHello,\n\nwhere is it?\n\nI paid 60 euros.",
        f"{WROTE}\nWhere is it?\n\nI paid $60.",
        f"From: {KIM}\nSent: Tuesday 9:15 AM\nTo: Support\nSubject: Parcel\n\nI paid $60.",
        HEADERS.replace("Kim Roe", "Su Li") + "\n\nI paid $60.",
        "From: Roe, Kim\nSent: 03.03.2026 09:15\nTo: Support\nSubject: Parcel\n\nI paid $60.",
        "-----Original Message-----\nFrom: Kim\nDate: 03.03.2026 09:15\nTo: Support\nSubject: Parcel\n\nI paid $60.",
        "--\nMia Holm\nMon-Fri 9.00-17.00",
        "--\nMia Holm\n3 March Lane\nLeeds",
        "--\nMia Holm\n4 Rue du 8 Mai 1945",
        "--\nMia Holm\nStraße des 17. Juni 135",
        f"--\nMia Holm\nExample GmbH\nHauptstr. 5\nIBAN: {IBAN} | BIC BYLADEM1001",
        "--\nMia Holm\nExemple SAS au capital de 10 000 €",
    ],
)
def test_a_customers_amount_and_a_standing_signature_are_still_dropped(wrapping):
    assert same(f"{DRAFT}\n\n{wrapping}")


@pytest.mark.parametrize("below", ["The fee is 40 euros.\n\nBest regards,\nMia", "Your account will be closed."])
@pytest.mark.parametrize(
    ("sender", "when"),
    [
        ("your own address", "Date: 5 May 2026"),
        ("your own address", "Sent: 5 May 2026 10:00"),
        ("[Name]", "Sent: 5 May 2026 10:00"),
        ("you@example.com", "Date: 5 May 2026 10:00"),
        (KIM, "Date: 5 May 2026"),
        (KIM, "Sent: 05.05.26"),
        ("Leeds", "Date: 5 May 2026 10:00"),
    ],
)
def test_headers_without_the_signs_of_a_mail_program_are_the_writers_own(sender, when, below):
    form = f"From: {sender}\n{when}\nTo: returns@example.com\nSubject: Return 81"
    assert compare_text(DRAFT, f"{DRAFT}\n\n{form}\n\n{below}", EMAIL).material


def test_an_account_in_a_signature_is_compared_once_the_draft_names_one():
    signature, other = f"--\nExample GmbH\nIBAN {IBAN}", "DE02 5001 0517 0137 0750 30"
    signed = f"{DRAFT}\n\n{signature}"
    assert same(signed, signed)
    assert not same(DRAFT, signed)
    assert not same(signed.replace(IBAN, other), signed)
    assert not same(f"Pay to {other}.\n\n{signature}", f"Pay to {other}.")


def test_a_pattern_of_boilerplate_hides_no_amount_and_a_passage_may():
    settings = CompareSettings(boilerplate=[{"pattern": "(?s)Example Ltd.*"}, "Capital: 500 EUR"])
    assert compare_text(DRAFT, f"{DRAFT}\nExample Ltd, Leeds\nCapital: 500 EUR", settings).same
    assert compare_text(DRAFT, f"{DRAFT}\nExample Ltd, Leeds\nThe fee is 12 EUR", settings).material


@pytest.mark.parametrize("signature", SIGNATURES)
def test_a_signature_is_dropped_but_not_what_was_typed_below_it(signature):
    assert same(f"{DRAFT}\n\n{signature}")
    assert same(f"{DRAFT}\n\n{signature}\n\n{HEADERS}\n\nWhere?")
    assert same(f"{DRAFT}\n\n{WROTE}\n> Where?\n\n{signature}")
    for added in (
        "PS Call Lee",
        "keep the parcel",
        "Keep it",
        "DO NOT PAY",
        "Plus 5 EUR",
        "另外我们已经为您办理了退款",
    ):
        assert not same(f"{DRAFT}\n\n{signature}\n{added}"), added
        assert not same(f"{DRAFT}\n\n{signature}\n\n{added}"), added


@pytest.mark.parametrize("wrapping", CLIENTS.values(), ids=list(CLIENTS))
def test_a_clients_containers_are_dropped_but_not_what_was_typed_beside_them(wrapping):
    assert same(BODY + wrapping.replace("@@", ""))
    assert not same(BODY + wrapping.replace("@@", "<div>Keep the parcel.</div>"))


def test_outlooks_html_is_dropped():
    headers = re.sub(r"(?m)^\w+:", r"<b>\g<0></b>", escape(HEADERS)).replace("\n", "<br>")
    sent = f'{BODY}<div id="Signature"><p>Mia Holm</p></div><hr><div id="divRplyFwdMsg">{headers}</div><p>Where?</p>'
    assert same(sent)
    assert not same(f"{sent}<p>PS: keep it</p>")


@pytest.mark.parametrize(
    "ending",
    [
        "--\nYour code is A17.",
        "--\nMia Holm\n+1 555 010 0199",
        "---\nGold Plan",
        "> Refunds take five days",
        "> Refunds take\n> five days\n\nSo wait.",
        "On 5 May 2026 we wrote:\n> Five days",
        f"{WROTE}\n> Five days\n\nSo wait.",
        f"{WROTE}\nFive days",
        f"{HEADERS}\n\nSend it so.",
        "Sent from my iPhone",
    ],
)
@pytest.mark.parametrize("wrapping", ["", f"\n\n-- \nExample Support\n\n{WROTE}\n> Where?"])
def test_no_word_of_a_draft_can_be_changed_unseen(ending, wrapping):
    draft = f"{DRAFT}\n\n{ending}"
    assert same(f"{draft}\n{wrapping}", draft)
    assert not same(f"{draft}\nKeep the parcel{wrapping}", draft)
    for word in re.finditer(r"\w+", draft):
        changed = draft[: word.start()] + "Other" + draft[word.end() :]
        assert not same(changed + wrapping, draft), changed
        assert not same(draft + wrapping, changed), changed


@pytest.mark.parametrize("ending", ["--\nPay by Friday.", "---\nGold Plan", "> Five days", f"{HEADERS}\n\nSend it so."])
def test_cutting_a_drafts_ending_is_an_edit(ending):
    assert not same(DRAFT, f"{DRAFT}\n\n{ending}")


def test_a_drafts_signature_and_history_are_dropped_too():
    draft = f"{DRAFT}\n\n-- \nExample Support\n\n{WROTE}\n> Where?"
    assert same(DRAFT, draft)
    assert same(f"{DRAFT}\n--\nExample Support\n\n{HEADERS}\n\nWhere is it?", draft)


def test_a_drafts_quote_may_be_wrapped_anew():
    assert same("<p>It says:</p><blockquote>five days at most</blockquote>", "It says:\n> five days\n> at most")


def test_a_quote_added_amid_the_reply_is_an_edit():
    assert not same(DRAFT.replace("Kind", "> Fees are not refunded\n\nKind"))


def test_a_draft_that_is_only_quoted_was_not_sent():
    assert compare_text("Five days", f"No.\n\n{WROTE}\n> Five days", EMAIL).kept == 0
    assert not same(f"{WROTE}\n> Six days", f"{WROTE}\n> Five days")


def test_the_readable_text_is_the_reply_with_its_lines():
    sent = BODY + CLIENTS["gmail"].replace("@@", "PS Keep it")
    assert readable_pair("", sent, EMAIL)[1] == f"{DRAFT}\n\nPS Keep it"
    assert readable_pair(DRAFT, sent, EMAIL) == (DRAFT, f"{DRAFT}\n\nPS Keep it")
