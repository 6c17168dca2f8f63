"""The errors that a person can act on. Each is shown as its message, without a traceback."""


class InputError(Exception):
    """A contract, file, flag or address is wrong. The message says what, where, and what to do."""


class RecordError(InputError):
    """One record cannot be used. The rest of its stream goes on."""


class NotFound(InputError):
    """No rollout, version, stage or grant has that name."""


class Refused(InputError):
    """The request is well formed, and the rollout's state does not allow it."""


class NotAllowed(InputError):
    """The request is well formed, and goes beyond what its sender has been allowed."""


class Unavailable(Exception):
    """A database or broker cannot be reached just now. The same call may work later."""
