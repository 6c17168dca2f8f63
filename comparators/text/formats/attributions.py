"""The lines with which mail programs introduce a quoted message."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from comparators.text.formats.stakes import names_money

_MOST_LINES = 6
_LONGEST = 300
#: Programs wrap at about 72 characters, so a much shorter line was ended by a person.
_WRAPPED = 50

_WROTE = re.compile(
    r"\b(?:wrote|writes|(?:ge)?schrieb(?:en)?|a écrit|escribió|escreveu|ha scritto|schreef|skrev"
    r"|(?:het volgende )?geschreven|تمت كتابة ما يلي بواسطة"
    r"|skrifaði|kirjoitti|kirjutas|rakstīja|rašė|napisał(?:\(a\)|a)?|pisze|nap[sí]a?s?al(?:\(a\)|a)?|írta|a scris"
    r"|va escriure|(?:şunu )?yazdı|menulis|đã viết|έγραψε|написа(?:л|в)?(?:\(а\)|а)?|пишет?|كتب|نوشت|כתב|מאת)(?!\w)"
    r"|写道|寫道|のメール|のメッセージ|書きました|작성|เขียนว่า|ने लिखा",
    re.I,
)
_ADDRESS = re.compile(r"[<(\[]\s?(?:mailto:)?[^<>()\[\]@]{0,80}@[^<>()\[\]\s]{1,80}\s?[<>)\]]")
_BRACKETED = re.compile(r'<.*>|"[^"]*"|\[[^\]]*\]|\([^)]*\)|\S+@\S+')
_YEAR = re.compile(r"(?<!\d)(?:19|20|25)\d\d(?!\d)|\d/\d\d?/\d\d|\d\.\d\d?\.\d\d")
#: Not the end of `05.01.26`.
_TIME = re.compile(r"(?<![\d.])\d\d?[.h]\d\d(?![\d.])|\d:\d\d")
#: "On Mon, Feb 1", "El jueves, 21", "mån 5 juni", "2016-02-01".
_DATE_FIRST = re.compile(
    r"(?:(?:On|At|Am|Le|El|Em|A|Il|Il giorno|In data|Op|Den|På|W dniu|Dnia|Dne|Dňa|Pe|În|Pada|Vào|Στις|В|На|في|در"
    r"|בתאריך|เมื่อ)(?: [^\s\d!?:]{1,14}){0,3} |[^\s\d]{2,14}, (?:\w{3,9} )?|[^\sA-Z\d]{2,5} (?:den )?|[在於] ?)?\d"
)
_PARTICLES = frozenset({"via", "from", "the", "at", "of", "van", "von", "der", "den", "de", "da", "dos", "la", "-"})
_SENTENCE_END = re.compile(r"[!?。！？]|[^\W\d_]{8}\. |[$€£%]")
_ZONE_AND_NAME = re.compile(r"\d{4}-\d\d-\d\d \d\d?:\d\d (?:GMT|UTC)[+-]\d\d:?\d\d(?: [^\s:]+){1,4}:?")
_STARRED = re.compile(r"\*[^*:]+: ?\*(?!\*)")
_DECORATION = re.compile("[*\u200e\u200f\u202a-\u202e\u2066-\u2069]")

_ORIGINAL = re.compile(
    r"[-_=]{2,} ?(?:original(?: message| mail|nachricht|-nachricht|meddelande)?|reply message|ursprüngliche nachricht"
    r"|message d['’]origine|message original|mail original|mensaje original|mensagem original|messaggio originale"
    r"|oorspronkelijk bericht|origineel bericht|ursprungligt meddelande|oprindelig meddelelse|opprinnelig melding"
    r"|alkuperäinen viesti|wiadomość oryginalna|oryginalna wiadomość|původní (?:zpráva|e-mail)|eredeti üzenet"
    r"|mesaj original|orijinal mesaj|özgün ileti|исходное сообщение|вихідне повідомлення|αρχικό μήνυμα"
    r"|原始邮件|原始郵件|邮件原件|元のメッセージ|원본 (?:메시지|메일)) ?[-_=]{2,}",
    re.I,
)
_REPLY_ABOVE = re.compile(
    r"\W*(?:please )?(?:(?:type|write) your reply|reply|write) above this line(?: to \w+(?: \w+){0,2})?\W*", re.I
)
_HEADER_NAMES = {
    "from": "from|von|de|da|van|från|fra|od|lähettäjä|feladó|de la|kimden|от|от кого|від|από|من|מאת"
    "|发件人|寄件者|差出人|보낸 사람|dari|từ",
    "date": "date|datum|fecha|data|dato|tarih|дата|日期|日時",
    "sent": "sent|gesendet|envoyé|enviado|enviado el|enviada em|inviato|verzonden|skickat|sendt|wysłano|odesláno"
    "|lähetetty|elküldve|trimis|gönderildi|отправлено|надіслано|στάλθηκε|تاريخ الإرسال|נשלח|发送时间|寄件日期|送信日時"
    "|보낸 날짜|dikirim|đã gửi",
    "reply-to": "reply-to|antworten an|antwort an|répondre à|responder a|risposta|rispondi a|beantwoorden - aan",
    "to": "to|an|à|para|a|aan|till|til|do|komu|vastaanottaja|címzett|către|kime|кому|προς|إلى|אל"
    "|收件人|收件者|宛先|받는 사람|kepada|đến",
    "subject": "subject|betreff|objet|asunto|assunto|oggetto|onderwerp|ämne|emne|temat|předmět|aihe|tárgy|subiect|konu"
    "|тема|θέμα|الموضوع|נושא|主题|主旨|件名|제목|subjek|chủ đề",
}
_HEADER_KINDS = {name: kind for kind, names in _HEADER_NAMES.items() for name in names.split("|")}
_HEADER = re.compile(r"([^:：]{1,20}?) ?[:：]")
#: How a form tells its reader what to fill in: "your own address", "Ihre Adresse", "[Name]".
_NO_SENDER = re.compile(
    r"$|[\[<{(_.…][^@]*$|[a-z]+ [a-z][^@]*$"
    r"|(?i:your?|ihre?|deine?|votre|vos|ton|su|tu|seu|sua|(?:il )?tuo|uw|jouw|din|tw[oó]ja?|ваша?) [^<\[]*$"
    r"|(?i:you|your\.?name)@"
)


class QuoteHeader(NamedTuple):
    """An attribution, such as "On 3 May, Kim wrote:" or a block of headers."""

    lines: int
    #: No person would write this, so what follows is history even without `>`.
    certain: bool
    #: Whether it says when, to the minute. A person may well introduce a quote with a name, an address and a day.
    is_timed: bool = False


def is_reply_marker(line: str) -> bool:
    """Whether the line is a help desk's "Reply above this line"."""
    return len(line) < _LONGEST and _REPLY_ABOVE.fullmatch(line) is not None


