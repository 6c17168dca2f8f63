"""How a tool call fails."""

from collections.abc import Mapping

from shadow.network.backoff import PassingFault, may_pass, retry_after

TOO_LARGE = "its reply is larger than the limit of 4 MiB"


class ToolFailure(Exception):
    """A tool call was refused or failed. The agent sees the message, so it never holds a secret."""


def fault_of(status: int, headers: Mapping[str, str]) -> ToolFailure | PassingFault:
    """For a status of 300 or more. The body is left out, since it may quote the credentials."""
    cause = f"it answered with status {status}"
    if may_pass(status):
        return PassingFault(cause, retry_after(headers))
    return ToolFailure(f"{cause}; redirects are not followed" if status < 400 else cause)


def not_through(error: BaseException) -> str:
    """A library's own message quotes the address or the header, secrets included."""
    return f"the request did not go through ({type(error).__name__})"
