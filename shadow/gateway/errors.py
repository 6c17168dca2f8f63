"""How a tool call fails."""

from collections.abc import Mapping

from shadow.network.faults import PassingFault, answered, may_pass, retry_after

TOO_LARGE = "its reply is larger than the limit of 4 MiB"


class ToolFailure(Exception):
    """A tool call was refused or failed. The agent sees the message, so it never holds a secret."""


class UnrecordedCall(ToolFailure):
    """The call's arguments are malformed or too large, so it could not be recorded whole."""


def fault_of(status: int, headers: Mapping[str, str]) -> ToolFailure | PassingFault:
    """The fault for a status of 300 or more. The body is left out, since it may quote the credentials."""
    cause = f"it {answered(status)}"
    return PassingFault(cause, retry_after(headers)) if may_pass(status) else ToolFailure(cause)


def not_through(kind: type[BaseException]) -> str:
    """Words for a library's error. Its own message quotes the address or a header, secrets included."""
    return f"the request did not go through ({kind.__name__})"
