"""Whether an HTML element's attributes hide it, and whether anything could show it all the same."""

import re

_HIDING = re.compile(
    r"(?:^|;)\s*+(?:display\s*+:\s*+none|visibility\s*+:\s*+hidden|opacity\s*+:\s*+0)\s*+(?:!\s*+important\s*+)?(?=;|$)",
    re.A,
)
_SETTING = re.compile(r"(?<![\w-])(display|visibility|opacity|animation|all)(?:-name)?\s*+:")
_ENCLOSED = re.compile(r"""\([^();]*+\)|"[^";]*+"|'[^';]*+'""")
#: With these a semicolon may not end a declaration.
_INTRICATE = re.compile(r"""["'(\[{\\]|/\*""")
_COMBINATOR = re.compile(r"[\s>+~]++")
_CONDITION = re.compile(r"[:\[]")
_NAME = re.compile(r"[.#]([\w-]++)")
_ANY = "*"


def hides(name: str, attributes: dict[str, str]) -> bool:
    return name == "template" or "hidden" in attributes or bool(_HIDING.search(attributes.get("style", "").lower()))


def may_show(name: str, attributes: dict[str, str]) -> bool:
    """Whether an element that `hides` has other attributes that leave a doubt."""
    if name in ("html", "head", "body") or "shadowrootmode" in attributes:
        return True
    style = attributes.get("style", "").lower()
    others = set(_SETTING.findall(_HIDING.sub("", style)))
    if "display" in _SETTING.findall(style) and "display" not in others:
        others -= {"visibility", "opacity"}
    is_intricate = _INTRICATE.search(_ENCLOSED.sub("", style)) is not None
    return bool(others) or is_intricate or attributes.get("hidden", "").lower() == "until-found"


def may_show_within(attributes: dict[str, str]) -> bool:
    """Whether an element inside a hidden one may be shown, since `visibility` can be taken back."""
    return not {"visibility", "all"}.isdisjoint(_SETTING.findall(_HIDING.sub("", attributes.get("style", "").lower())))


def shown_by(sheet: str) -> set[str]:
    """The classes, ids and elements that a style sheet may show, as a mail's does on a narrow screen."""
    names: set[str] = set()
    for rule in sheet.lower().split("}"):
        before, _, declarations = rule.rpartition("{")
        if _SETTING.search(_HIDING.sub("", declarations)):
            for selector in before.rpartition("{")[2].split(","):
                subject = _CONDITION.split(_COMBINATOR.split(selector.strip())[-1], 1)[0]
                names.update(_NAME.findall(subject) or [subject if subject.isalnum() else _ANY])
    return names


def is_among(shown: set[str], name: str, attributes: dict[str, str]) -> bool:
    """Whether the element is one of those that `shown_by` found."""
    return not shown.isdisjoint(
        f"{_ANY} {name} {attributes.get('class', '')} {attributes.get('id', '')}".lower().split()
    )
