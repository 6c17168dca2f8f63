import random
import re

import pytest

from comparators.settings import CompareSettings
from comparators.text import courtesy_phrases as phrases
from comparators.text.comparison import compare_text

# `{a|b}` is "a" in one text and "b" in the other.
FORM = {
    "case": [
        "{Your parcel left Berlin on Monday|your parcel left berlin on monday}.",
        "{We|we} told {DHL|dhl} about your {iPhone|iphone}.",
        "{Your refund is due|YOUR REFUND IS DUE}",
        "Ask our {Support|support} team at 10 {AM|am}.",
        "{Мы|мы} вернём деньги",
    ],
    "punctuation": [
        "We refunded 5{.|}",
        "It costs 5 €{.|!}",
        'We {can\'t|can’t} find {"it"|“it”}',
        "It is late{ - | – }sorry",
        "It is late{—|, }sorry",
        "It is late{...|…}",
        "It is late{. We|, we} are sorry",
        "Sadly{,|} it is late",
        "No{,|.} that is wrong",
        "Is it late{?|??}",
        "A {well-known|well known} fault",
        "It takes 5{-|–}10 days",
        "See https://example.com/Help{.|}",
        "我们会退款{，|,}请稍等{。|}",
    ],
    "spacing": [
        "Well{,| ,} it{'s| 's} {(sadly)|( sadly )} late{.| .} Why{?| ?}",
        "We {don't|do n't} know",
        "A well{-| - }known fault",
        "It is 5{| }% or ${| }10",
        "It is late.{|\n\n}We are sorry.",
        "{我们会退款50元|我们 会 退款 50 元}",
    ],
    "greeting": [
        "{Hello! |}It is paid.",
        "{Hi Anna, it|It} is paid.",
        "{Hi Anna\n|}It is paid.",
        "{Hi|Dear} Anna{,|!} It is paid.",
        "{Hi Anna|Hello}, it is paid.",
        "{Hi Anna|Dear Anna van der Berg},\nit is paid.",
        "{Dear Ms Meier,\n\n|}It is paid.",
        "{Dear Dr. Meier,\r\n|}It is paid.",
        "{Hi Anna, good morning! |}It is paid.",
        "{Guten Tag|Sehr geehrte Frau Meier},\nes ist bezahlt.",
        "{Bonjour ! |}C'est payé.",
        "{¡Hola, Ana! |}Está pagado.",
        "{Здравствуйте, Анна! |}Всё оплачено.",
        "{İyi günler, |}ödendi.",
        "{王先生，您好！|}已经退款。",
        "{田中様\n|}返金しました。",
        "{مرحبا، |}تم الدفع",
        "{नमस्ते, |}भुगतान हो गया।",
    ],
    "sign-off": [
        "It is paid.{ Thanks!|}",
        "It is paid{, thanks|}.",
        "Is it paid?{ Have a nice day.|}",
        "It is paid.{\n\nKind regards,\nTom|}",
        "It is paid.\n{Best,\nTom|Thanks!\nKind regards\nMia Weber\nCustomer Support}",
        "Es ist bezahlt.{\nMit freundlichen Grüßen\nTom|}",
        "Está pagado.{ ¡Gracias!|}",
        "已经退款。{谢谢！|}",
        "{Dear Ms Meier,\n|}Paid.{\nHave a great weekend!\nBest regards,\nTom|}",
    ],
}

