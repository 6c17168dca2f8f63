"""A contract is kept in git and stored with every revision, so it may only refer to secrets."""

import re
from collections.abc import Iterator

from rollout.contract.faults import Fault, Keys
from shadow.section import REFERENCE, SECRET_NAME, SHORTEST_SECRET

_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_PARAMETER = re.compile(r"[?&]([\w-]+)=([^&#\s]+)")
#: `--name=value`, `NAME=value`, `Name: value` or `--name value`.
_OPTION = re.compile(r"(?<!\S)(?:(?:--?)?([\w-]+)[=:] ?|--?([\w-]+) (?!-))(?=((?:Bearer |Basic )?\S+))")


def literal_secrets(value: object, keys: Keys = ()) -> Iterator[Fault]:
    """A fault for each secret that a document spells out. No fault quotes what it found."""
    if isinstance(value, list) and keys[-2:] == ("mcp", "command"):
        value = " ".join(map(str, value))  # An option and its value may be two words.
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from literal_secrets(item, (*keys, key))
    elif value is not None and (what := _secret_in(str(value), keys)):
        advice = "put it in the environment and refer to it as ${NAME}, so that it is never stored"
        yield Fault(keys, f"{what} is written out; {advice}")


def _secret_in(text: str, keys: Keys) -> str | None:
    if keys[-2:-1] == ("headers",) and SECRET_NAME.search(str(keys[-1])) and not REFERENCE.search(text):
        return f"the secret in the header {keys[-1]}"
    if any(not REFERENCE.fullmatch(password) for password in _PASSWORD.findall(text)):
        return "the password in this URL"
    is_command = keys[-2:] == ("mcp", "command")
    for joined, apart, given in _OPTION.findall(text) if is_command else []:
        is_mode_or_path = len(given) < SHORTEST_SECRET or given.startswith(("/", "./", "~/"))
        if SECRET_NAME.search(name := joined or apart) and not (is_mode_or_path or REFERENCE.search(given)):
            return f'the secret "{name}" in this command'
    for name, parameter in _PARAMETER.findall(text) if is_command or keys[-1:] == ("url",) else []:
        if SECRET_NAME.search(name) and not REFERENCE.search(parameter):
            return f'the secret "{name}" in this URL'
    return None
