"""The thinking that a reasoning model writes into its answer, where its server does not take it out."""

import re

_WORD = r"(?:\w{1,12}:)?(?:think|thinking|thoughts?|reasoning|reflection|scratchpad|analysis)"
# A group's name is that of a family of marks, and ends in `_end` for the one that closes.
_MARK = re.compile(
    rf"""(?P<tag_end><\|?/{_WORD}\s?\|?>) | (?P<tag><\|?{_WORD}(?:\s\w+=[^<>]{{0,80}})?\|?>)
       | (?P<square_end>(?-i:\[/THINK])) | (?P<square>(?-i:\[THINK]))
       | (?P<arrow_end>◁/think▷) | (?P<arrow>◁think▷)
       | (?P<token_end><\|end_(?:of_)?{_WORD}\|>) | (?P<token><\|(?:start|begin_of)_{_WORD}\|>)
       | (?P<channel_end>(?:<\|start\|>assistant)?<\|channel\|>final[^<>]{{0,20}}<\|message\|>|<channel\|>)
       | (?P<channel><\|channel\|?>(?:analysis|commentary|thought))""",
    re.IGNORECASE | re.VERBOSE,
)
#: What some of these models then put round the answer itself.
_WRAPPING = re.compile(
    r"\A(?:<answer>|<\|(?:begin_of_solution|START_RESPONSE)\|>)"
    r"|(?:</answer>|<\|(?:end_of_solution|END_RESPONSE|return|end)\|>)\Z"
)


class StillThinking(ValueError):
    """The text ends inside its thinking, so it holds no whole answer."""


def holds_thinking(text: str) -> bool:
    return any(start in text for start in ("<", "[", "◁")) and _MARK.search(text) is not None


def without_thinking(text: str) -> str:
    """Give the answer without its thinking, or raise `StillThinking`.

    A closing mark alone ends thinking too, since a chat template may have written the opening one.
    """
    if not holds_thinking(text):
        return text
    said: list[str] = []
    at, awaited = 0, None
    for mark in _MARK.finditer(text):
        family = mark.lastgroup or ""
        if awaited:
            if family == awaited[0] and _word_of(mark) == awaited[1]:
                at, awaited = mark.end(), None
        elif family.endswith("_end"):
            said, at = [], mark.end()
        else:
            said.append(text[at : mark.start()])
            awaited = f"{family}_end", _word_of(mark)
    if awaited:
        raise StillThinking
    return _WRAPPING.sub("", "".join([*said, text[at:]]).strip()).strip()


def _word_of(mark: re.Match[str]) -> str:
    """Only `</think>` closes `<think>`, whatever other tags the thinking holds."""
    return re.split(r"[\s>]", mark[0].lower().strip("<|/>"))[0] if mark.lastgroup in ("tag", "tag_end") else ""
