"""The log of a process that runs until it is stopped."""

import json
import logging
import re
from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from opentelemetry import trace

from shadow.redaction import PrivacySettings, Redactor

#: The user and host of a URL look like a mail address.
_AUTHORITY = re.compile(r"(://[^\s/]*)")


class Redacting(logging.Filter):
    """Redacts each line. The error of a tool or an agent may quote a customer, and no erasure reaches a log."""

    def __init__(self, patterns: Iterable[str]) -> None:
        super().__init__()
        self._privacy = PrivacySettings(patterns=list(patterns))

    def add(self, patterns: Iterable[str]) -> None:
        if new := [each for each in patterns if each not in self._privacy.patterns]:
            self._privacy = PrivacySettings(patterns=[*self._privacy.patterns, *new])

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._redacted(record.getMessage()), None
        if record.exc_info:
            record.exc_text = self._redacted(logging.Formatter().formatException(record.exc_info))
        return True

    def _redacted(self, text: str) -> str:
        hide = Redactor(self._privacy).text
        return "".join(part if index % 2 else hide(part) for index, part in enumerate(_AUTHORITY.split(text)))


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if (span := trace.get_current_span().get_span_context()).is_valid:
            line |= {"trace_id": trace.format_trace_id(span.trace_id), "span_id": trace.format_span_id(span.span_id)}
        if record.exc_info:
            line["exception"] = record.exc_text or self.formatException(record.exc_info)
        return json.dumps(line)


def redact_also(patterns: Collection[str]) -> None:
    """For the patterns of a contract that has come since the start."""
    for handler in logging.getLogger().handlers:
        for each in handler.filters:
            if isinstance(each, Redacting):
                each.add(patterns)


def start_logging(as_json: bool = False, patterns: Iterable[str] = ()) -> None:
    """Log to standard error. `patterns` are the contracts' own patterns of what to redact."""
    handler = logging.StreamHandler()
    handler.addFilter(Redacting(patterns))
    handler.setFormatter(JsonLines() if as_json else logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(as_json)
    for library in ("apscheduler", "alembic", "kafka"):
        logging.getLogger(library).setLevel(logging.ERROR)
    # It logs every refused connection, which buries the one message that the tap has about it.
    logging.getLogger("kafka.net").setLevel(logging.CRITICAL)