def find_attribution(lines: Sequence[str], at: int) -> QuoteHeader | None:
    """Find the attribution that starts at this line, if one does."""
    if len(lines[at]) > _LONGEST:
        return None
    window = [_DECORATION.sub("", line[: _LONGEST + 1]).strip() for line in lines[at : at + 2 * _MOST_LINES]]
    # Where a program turns Outlook's HTML into text, the bold labels get stars.
    found = _find(window, is_starred=_STARRED.match(lines[at]) is not None)
    return found and found._replace(is_timed=any(map(_TIME.search, window[: found.lines])))


def _find(window: list[str], is_starred: bool) -> QuoteHeader | None:
    if length := _headers(window, is_starred=is_starred):
        return QuoteHeader(length, certain=True)
    if _ORIGINAL.fullmatch(window[0]):
        gap = 1 if window[1:2] == [""] else 0
        length = _headers(window[1 + gap :], is_announced=True)
        return QuoteHeader(1 + (length + gap if length else 0), certain=True)
    if _ZONE_AND_NAME.fullmatch(window[0]) and window[0][-1] != "<":
        return QuoteHeader(1, certain=True)
    return _someone_wrote(window[:_MOST_LINES])


def _headers(lines: list[str], *, is_starred: bool = False, is_announced: bool = False) -> int:
    """The length of a block like Outlook's. A form or a journey has the same labels, so it needs a program's signs.

    Those are a sender and a time of day, and with them an address or a label that people do not write.
    """
    values: dict[str | None, str] = {}
    kinds: list[str | None] = []
    for line in lines:
        header = _HEADER.match(line)
        if header is None:
            break
        kinds.append(_HEADER_KINDS.get(header[1].casefold()))
        values.setdefault(kinds[-1], line[header.end() :].strip())
        if kinds[0] is None:
            return 0
        if kinds[-1] is None and names_money(line):
            break
    # A last line of another kind may be the person's: "Note: …".
    while kinds and kinds[-1] is None:
        kinds.pop()
    sender, when = values.get("from", ""), values.get("sent") or values.get("date", "")
    has_address, says_sent = "@" in sender, "sent" in values
    if len(values.keys() - {None}) < 3 or _NO_SENDER.match(sender) or not (has_address or "subject" in values):
        return 0
    is_dated = _YEAR.search(when) or (has_address and says_sent)
    is_timed = _TIME.search(when) or (is_starred and says_sent)
    is_a_programs = has_address or says_sent or is_announced or "reply-to" in values
    return len(kinds) if is_dated and is_timed and is_a_programs else 0


