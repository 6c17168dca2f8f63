"""Which lines are a signature. People also type below and into one, so each line has to look the part."""

import re
from collections.abc import Sequence

from comparators.text.diff import split_words
from comparators.text.formats.stakes import SHARE_CAPITAL, names_a_day, names_money

_MOST_LINES = 15
_LONGEST_LINE = 160
#: In a script without capitals a name looks like any other words, so only its place and its length tell.
_NAME_LINES = 2
_LONGEST_NAME = 8

_DELIMITER = re.compile(r"--|—|–|_{2,}|-{3,}")
_POSTSCRIPT = re.compile(
    r"\W{0,3}(?:(?:p\.? ?){1,3}s\b|p\.? ?d[.:]|n\.? ?b[.:]|btw\b|(?:edit|update|nachtrag|postscript)\s?:"
    r"|з\.?ы\b|п\.? ?с\b|υ\.?γ\b|追伸|附言|又及|추신)",
    re.I,
)
_DEVICE = (
    r"(?:iphone|ipad|android|blackberry|samsung|galaxy|huawei|xiaomi|outlook|yahoo mail|proton ?mail|k-9 mail|gmail"
    r"|thunderbird|windows|smartphone|mobile|phone|tablet|ios|mac|mail|device|mobiltelefon|gerät|for|für|pour|para"
    r"|mit|with|secure|email|1[01])"
)
_DEVICES = rf"{_DEVICE}(?:[ -]{_DEVICE}){{0,5}}"
_SENT_FROM = re.compile(
    r"(?:(?:sent (?:from|with|via|using)|get|envoyé (?:de|depuis)|enviado (?:desde|do|de)|inviato (?:da|dal)"
    r"|(?:verstuurd|verzonden) (?:vanaf|met)|sendt fra|skickat från|wysłane z|odesláno z|lähetetty|отправлено с"
    r"|надіслано з|gesendet (?:von|mit)|(?:diese nachricht wurde )?von)"
    rf"(?: (?:my|mon|mi|meu|mio|mijn|min|mojego|mého|моего|мого|meinem))? {_DEVICES}(?: gesendet)?"
    rf"|(?:发自我的|從我的) ?{_DEVICES}(?: ?傳送)?|{_DEVICES} ?から送信|나의 {_DEVICES}에서 보냄)\.?",
    re.I,
)
_LINK_TARGET = re.compile(r"(?<=\])\([^()\s]*+\)| ?<https?://[^<>\s]*+>")
_IMAGE = re.compile(r"!\[[^\[\]]*+\]")
_CONTACT = re.compile(
    r"(?<!\S)(?:\S*@\S+|\S*https?://\S+|[\w-]++(?:\.[\w-]{2,}+)+(?:/\S*)?(?!\S))|\+?\(?\d[\d ()./-]{6,}\d"
)
_COMPANY = re.compile(
    r"\w,? (?:GmbH|AG|KG|UG|OHG|Ltd|Limited|LLC|LLP|PLC|plc|Inc|Corp|SAS|SARL|S\.?A|S\.?L|S\.?[rR]\.?[lL]|S\.?p\.?A"
    r"|B\.?V|N\.?V|AB|ApS|A/S|Oy|[sS]p\. z o\.o)\b"
)
#: A field of its own, so not "New IBAN …".
_ACCOUNT = re.compile(
    r"(?:^|(?<=[,;|·•]) ?)IBAN ?:? ?[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?\d{1,3})?(?= ?(?:$|[,;|·•]|BIC|SWIFT))"
)
_SIGN = re.compile("[$€£¥₹%]")
#: The only figure of its line, and so not one end of opening hours.
_PRICE = re.compile(r"\D*+\d++[.,]\d\d\D*+")
_SENTENCE = re.compile(r"[!?。！？]|\w{5}\.(?: \D|$)")

_GREETINGS = """regards best kind warm thanks thank you sincerely yours cheers wishes mit freundlichen freundliche viele
    beste liebe grüße grüßen gruß cordialement bien saludos cordiales atentamente un saludo cordiali saluti
    atenciosamente met vriendelijke groet groeten med vänliga hälsningar venlig vennlig hilsen pozdrawiam с уважением"""
