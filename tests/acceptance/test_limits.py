"""Past a limit, the real program says which, within a cap on its memory and processor time."""

import gzip
import io
import json
import resource
import subprocess
import sys
import zipfile
from contextlib import suppress

import pytest

from shadow import limits
from tests.samples.spreadsheets import as_workbook
from tests.samples.traffic import write_contract
from tests.servers.greenroom import PATIENCE, PROGRAM, environment, run, strict_json

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are set with prlimit")

MIB = 1024 * 1024
CAPS = {resource.RLIMIT_DATA: 500 * MIB, resource.RLIMIT_CPU: 25}


def cap(pid):
    for limit, most in CAPS.items():
        resource.prlimit(pid, limit, (most, most))


def replay(folder, content, *options, then_for_ever=b""):
    """Replay tasks from a pipe. Gives the exit status, the standard output and the standard error."""
    command = [PROGRAM, "replay", write_contract(folder), "--tasks=/dev/stdin", *options]
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        process = subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=out, stderr=err, env=environment())
    try:
        cap(process.pid)
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(content)
            block = then_for_ever * 65536
            while block:
                process.stdin.write(block)
        return process.wait(PATIENCE), (folder / "out").read_text(), (folder / "err").read_text()
    finally:
        process.kill()


def nested(depth):
    return b"[" * depth + b"]" * depth


@pytest.mark.parametrize(
    ("start", "row", "end", "deepest"),
    [
        (b'{"id": 1}\n', b'{"id": 9, "input": %s}\n', b'{"id": 2}', 200_000),
        (b'[{"id": 1},\n', b'{"id": 9, "input": %s},\n', b'{"id": 2}]', 500),  # Far deeper stops the file.
    ],
    ids=["lines", "list"],
)
def test_records_that_are_too_large_or_deep_are_refused_and_the_rest_go_on(tmp_path, start, row, end, deepest):
    inputs = [b'"%s"' % (b"x" * 15 * MIB), nested(64), nested(deepest), nested(63)]
    status, out, err = replay(tmp_path, b"".join([start, *(row % each for each in inputs), end]), "--json")

    counts = strict_json(out)["counts"]
    assert (status, counts["tasks"], counts["rejected"]) == (0, 3, 3)
    causes = [limits.RECORD_TOO_LARGE, limits.RECORD_TOO_DEEP, limits.RECORD_TOO_DEEP]
    assert err.splitlines() == [f"stdin:{line}: {cause}" for line, cause in enumerate(causes, 2)]


def test_rows_have_the_limits_of_records(tmp_path):
    rows = [b"id;input", b"1;a", b"9;" + b"x" * 15 * MIB, b"9;" + nested(64), b"9;" + nested(200_000), b"2;b"]
    status, out, err = replay(tmp_path, b"\n".join(rows), "--json")

    assert (status, strict_json(out)["counts"]["tasks"]) == (0, 2)
    causes = [limits.RECORD_TOO_LARGE, limits.RECORD_TOO_DEEP, limits.RECORD_TOO_DEEP]
    assert err.splitlines() == [f"stdin:{line}: {cause}" for line, cause in enumerate(causes, 3)]


@pytest.mark.parametrize(
    ("start", "filler", "limit"),
    [
        (b'{"id": "', b"x", "4 MiB"),
        (b'[{"id": "', b"x", "4 MiB"),
        (b'[{"id": ', b"[", "64 levels"),
        (b"id,input\n1,", b"x", "4 MiB"),
        (b'id,input\n1,"', b"x" * 15 + b"\n", "4 MiB"),
        pytest.param(b'id,input\n1,"', b"\n", "4 MiB", marks=pytest.mark.long),
    ],
    ids=["line", "string", "brackets", "row", "quote", "quote of empty lines"],
)
def test_a_record_without_end_is_refused(tmp_path, start, filler, limit):
    status, _, err = replay(tmp_path, start, then_for_ever=filler)

    assert status == 2
    assert f"than the limit of {limit}" in err


def zip_bomb():
    workbook = io.BytesIO(as_workbook(Sheet1=[["id"], [1]]))
    with zipfile.ZipFile(workbook, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", b" " * 50 * MIB)
    return workbook.getvalue()


def far_apart(sheet):
    sheet.write(0, 0, "id")
    sheet.write(1_000_000, 90, 1)


@pytest.mark.parametrize(
    ("bomb", "message"),
    [
        (lambda: gzip.compress(b'{"id": 1}\n' * MIB) * 1000, "limit of 256 times its size"),
        (lambda: gzip.compress(b"\n" * 10 * MIB) * 1000, "limit of 256 times its size"),
        (zip_bomb, "limit of 100 times its size"),
        (lambda: as_workbook(Sheet1=far_apart), "limit of 1.5 GiB"),
    ],
    ids=["gzipped records", "gzipped blank lines", "zip", "cells far apart"],
)
def test_a_small_file_that_unpacks_to_gigabytes_is_refused(tmp_path, bomb, message):
    status, _, err = replay(tmp_path, bomb())

    assert status == 2
    assert message in err


def test_segments_past_the_limit_are_counted_as_other(tmp_path):
    tasks = "".join(json.dumps({"id": n, "cohort": n}) + "\n" for n in range(limits.SEGMENTS + 500))
    status, out, _ = replay(tmp_path, tasks.encode(), "--json")

    segments = strict_json(out)["segments"]
    [other] = [each for each in segments if each["cohort"] == "other"]
    assert (status, len(segments), other["counts"]["tasks"]) == (0, limits.SEGMENTS + 1, 500)
    (tmp_path / "t").write_text(tasks)
    assert "limit of 1,000 segments" in run("check", "contract.yaml", "--tasks=t", cwd=tmp_path).stdout


def test_the_service_refuses_what_is_past_a_limit_and_goes_on(serve, tmp_path):
    service = serve(write_contract(tmp_path), "--db", tmp_path / "g.db", fresh=True).ready()
    cap(service.pid)

    def post(content):
        return service.http.post("/v1/rollouts/replies/tasks", content=content)

    for content in (b" " * (limits.REQUEST_BYTES + 1), (b" " * MIB for _ in range(40))):
        answer = post(content)
        assert (answer.status_code, limits.REQUEST_TOO_LARGE in answer.text) == (413, True)
    assert limits.RECORD_TOO_DEEP in post(nested(4 * MIB)).text
    large, deep = b'"%s"' % (b"x" * limits.RECORD_BYTES), nested(64)
    taken = post(b'[{"id": 8, "input": %s}, {"id": 9, "input": %s}, {"id": 1}]' % (large, deep)).json()
    assert [each["cause"] for each in taken["rejections"]] == [limits.RECORD_TOO_LARGE, limits.RECORD_TOO_DEEP]
    assert service.report("replies")["counts"]["tasks"] == 1