def _someone_wrote(lines: list[str]) -> QuoteHeader | None:
    first = lines[0]
    may_wrap = bool(_ADDRESS.search(first) or first.endswith("<") or (_YEAR.search(first) and _DATE_FIRST.match(first)))
    for length in range(1, len(lines) + 1 if may_wrap else 2):
        text = " ".join(filter(None, lines[:length]))
        if len(text) > _LONGEST:
            return None
        rest = " ".join(filter(None, lines[1:length]))
        if rest and _judge(rest) is not None and (_YEAR.search(rest) or len(first) < _WRAPPED):
            return None  # The attribution starts further down, and this line is the person's.
        certain = _judge(text)
        if certain is not None:
            # Gmail leaves out the verb and the colon in some languages, but they may also follow on the next line.
            goes_on = length < len(lines) and text.endswith(">") and _judge(f"{text} {lines[length]}") is not None
            if not (goes_on and lines[length].endswith(":")):
                return QuoteHeader(length, certain)
    return None


def _judge(text: str) -> bool | None:
    """Whether it is certainly an attribution, may be one, or (`None`) is none."""
    ruled = text.startswith("--") and text.endswith("--")
    if not (ruled or text.endswith((":", "：", ">"))):
        return None
    text = text.strip("- ")
    address, wrote, year = _ADDRESS.search(text), _WROTE.search(text), _YEAR.search(text)
    if not (address or wrote):
        return None
    bare = _WROTE.sub(" ", _BRACKETED.sub(" ", text))
    if _SENTENCE_END.search(bare):
        return None
    if text.endswith(">"):
        return False if year and address and text[0].isdigit() and _is_short(bare) else None
    if year and _DATE_FIRST.match(text) and _is_short(bare):
        if wrote:
            return bool(address or _TIME.search(text))
        # Without a verb that is known, small words before the address may as well be a sentence.
        return bool(_TIME.search(text)) and _is_name(re.split(r"\d", bare)[-1].strip(":： ,").split())
    if not wrote:
        return None
    name = text[: min(wrote.start(), address.start() if address else len(text))]
    if not _is_name(_BRACKETED.sub("Name", name).split() if name.startswith('"') else name.split()):
        return None
    rest = _WROTE.sub(" ", _BRACKETED.sub(" ", text[len(name) :]))
    if year and _is_short(rest):
        return bool(address or _TIME.search(text))
    return bool(address) if not any(map(str.isalnum, rest)) and (address or not name.islower()) else None


def _is_short(bare: str) -> bool:
    """No run of words between the figures of the date is longer than a name."""
    return all(sum(word.islower() for word in run.split()) <= 4 for run in re.split(r"\d+", bare))


def _is_name(words: list[str]) -> bool:
    """A name has capitals, though the first word may be a user name."""
    if not 0 < len(words) <= 6 or words[0].startswith("<") or words[0].endswith(">"):
        return False
    return not any(word.isdigit() or (word.islower() and word not in _PARTICLES) for word in words[1:])
