"""The visible text of HTML, with links, images and quotations spelt as in Markdown.

It does not use a full parser. Those take quadratic time on deep nesting or unfinished tags, and they
swallow whatever looks like a tag, such as `<anna@example.com>`. Here, what is not surely markup is text,
and what is not surely hidden is kept.
"""

import re
from collections import deque
from collections.abc import Iterator
from hashlib import sha256
from html import unescape
from html.entities import html5
from itertools import count
from typing import NamedTuple
from urllib.parse import unquote

from comparators.text.formats import hidden
from comparators.text.formats.open_elements import BREAKS, KNOWN, VOID, Nesting, NestingFault
from comparators.text.formats.plain import normalise

#: Past these, the source is compared as it is.
MOST_TAGS = 100_000
MOST_DEPTH = 2_000

_STRUCK = frozenset({"s", "del", "strike"})
_UNSEEN = ("script", "style", "title", "!--")
#: No tag or comment begins within these.
_LITERAL = ("textarea", "xmp", "plaintext", "iframe", "noembed", "noframes")
_UNTIL = {name: re.compile(rf"</{name}(?:[\s/][^<>]*+)?>", re.I | re.A) for name in (*_UNSEEN, *_LITERAL)} | {
    "!--": re.compile("--!?>"),
    "plaintext": re.compile(r"\Z"),
}