_ROLES = """support team customer customers client clients service services care success experience help helpdesk desk
    centre center agent manager specialist engineer lead head senior representative advisor associate director officer
    sales billing technical operations relations department inc ltd llc gmbh corp limited kundenservice kundendienst
    équipe equipo equipe atención cliente clienti servicio servizio soporte suporte atendimento assistenza
    klantenservice kundtjänst obsługa klienta служба поддержки поддержка tel phone mobile fax email mail web website
    office street road avenue suite floor rue calle via téléphone teléfono"""
_JOINTS = (
    "of and at the for to on us visit follow e t m w de du des la le del di da do al ao van von der und et y am pm"
)
#: Capitals do not make a name of these.
_PROSE = """i we my our your is are was were will not no don't please also refund refunded cancelled free code order
    fee fees due pay paid approved denied rejected declined closed until ich wir nicht kein keine bitte je nous pas"""
_GREETING_WORDS, _ROLE_WORDS = frozenset(_GREETINGS.split()), frozenset(_ROLES.split())
_SIGNATURE_WORDS = _GREETING_WORDS | _ROLE_WORDS | frozenset(_JOINTS.split())
_PROSE_WORDS = frozenset(_PROSE.split())
_ROLE_ENDINGS = ("公司", "客服", "团队", "部", "中心", "会社", "サポート", "センター", "担当", "팀", "센터", "الدعم")


def is_delimiter(line: str) -> bool:
    return _DELIMITER.fullmatch(line) is not None


def is_postscript(line: str) -> bool:
    return _POSTSCRIPT.match(line) is not None


def is_device_line(line: str) -> bool:
    """Whether the line is one such as "Sent from my iPhone"."""
    if len(line) > _LONGEST_LINE:
        return False
    return _SENT_FROM.fullmatch(_LINK_TARGET.sub("", line).replace("[", "").replace("]", "")) is not None


def signature_length(lines: Sequence[str], at: int, may_have_imprint: bool = False) -> int:
    """How many lines from this one on belong to the signature whose delimiter stands above it.

    An imprint is a company's name with its account and its capital, and no empty line between them.
    """
    length = seen = 0
    name_is_due, follows_gap, in_imprint = True, False, False
    for offset, line in enumerate(lines[at : at + 2 * _MOST_LINES]):
        if not line:
            follows_gap, in_imprint = True, False
            continue
        if may_have_imprint and len(line) <= _LONGEST_LINE and (in_imprint or _COMPANY.search(line)):
            line, in_imprint = SHARE_CAPITAL.sub("", _ACCOUNT.sub("", line)), True
        if seen == _MOST_LINES or not _belongs(line, name_is_due or not follows_gap, seen < _NAME_LINES):
            break
        length, seen = offset + 1, seen + 1
        name_is_due, follows_gap = not _GREETING_WORDS.isdisjoint(split_words(line.lower())), False
    return length


def _belongs(line: str, may_be_name: bool, is_near_top: bool) -> bool:
    if len(line) > 10 * _LONGEST_LINE or line.startswith(">") or is_postscript(line) or is_delimiter(line):
        return False
    label = _IMAGE.sub("", _LINK_TARGET.sub("", line))
    if len(label) > _LONGEST_LINE or names_money(label) or names_a_day(label) or _PRICE.fullmatch(label):
        return False
    rest = _CONTACT.sub(" ", label)
    if _SIGN.search(rest) or _SENTENCE.search(rest) or rest.endswith(":") > (rest != label):
        return False
    words = split_words(rest)
    folded = {word.lower() for word in words}
    if folded & _PROSE_WORDS or any(word.islower() and word[0].isalpha() for word in set(words) - _SIGNATURE_WORDS):
        return False
    has_role = bool(folded & _ROLE_WORDS) or any(part.endswith(_ROLE_ENDINGS) for part in rest.split())
    caseless = sum(letter.isalpha() and letter.lower() == letter.upper() for letter in rest)
    if caseless > (3 * _LONGEST_NAME if has_role else _LONGEST_NAME if is_near_top else 2):
        return False
    return may_be_name or has_role or rest != line
