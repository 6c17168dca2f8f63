"""TLS towards the brokers and the schema registry. The host name is always checked."""

import ssl

from consumers.kafka.settings import Tls
from shadow.errors import InputError


def tls_context(tls: Tls) -> ssl.SSLContext:
    """Load the files, or raise an `InputError` that names the one at fault."""
    try:
        context = ssl.create_default_context(cafile=tls.ca)
    except OSError as error:
        raise InputError(f"{tls.ca} cannot be used as a CA: {_cause(error, 'it holds no PEM certificate')}") from None
    if tls.certificate:
        try:
            # Given no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(tls.certificate, tls.key, tls.key_password or "")
        except (OSError, ValueError) as error:
            files = " and ".join(str(path) for path in (tls.certificate, tls.key) if path)
            cause = _cause(error, "it takes a PEM certificate, its own key, and the key's password if it has one")
            raise InputError(f"{files} cannot be used as a client certificate: {cause}") from None
    return context


def _cause(error: Exception, bad_content: str) -> str:
    return str(error.strerror) if isinstance(error, OSError) and not isinstance(error, ssl.SSLError) else bad_content