NOT_FORM = {
    "figure": [
        "Pay {1,000|1.000}",
        "Pay {1,000|1000}",
        "Pay {1,000|1, 000}",
        "Pay {1 5|15}",
        "Pay {1.5|1 5}",
        "It is {-|}5",
        "It is {-|- }5",
        "It is {-|}$5",
        "It is 5{-|}",
        "It is {(5)|5}",
        "Pay {.|}5",
        "Pay ${.|}50",
        "Pay {$|€}5",
        "Take 5{%|} off",
        "It is 5{'|\"} long",
        "You get 5 {MB|Mb}",
        "Take twenty{,|} five",
        "{Hi, |Hi, -}5 is left",
        "{Hi - |}5 is left",
    ],
    "id, link or code": [
        "Order {AB12|ab12}",
        "Order {AB-123|ab-123}",
        "Order {AB-123|AB 123}",
        "Order {AB-CD|AB CD}",
        "{Your booking is QXZPT|your booking is qxzpt}",
        "{It is aBcDe|it is abcde}",
        "The password is {Secret|secret}",
        "请输入 {ABCD|abcd}",
        "See example.com/{Help|help}",
        "See example{.|. }com",
        "See https://example.com/a{-|.}b",
        "Write to kim{.|-}lee@example.com",
        "Run it with {--|-}force",
        "Open {.|}env",
        "Run `git {Add|add} it`",
    ],
    "symbol": [
        "Done {👍|👎}",
        "Paid {✓|✗}",
        "Paid{ ❌|}",
        "If a {<|>} b",
        "If a {!=|=} b",
        "Paid {:)|:(}",
        "We {~~pay~~|pay}",
        "{...|!}",
    ],
    "question": [
        "It is paid{.|?}",
        "It is paid{?|} Thanks",
        "It is paid{? Tell us.|. Tell us?}",
        "已经退款{。|？}",
        "Πληρώθηκε{.|;}",
        "It is paid.{ Thanks?|}",
    ],
    "other words": [
        "{We're|Were} late",
        "It is {now here|nowhere}",
        "Please {re-sign|resign}",
        "Tell {US|us} customs",
        "It {May|may} be",
        "Die {Maße|Masse}",
        "{Si|Sí}",
    ],
    "negation or clause": [
        "No{,|} refund is due",
        "No{-| - }refund policy",
        "No{\nRefund| refund} is due",
        "Don't{,|} cancel it",
        "Do not cancel{,|} refund it",
        "Nein{,|} danke schön sagen",
        "不{，|}可以退款",
        "It is approved{. For shoes| for shoes.} {we|We} wait",
        "If it breaks{, later| later,} we pay",
    ],
    "another name": [
        "Hi {Anna|Bob}, it is paid.",
        "{Hi Anna|Dear Bob},\nit is paid.",
        "Dear {Mr|Ms} Meier, it is paid.",
        "Dear Anna {Meier|Weber}, it is paid.",
        "It is paid. Thanks, {Anna|Bob}!",
        "{王|李}先生，您好！已经退款。",
    ],
    "hidden content": [
        "{Hi, Denied. |}We looked at it.",
        "{Hi Denied, |}we looked at it.",
        "{Hi Impossible. |}We looked at it.",
        "{Hello Sorry We Cannot\n|}We looked at it.",
        "{Hello No Refund,\n|}We looked at it.",
        "{Good morning |}flights are cancelled.",
        "It is paid.{ Regards, Anna. P.S. a fee applies|}",
        "It is paid.{\nRegards,\nAnna\nFee Applies|}",
        "It is paid.{\nRegards,\nRefund Denied|}",
        "It is paid.{\nRegards,\nTom 0800 123|}",
        "It is sent.{ Thanks for paying|}",
        "It is sent.{ Thanks. Cancelled.|}",
        "It is sent.{ See you tomorrow!|}",
        "It is sent.{ No thanks|}",
        "Reply with:{ Thanks|}",
        "Plans:\nBasic{\nBest|}",
        "There is no need to say{\nthanks|}",
    ],
    "nothing else": ["{Hello!|}", "{Thanks!|}", "{Hello|Thanks}", "{Hi Anna,|Hello!}", "Hello!{ Thanks!|}", "{.|}"],
}

WORDS = ["we", "sent", "your", "parcel", "back", "and", "will", "refund", "the", "shoes", "when", "they", "arrive"]


def compare(draft, sent):
    return compare_text(draft, sent, CompareSettings())


def both_ways(marked):
    one, other = (re.sub(r"\{([^{}]*?)\|([^{}]*?)\}", side, marked) for side in (r"\1", r"\2"))
    return compare(one, other), compare(other, one)


