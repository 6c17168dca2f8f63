"""The table of limits has the code's figures."""

import re

from comparators.text.formats import boilerplate, html, mime, placeholders, replies
from consumers.files import content, events, json_lines, sheets, tables, workbooks
from consumers.traces import otlp
from rollout.api import room
from rollout.contract import document
from rollout.operations.operation import Limit
from shadow import limits
from shadow.store import threads
from tests.docs.pages import REFERENCE, table

UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
#: For each row, the figures in the order in which it gives them.
IN_THE_CODE = {
    "One event, from any source": [limits.RECORD_BYTES],
    "Nesting in an event": [limits.RECORD_DEPTH],
    "An id": [limits.ID_LENGTH],
    "Segments of a rollout": [limits.SEGMENTS],
    "Versions of a rollout": [limits.VERSIONS],
    "The body of a request": [limits.REQUEST_BYTES],
    "Events in a request": [limits.REQUEST_EVENTS],
    "Requests that wait at one route of one rollout, in a replica": [
        room.ROOM_BYTES,
        room.ROOM_BYTES / room.LEAST_BYTES,
    ],
    # An attribute has up to four of the parts that are counted.
    "A request of spans": [
        limits.REQUEST_BYTES,
        limits.TRACE_LINE_BYTES,
        limits.REQUEST_EVENTS,
        round(otlp._MOST_PARTS / 4, -5),
    ],
    "Requests of spans that a replica holds at once": [limits.TRACE_BYTES_HELD],
    "What is kept of one trace at a time": [limits.TRACE_SPANS, limits.TRACE_BYTES],
    "One run": [limits.RUN_SPANS, limits.RUN_CALLS],
    "What is kept of one span": [limits.RECORD_BYTES],
    "A listing's `limit` in the API": [each.le for each in Limit.__metadata__[0].metadata if hasattr(each, "le")],
    "An agent's answer, a tool call, or a tool's answer": [limits.RECORD_BYTES],
    "Earlier tasks in a thread's history": [threads._HISTORY_TASKS],
    "A contract, or a file of scenarios": [document.CONTRACT_BYTES],
    "Nesting in a contract": [document._DEEPEST],
    "A contract with its YAML aliases expanded": [document._MOST_VALUES, 4 * document.CONTRACT_BYTES],
    "One oversized record that a file's reader has to skip": [json_lines._LONGEST_SKIPPED, events.LONGEST_HELD],
    "A gzipped file, unpacked": [content._ALWAYS_UNPACKED, content._MOST_GROWTH],
    "A workbook": [workbooks._LARGEST],
    "A workbook, unpacked": [sheets._ALWAYS_UNPACKED, sheets._MOST_GROWTH, sheets._UNPACKED],
    "The process that parses a workbook": [sheets.MEMORY, sheets.SECONDS],
    "Columns of a table": [tables._MOST_COLUMNS],
    "HTML in a reply": [html.MOST_TAGS, html.MOST_DEPTH],
    "MIME in a reply": [mime.MOST_PARTS, mime.MOST_DEPTH],
    "Lines that are searched for quoted history and signatures": [replies.MOST_LINES],
    "Matches of one boilerplate entry": [boilerplate.MOST_MATCHES],
    "Placeholders in a draft": [placeholders.MOST_PLACEHOLDERS],
}


def figures(cell):
    found = re.findall(r"(\d+(?:[,.]\d+)*)(?: ([KMG]iB))?", cell)
    return [float(number.replace(",", "")) * UNITS[unit] for number, unit in found]


def test_each_row_has_the_figures_of_the_code():
    assert {what: figures(limit) for what, limit, _ in table(REFERENCE / "limits.md", "What")} == IN_THE_CODE


def test_each_of_the_general_limits_has_a_row():
    general = {value for name, value in vars(limits).items() if name.isupper() and isinstance(value, int)}

    assert general <= {figure for row in IN_THE_CODE.values() for figure in row}
