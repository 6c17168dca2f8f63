"""Who acts on a rollout, and the words that they give for the audit log. It imports nothing slow, for `halt`'s sake."""

import re

from shadow.errors import InputError

#: The actor of what no person did.
GREENROOM = "greenroom"
#: The most characters in a name or a reason.
LONGEST_WORDS = 2000

#: A NUL, or a byte that the terminal's encoding could not read.
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


def valid_words(option: str, text: str) -> str:
    """The text of a command-line option, trimmed. Raises `InputError` if the audit log cannot take it."""
    if not 0 < len(text := text.strip()) <= LONGEST_WORDS:
        raise InputError(f"{option}: give between 1 and {LONGEST_WORDS:,} characters")
    if _UNSTORABLE.search(text):
        raise InputError(f"{option}: it holds a character that is not text; check the terminal's encoding")
    return text


def valid_name(by: str) -> str:
    """The person whom `--by` names."""
    if (name := valid_words("--by", by)).lower() == GREENROOM:
        raise InputError(f'--by: "{name}" stands for what no person did; give your own name')
    return name
