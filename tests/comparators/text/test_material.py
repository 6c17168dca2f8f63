import re

import pytest

from comparators.settings import CompareSettings
from comparators.text.comparison import compare_text

# `{old|new}` marks an edit.
MATERIAL = {
    "number": [
        "It takes {5|6} days",
        "It takes {five|six} attempts",
        "It weighs 5 {kg|lb}",
        "Add {½|¼} cup",
        "{٥|٦} قطع",
        "Wir senden {fünfundzwanzig|sechsundzwanzig} Stück",
        "Отправим {двадцать|тридцать} штук",
        "{İki|Bir} paket",
        "需要{三|五}个",
        "You get {up to|at least} 50",
        "Wait {more|less} than 5",
    ],
    "amount": [
        "We refund {$|€}5",
        "We refund 5 {€|£}",
        "We refund 5 {SEK|NOK}",
        "We refund 5 {euros|dollars}",
        "Your balance is {|-}5",
        "Your balance is {|- }$5",
        "We refund 1{,|.}500",
        "We refund {|.}50",
        "You save 5{|%}",
        "退款5{元|块}",
    ],
    "date": [
        "It comes on {Monday|Friday}",
        "It comes {in May|soon}",
        "It comes {today|tomorrow}",
        "It is in {today's|the} post",
        "It takes 5 {days|weeks}",
        "It takes 5 {|business }days",
        "It comes {next|last} Monday",
        "Call at 5 {a.m.|p.m.}",
        "Ab {3/4|3.4}",
        "À partir {d'août|d'ici}",
        "Придёт в {январе|марте}",
        "{明天|今天}发货",
        "{月|火}曜日に届きます",
        "{월요일에|화요일에} 도착합니다",
    ],
    "link": [
        "See https://example.com/{help|terms}",
        "See https://example.com/{abc|ABC}",
        "See example.{com|org}",
        "See example.com/a?b={c|d}",
        "请看example.com/{a|b}页面",
        "Write to {ann|bob}@example.com",
        "Write to ann{.|-}lee@example.com",
    ],
    "address": [
        "Send it to 12 {Baker|Elm} Street",
        "Send it to 12 Baker Street, {London|Leeds}",
        "An die {Hauptstraße|Gartenstraße} 5",
        "Nach 10115 {Berlin|Bonn}",
        "Au 5 rue de la {Paix|Gare}",
        "寄到{南京|北京}路",
    ],
    "id": [
        "Order {AB-12|AC-12}",
        "Code {x7k|X7K}",
        "Booking {XEWRDQ|XEWRDP}",
        "User james_{lee|li}",
    ],
    "negation": [
        "We can{|not} refund",
        "We can{|'t} refund",
        "We can{|’t} refund",
        "We {can't|won't} refund",
        "It is {|un}available",
        "Das ist {|k}ein Fehler",
        "C'est {|im}possible",
        "Ce {|n'}est plus possible",
        "{|No }podemos",
        "{|Non }possiamo",
        "{|Não }podemos",
        "Dat kan{| niet}",
        "{|Nie }możemy",
        "{|Nu }putem",
        "Мы {|не }вернём",
        "Me {saame|ei saa}",
        "İade {ediyoruz|etmiyoruz}",
        "Vi kan{| inte}",
        "Vi kan{| ikke}",
        "Se {on|ei ole} mahdollista",
        "{و|ولا }يمكن",
        "हम {|नहीं }भेजेंगे",
        "फिर्ता {हुन्छ|हुँदैन}",
        "මුදල් {ඇත|නැත}",
        "我们{|不}能退款",
        "返金でき{ます|ません}",
        "환불 {됩니다|되지 않습니다}",
    ],
    "move": [
        "From {5|10} to {10|5}",
        "{Ann|Bob} pays 5 and {Bob|Ann} pays 10",
        "We can {not |}refund it but can {|not }replace it",
        "It is {not always|always not} so",
        "It is {always not|not always} so",
        "Use a.example for {billing|support}, and b.example for {support|billing}",
        "{红|蓝}色はない、{蓝|红}色はある",
    ],
}

WORDING = [
    "{Hi|Hello} Ann, we refunded $5.50 on 3 May.",
    "Order 1234{|,} as you asked",
    "We refunded 5{.|!}",
    "We refunded {5|(5)}",
    "We refunded 5{| }€",
    "See https://example.com/help{|.} {Thanks|Cheers}",
    "We {can't|can’t} do that",
    "{not|Not} yet",
    "We {cannot|cannot, sadly,} do that",
    "Order 1234 {has|was} shipped",
    "Please {send|ship} it to 12 Baker Street",
    "{Sadly it is late|It is late, sadly}. You get 5 back.",
    "Thanks for {the|your} patience while we looked into what went wrong here. We refunded 5 and will"
    " send {a|the} label.",
    "Come {in|into} the shop",
    "{Vielen|Herzlichen} Dank, wir erstatten 5 €.",
    "{Спасибо|Благодарим} за письмо",
    "{你|您}好，我们退款50元。",
]


def is_material(marked, backwards):
    texts = [re.sub(r"\{(.*?)\|(.*?)\}", side, marked) for side in (r"\1", r"\2")]
    comparison = compare_text(*(texts[::-1] if backwards else texts), CompareSettings())
    assert not comparison.same
    return comparison.material


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("kind", MATERIAL)
def test_an_edit_that_touches_a_fact_is_material(kind, backwards):
    assert [edit for edit in MATERIAL[kind] if not is_material(edit, backwards)] == []


@pytest.mark.parametrize("backwards", [False, True])
def test_rewording_around_a_fact_is_not_material(backwards):
    assert [edit for edit in WORDING if is_material(edit, backwards)] == []
