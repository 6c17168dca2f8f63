"""Tables as spreadsheet programs save them."""

import csv
import io

import xlsxwriter

from consumers.files import read_file
from consumers.files.settings import FileSettings
from consumers.mapping.mapper import Mapper
from consumers.settings import Input


def as_csv(rows, separator=";", line_end="\r\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows(rows)
    return text.getvalue()


def as_workbook(**sheets):
    """Each sheet is a list of rows, or a function that writes on it."""
    file = io.BytesIO()
    options = {"strings_to_formulas": False, "strings_to_urls": False, "default_date_format": "dd.mm.yyyy hh:mm"}
    with xlsxwriter.Workbook(file, options) as workbook:
        for name, content in sheets.items():
            sheet = workbook.add_worksheet(name)
            if callable(content):
                content(sheet)
                continue
            for index, row in enumerate(content):
                for column, cell in enumerate(row):
                    (sheet.write_string if isinstance(cell, str) else sheet.write)(index, column, cell)
    return file.getvalue()


def read(folder, content, kind="decisions", files=None, **mapping):
    """The records and the rejections of a file named `f`."""
    path = folder / "f"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    batches = list(read_file(path, kind, Mapper({kind: [Input(**mapping)]}), settings=FileSettings(**files or {})))
    return [record for each in batches for record, _ in each.records], [r for each in batches for r in each.rejections]
