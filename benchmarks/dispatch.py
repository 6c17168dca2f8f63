"""`greenroom dispatch` on a backlog of generated grants, against what its concurrency and its tool's latency allow.

python -m benchmarks.dispatch [--store sqlite|postgres] [--concurrency N ...] [--seconds N]
"""

import argparse
import json
import random
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.admit import CONTRACT
from benchmarks.measuring import show
from consumers.dispatcher.settings import DispatchSettings
from tests.servers.greenroom import PROGRAM, TOKEN, Greenroom, environment, eventually
from tests.servers.help_desk import HelpDesk, Reply, Request
from tests.servers.postgres import DurablePostgres
from tests.servers.server import HOST

LATENCY = 0.2
GRANTS_OF_A_SUBJECT = 3
KILLS = 5


class Write(NamedTuple):
    grant: str
    subject: int
    #: Its place among the grants of its subject.
    turn: int
    began: float
    ended: float


class Trial:
    """One rollout with a backlog, and a tool that would carry out a repeat."""

    def __init__(self, service: Greenroom, desk: HelpDesk, folder: Path, name: str, concurrency: int) -> None:
        self._service, self._name, self._file = service, name, folder / f"dispatch-{name}.yaml"
        self.writes: list[Write] = []
        desk.answer = self._write
        settings = {"greenroom": f"http://{HOST}:{service.port}", "rollouts": [name], "concurrency": concurrency}
        self._file.write_text(json.dumps(settings | {"tools": {"refund": {"url": desk.url}}}))

    def grant(self, number: int) -> None:
        """A subject's grants are neighbours, which is the hardest case for order."""
        for subject, turn in (divmod(each, GRANTS_OF_A_SUBJECT) for each in range(number)):
            refund = {"tool": "refund", "arguments": {"subject": subject, "turn": turn, "amount": 5}}
            asked = {"task": {"id": f"{subject}-{turn}", "subject": f"c{subject}"}, "decision": {"actions": [refund]}}
            self._service.post(f"rollouts/{self._name}/admit", asked)

    def listed(self, state: str) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        while page := self._service.get(f"rollouts/{self._name}/grants", state=state, limit=1000, offset=len(found)):
            found += page
        return found

    @contextmanager
    def dispatcher(self) -> Iterator[subprocess.Popen[bytes]]:
        env = environment(GREENROOM_TOKEN=TOKEN)
        with (
            (log := self._file.with_suffix(".log")).open("wb") as file,
            subprocess.Popen([PROGRAM, "dispatch", self._file], env=env, stderr=file) as process,
        ):
            try:
                yield process
            except AssertionError:
                raise SystemExit(f"the dispatcher has stalled:\n{log.read_text()[-2000:]}") from None
            finally:
                process.kill()

    def await_writes(self, number: int) -> None:
        eventually(lambda: len(self.writes) >= number)

    def doubled(self) -> int:
        return sum(times - 1 for times in Counter(each.grant for each in self.writes).values())

    def out_of_order(self) -> int:
        """Writes that began before the one ahead of them had ended, or that passed one over."""
        of_subject = defaultdict(list)
        for each in sorted(self.writes, key=lambda each: each.began):
            of_subject[each.subject].append(each)
        pairs = (pair for writes in of_subject.values() for pair in pairwise(writes))
        late_starts = sum(writes[0].turn != 0 for writes in of_subject.values())
        return late_starts + sum(then.turn != first.turn + 1 or then.began < first.ended for first, then in pairs)

    def _write(self, request: Request) -> Reply:
        began, grant, sent = time.perf_counter(), request.headers["Idempotency-Key"].partition(":")[0], request.json
        time.sleep(LATENCY)
        self.writes.append(Write(grant, sent["subject"], sent["turn"], began, time.perf_counter()))
        return Reply()


def speed(trial: Trial, label: str, concurrency: int, seconds: float) -> bool:
    """From the first write's start to the last one's end."""
    ideal = concurrency / LATENCY
    trial.grant(round(ideal * seconds))
    granted = len(trial.listed("open"))
    with trial.dispatcher() as process:
        trial.await_writes(granted)
        process.terminate()
        process.wait()
    rate = granted / (max(each.ended for each in trial.writes) - min(each.began for each in trial.writes))
    done = sum(each["went"] == "done" for each in trial.listed("redeemed"))
    print(f"{label}: {done:,} of {granted:,} grants done, {rate:.1f} a second, {trial.out_of_order()} out of order")
    is_right = done == granted and not trial.doubled() and not trial.out_of_order()
    return show(f"{label}: rate / (concurrency / latency)", rate / ideal, at_least=0.8) and is_right


def kills(trial: Trial, label: str, concurrency: int) -> bool:
    """Each kill falls at a random moment of full work. A last dispatcher then does whatever may still be done."""
    trial.grant(concurrency * KILLS * 10)
    for _ in range(KILLS):
        with trial.dispatcher():
            trial.await_writes(len(trial.writes) + concurrency)
            time.sleep(random.uniform(0, LATENCY))
    with trial.dispatcher() as process:
        eventually(lambda: all(each["waits_for"] for each in trial.listed("open")) and _is_quiet(trial))
        process.terminate()
        process.wait()
    redeemed = {each["grant"] for each in trial.listed("redeemed")}
    ungranted = sum(each.grant not in redeemed for each in trial.writes)
    print(
        f"{label}, {KILLS} kills: {len(trial.writes):,} writes, {trial.doubled()} doubled, "
        f"{ungranted} without a redemption, {trial.out_of_order()} out of order; "
        f"{len(trial.listed('unknown'))} grants unknown, and {len(trial.listed('open'))} held behind them"
    )
    return not (trial.doubled() or ungranted or trial.out_of_order())


def _is_quiet(trial: Trial) -> bool:
    before = len(trial.writes)
    time.sleep(5 * LATENCY)
    return len(trial.writes) == before


def compare(store: str, folder: Path, db: str, options: argparse.Namespace) -> bool:
    names = [*(f"speed-{each}" for each in options.concurrency), "kills"]
    for name in names:
        (folder / f"{name}.yaml").write_text(CONTRACT.replace("NAME", name).replace("STAGE", "canary"))
    service = Greenroom(folder, *(f"{name}.yaml" for name in names), f"--db={db}", fresh=True, GREENROOM_STEP_EVERY="2")
    met = []
    with HelpDesk() as desk:
        try:
            service.start().ready()
            for name, each in zip(names, options.concurrency, strict=False):
                trial = Trial(service, desk, folder, name, each)
                met.append(speed(trial, f"{store}, {each} at once", each, options.seconds))
            most = max(options.concurrency)
            met.append(kills(Trial(service, desk, folder, "kills", most), f"{store}, {most} at once", most))
        finally:
            service.kill()
    return all(met)


def main() -> int:
    default = DispatchSettings.model_fields["concurrency"].default
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", choices=("sqlite", "postgres"), help="by default, both")
    parser.add_argument("--concurrency", type=int, nargs="+", default=[default, 4 * default])
    parser.add_argument("--seconds", type=float, default=10, help="how long each backlog would take at best")
    options, met = parser.parse_args(), []
    with TemporaryDirectory() as folder:
        if options.store != "postgres":
            met.append(compare("SQLite", Path(folder), f"{folder}/g.db", options))
        if options.store != "sqlite":
            with DurablePostgres() as postgres:
                met.append(compare("PostgreSQL", Path(folder), postgres.create_database(), options))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