_NAME = r"[a-zA-Z][a-zA-Z0-9:-]{0,40}+"
# A quote opens a value only right after its `=`.
_VALUE = r""""[^"]*+"|'[^']*+'|(?!["'])[^\s<>]*+"""
_TAG = re.compile(
    rf"""<(?:(?P<comment>!(?=--))|(?i:!doctype|\?xml|!\[(?:end)?if)[^<>]*+>|(?P<slash>/?)(?P<name>{_NAME})"""
    rf"""(?P<attributes>(?:\s(?:[\s/]++|[^\s<>/=]++(?:\s*+=\s*+(?:{_VALUE}))?+)*+)?+)/?>)""",
    re.A,
)
_MAYBE_TAG = re.compile("<[a-zA-Z/!?]")
_STYLE_SHEET = re.compile(r"<style\b[^<>]*+>((?:[^<]++|<(?!/style))*+)", re.I)
_END_TAG = re.compile(rf"</({_NAME})\s*+>")
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S*+)))?""", re.A)
_ENTITY = re.compile(r"&(?:#[0-9]{1,8};|#[xX][0-9a-fA-F]{1,8};|([a-zA-Z][a-zA-Z0-9]{1,31};|nbsp))")
_MARKUP = re.compile(
    rf"</(?:{'|'.join(sorted(KNOWN))})\s*+>|<(?:br|hr|p)\s*+/?>|<img\s|\A\s*+<(?:!|div|html|p\s)", re.I
)
_LAYOUT = re.compile(rf"<(?:br|{'|'.join(BREAKS)})[\s/>]", re.I)
_CODE = re.compile(rf"<(?:{'|'.join(_UNSEEN)})", re.I)
_PIXEL = re.compile(r"(?:^|;)(?:width|height):[01](?:px)?(?:!important)?(?:;|$)")
# Gmail's, Proton's and Thunderbird's containers are not here. Their quotes are in a <blockquote>, and what
# stands beside it in the container is an answer.
_QUOTE_NAMES = frozenset({"yahoo_quoted", "quoted-text", "quoted-reply", "zmail_extra_quote", "olk_src_body_section"})
_SIGNATURE = re.compile(r"(?:^|[\s_-])(?:applemail)?signature(?:[_-]block)?(?:\s|$)")
_MARKER = re.compile(r"^(?:([-*+•◦▪–])|([0-9]{1,9}[.)])) (?![-*] )", re.M)


class Markers:
    """The bullets and numbers of a list in plain text, lent to the items of the same list in HTML.

    Each is lent once and in order, so a list in a footer gets none.
    """

    def __init__(self, text: str = "") -> None:
        found = _MARKER.findall(text)
        self._bullets = deque(bullet for bullet, _ in found if bullet)
        self._numbers = deque(number for _, number in found if number)

    def __bool__(self) -> bool:
        return bool(self._bullets or self._numbers)

    def take(self, number: int | None) -> str:
        """Give what stands before an item. Its number is the one that a browser shows, whatever the text has."""
        if number is None:
            return f"{self._bullets.popleft()} " if self._bullets else ""
        return f"{number}{self._numbers.popleft()[-1]} " if self._numbers else ""


def has_markup(text: str) -> bool:
    return "<" in text and _MARKUP.search(text) is not None


def shows_code(text: str) -> bool:
    """Whether this is prose with a snippet in it, which rendering would hide."""
    return not text.lstrip().startswith("<") and _CODE.search(text) is not None


def decode_entities(text: str) -> str:
    # Unlike a browser, it leaves the `&copy` of `?a=1&copy=2` alone.
    return _ENTITY.sub(lambda found: html5.get(found[1], found[0]) if found[1] else unescape(found[0]), text)


def visible_text(source: str, *, mail: bool, markers: Markers | None = None) -> str:
    """Give what a browser shows. In a `mail`, quoted lines get `>` and a signature gets `--`, as in plain text."""
    if source.count("<") > MOST_TAGS:
        return source
    shown = {name for sheet in _STYLE_SHEET.findall(source) for name in hidden.shown_by(sheet)}
    page = _Page(mail, not _LAYOUT.search(source), shown, markers or Markers())
    elements = KNOWN | {name.lower() for name in _END_TAG.findall(source)}
    never_ended: set[str] = set()
    read = searched = 0
    while tag := _TAG.search(source, searched):
        searched = tag.end()
        name, literal = "!--" if tag["comment"] else (tag["name"] or "").lower(), ""
        if name in _UNTIL and not tag["slash"]:
            end = None if name in never_ended else _UNTIL[name].search(source, searched)
            if end is None:
                never_ended.update(_UNTIL if name in _LITERAL else [name])
                continue
            content = source[searched : end.start()]
            if name in _LITERAL or (name != "!--" and page.may_show(name, _attributes(tag["attributes"]), content)):
                literal = content
            searched, name = end.end(), ""
        elif name and name not in elements and not name.startswith(("o:", "v:", "w:")):
            continue
        page.read(source[read : tag.start()])
        read = searched
        if literal:
            page.doubt()
            page.read(literal)
        elif tag["slash"]:
            page.end(name)
        elif name:
            page.start(name, _attributes(tag["attributes"]))
            if page.depth > MOST_DEPTH:
                return source
    page.read(source[read:])
    return page.finish()


def _attributes(source: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for each in _ATTRIBUTE.finditer(source):
        found.setdefault(each[1].lower(), decode_entities(each[2] or each[3] or each[4] or "").strip())
    return found


class _Element(NamedTuple):
    name: str
    hidden: bool = False
    quoted: bool = False
    keeps_lines: bool = False
    struck: bool = False
    #: Of the list that this is in, if it is numbered.
    numbers: Iterator[int] | None = None


class _Page:
    """The text so far, and the elements that are open."""

    def __init__(self, mail: bool, keeps_lines: bool, shown: set[str], markers: Markers) -> None:
        self._nesting = Nesting()
        self._mail, self._shown, self._markers = mail, shown, markers
        self._open = [_Element("", keeps_lines=keeps_lines)]
        self._pieces: list[str] = []
        #: The line breaks that the next word will follow.
        self._breaks = 1
        self._target = ""
        self._link_starts: int | None = None
        self._is_sure = True
        #: The text of the hidden element that is open.
        self._withheld: list[str] = []
        #: Whether the next word is the first of a list's item, and that item's number.
        self._begins_item = False
        self._number: int | None = None

    @property
    def depth(self) -> int:
        return len(self._open)

    def may_show(self, name: str, attributes: dict[str, str], content: str) -> bool:
        """Whether a browser may show the content of this script, style or title."""
        return hidden.may_show(name, attributes) or (self._nesting.is_foreign and bool(_MAYBE_TAG.search(content)))

    def start(self, name: str, attributes: dict[str, str]) -> None:
        self._close_to(*self._nesting.start(name))
        parent = self._open[-1]
        style = "".join(attributes.get("style", "").lower().split())
        names = f"{attributes.get('class', '')} {attributes.get('id', '')}".lower()
        element = _Element(
            name,
            hidden=self._is_hidden(name, attributes),
            quoted=parent.quoted or name == "blockquote" or not _QUOTE_NAMES.isdisjoint(names.split()),
            keeps_lines=parent.keeps_lines or name == "pre" or "white-space:pre" in style,
            struck=parent.struck or name in _STRUCK or "line-through" in style,
            numbers=_numbers(name, attributes) if name in ("ul", "ol") else parent.numbers,
        )
        if name == "img" and not _is_pixel(attributes, style):
            self._write(_image(attributes.get("alt", ""), attributes.get("src", "")), element)
        if not element.hidden:
            self._breaks = max(self._breaks, BREAKS.get(name, 0))
            self._show(element, attributes)
        if name not in VOID:
            self._open.append(element)
            if self._mail and not element.hidden and _SIGNATURE.search(names):
                self._breaks, self._begins_item = 2, False
                self._write("--", element)
                self._breaks = 1

    def end(self, name: str) -> None:
        kept, fault = self._nesting.end(name)
        if kept == len(self._open) - 1 and (name in BREAKS or name == "br"):
            self._breaks = max(self._breaks, 1)
        self._close_to(kept, fault)

    def read(self, source: str) -> None:
        """Take in the text between two tags."""
        if source:
            if _MAYBE_TAG.search(source) or not (self._nesting.takes_text or source.isspace()):
                self.doubt()
            self._write(decode_entities(source), self._open[-1])

    def doubt(self) -> None:
        """From here on a browser may see other elements open, so no words are taken for hidden."""
        withheld, self._withheld, self._is_sure = "".join(self._withheld), [], False
        self._write(withheld, self._open[-1])

    def finish(self) -> str:
        self._end_link()
        return "".join(self._pieces)

    def _is_hidden(self, name: str, attributes: dict[str, str]) -> bool:
        if self._open[-1].hidden:
            may_show = hidden.may_show_within(attributes)
        elif hidden.hides(name, attributes):
            may_show = hidden.may_show(name, attributes) or hidden.is_among(self._shown, name, attributes)
        else:
            return False
        if may_show:
            self.doubt()
        return True

    def _write(self, text: str, element: _Element) -> None:
        if element.hidden:
            if self._is_sure:
                if self._open[-1].hidden:
                    self._withheld.append(text)
                return
            # Without a mark, hidden words could stand in for the draft's.
            text = f"[maybe hidden: {text.strip()}]" if normalise(text) else ""
        if not text:
            return
        quote = "> " if self._mail and element.quoted else ""
        text = f"\n{quote}".join(text.split("\n")) if element.keeps_lines else " ".join(f"|{text}|".split())[1:-1]
        if text.isspace():
            self._pieces.append("" if self._breaks else text)
            return
        if self._breaks:
            self._pieces.append("\n" * min(self._breaks, 2) + quote)
            self._breaks = 0
        if self._begins_item:
            self._pieces.append("" if quote else self._markers.take(self._number))
            self._begins_item = False
        if self._target and self._link_starts is None:
            self._link_starts = len(self._pieces)
        self._pieces.append(f"~~{text}~~" if element.struck else text)

    def _show(self, element: _Element, attributes: dict[str, str]) -> None:
        if element.name == "br":
            self._breaks += 1
        elif element.name in ("td", "th"):
            self._write(" ", element)
        elif element.name == "a":
            self._end_link()
            self._target = attributes.get("href", "")
        elif element.name == "li":
            self._begins_item = True
            self._number = _integer(attributes.get("value", ""), next(element.numbers)) if element.numbers else None

    def _close_to(self, depth: int, fault: NestingFault | None) -> None:
        if fault is NestingFault.MISPLACED:
            self.doubt()
        while len(self._open) > depth + 1:
            self._close()
        if fault is NestingFault.UNCLOSED:
            self.doubt()

    def _close(self) -> None:
        element = self._open.pop()
        if not self._open[-1].hidden:
            self._withheld.clear()
        if not element.hidden:
            if element.name == "a":
                self._end_link()
            self._begins_item &= element.name != "li"
            leaves_quote = element.quoted and not self._open[-1].quoted
            self._breaks = max(self._breaks, BREAKS.get(element.name, 0), leaves_quote)

    def _end_link(self) -> None:
        if self._link_starts is not None:
            text = "".join(self._pieces[self._link_starts :])
            label = text.strip()
            if not _spells(label, self._target):
                self._pieces[self._link_starts :] = [text.replace(label, f"[{label}]({self._target})", 1)]
        self._target, self._link_starts = "", None


def _numbers(name: str, attributes: dict[str, str]) -> Iterator[int] | None:
    return count(_integer(attributes.get("start", ""), 1)) if name == "ol" else None


def _integer(text: str, default: int) -> int:
    return int(text) if text.isdecimal() and len(text) < 10 else default


def _spells(label: str, target: str) -> bool:
    """Whether the link goes where its text says, as when a help desk makes a link of a bare address."""
    if target.startswith("tel:"):
        return re.sub(r"[\s().-]", "", label) == re.sub(r"[\s().-]", "", target[4:])
    label, target = unquote(label).removesuffix("/"), unquote(target).removesuffix("/")
    return any(target == scheme + label for scheme in ("", "https://", "http://", "mailto:"))


def _is_pixel(attributes: dict[str, str], style: str) -> bool:
    return bool(_PIXEL.search(f"{style};width:{attributes.get('width')};height:{attributes.get('height')}"))


def _image(alt: str, source: str) -> str:
    if alt and not alt.isascii() and not any(map(str.isalnum, alt)):
        return alt  # An emoji, drawn as a picture.
    if source.startswith("data:"):
        source = "data:" + sha256(source.encode(errors="surrogatepass")).hexdigest()[:12]
    # Each mail gives its attached pictures new ids.
    return f"![{alt}]({'cid:' if source.startswith('cid:') else source})"