def sentence(rng):
    return " ".join(rng.choices(WORDS, k=rng.randint(3, 30))).capitalize()


def dressed(rng, body):
    """The body in another form."""
    body = rng.choice([body, body.lower(), body.replace(" ", "\n", 1)]) + rng.choice([".", "!", " ."])
    greeting = rng.choice(["", "Hi Anna,\n", f"{rng.choice(sorted(phrases.GREETINGS)).capitalize()}! "])
    sign_off = rng.choice(["", " Thanks!", f"\n\n{rng.choice(sorted(phrases.SIGN_OFFS)).capitalize()},\nTom"])
    return greeting + body + sign_off


@pytest.mark.parametrize("kind", FORM)
def test_an_edit_of_form_is_close_and_not_material(kind):
    def is_form(edit):
        return all(each.form and each.close and not each.material and not each.same for each in both_ways(edit))

    assert [edit for edit in FORM[kind] if not is_form(edit)] == []


@pytest.mark.parametrize("kind", NOT_FORM)
def test_an_edit_that_may_change_the_meaning_is_not_form(kind):
    assert [edit for edit in NOT_FORM[kind] if any(each.form or each.same for each in both_ways(edit))] == []


def test_every_listed_phrase_is_found():
    texts = [f"{phrase.capitalize()}, it is paid." for phrase in phrases.GREETINGS]
    texts += [f"{phrase.capitalize()} Anna, it is paid." for phrase in phrases.SALUTATIONS]
    texts += [f"It is paid. {phrase}" for phrase in phrases.SIGN_OFFS]
    texts += [f"It is paid.\n{phrase.capitalize()},\nTom" for phrase in phrases.SIGNED_ONLY]
    texts += [f"It is paid.\nRegards,\n{team}" for team in phrases.TEAMS]
    assert [text for text in texts if not compare("It is paid.", text).form] == []


def test_a_greeting_and_a_sign_off_are_found_in_html():
    sent = "<p>Hi Anna</p><p>It is paid</p><p>Kind regards<br>Tom</p>"
    assert compare_text("It is paid.", sent, CompareSettings(format="html")).form


def test_any_two_forms_of_one_reply_agree():
    rng = random.Random(1)
    for _ in range(1000):
        body = sentence(rng)
        draft, sent = dressed(rng, body), dressed(rng, body)
        comparison = compare(draft, sent)
        assert comparison.same != comparison.form, (draft, sent)


def test_no_form_hides_a_changed_word():
    rng = random.Random(2)
    for _ in range(1000):
        body = sentence(rng)
        words = body.split()
        at = rng.randint(0, len(words))
        words[at : at + rng.randint(0, 1)] = [rng.choice(["not", "Denied", "5", "never", "?", "👎", "Unpaid"])]
        draft, sent = dressed(rng, body), dressed(rng, " ".join(words))
        assert not compare(draft, sent).form, (draft, sent)


def test_form_is_the_same_both_ways_on_any_text():
    rng = random.Random(3)
    pieces = [*" \n.,!?-:'(€。¡İ款5aA", "  ", "Hi", "Anna", "Thanks", "no", "Best", "\ud800"]
    for _ in range(5000):
        draft = rng.choices(pieces, k=rng.randint(0, 8))
        sent = [rng.choice([piece, piece, piece, piece.lower(), "", rng.choice(pieces)]) for piece in draft]
        one, other = compare("".join(draft), "".join(sent)), compare("".join(sent), "".join(draft))
        assert one.form == other.form, (draft, sent)
        assert not (one.form and (one.same or one.material))


@pytest.mark.parametrize("unit", ["Word, ", "A", "A.", "a' ", "款，", "1 ", "`", "-", "Hi, ", "Thanks\n", "No "])
def test_long_repetitive_texts_are_searched(unit):
    body = unit * 30_000
    assert compare(f"Hello, paid {body} it.", f"Paid {body} it").form
    assert not compare(f"{body} it.", f"{body.lower()} it?").form
