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
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.admit import CONTRACT
from benchmarks.measuring import show
from benchmarks.stores import on_each_store
from consumers.dispatcher.settings import DispatchSettings
from tests.servers.greenroom import PROGRAM, TOKEN, Greenroom, environment, eventually
from tests.servers.help_desk import HelpDesk, Proxy, Reply, Request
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


class LateRedemption(Proxy):
    """The fault that the kills are to find: a grant is redeemed only after its write, along with its receipt."""

    def __init__(self, port: int) -> None:
        super().__init__(port)
        self.terms: dict[str, dict[str, Any]] = {}
        self.answer = self._relay

    def _relay(self, request: Request) -> Reply:
        if "/redeem" in request.path:
            return Reply(body=json.dumps(self.terms[request.path.split("/")[3]]).encode())
        if request.path.endswith("/receipts"):
            self.forward(request._replace(path=f"/v1/grants/{request.json[0]['grant']}/redeem", body=b""))
        return self.forward(request)


class Trial:
    """One rollout with a backlog, and a tool that would carry out a repeat."""

    def __init__(
        self, service: Greenroom, desk: HelpDesk, folder: Path, name: str, concurrency: int, via: Proxy | None = None
    ) -> None:
        self._service, self._name, self._file = service, name, folder / f"dispatch-{name}.yaml"
        self.concurrency = concurrency
        self.writes: list[Write] = []
        desk.answer = self._write
        url = via.url if via else f"http://{HOST}:{service.port}"
        settings = {"greenroom": url, "rollouts": [name], "concurrency": concurrency}
        self._file.write_text(json.dumps(settings | {"tools": {"refund": {"url": desk.url}}}))

    def grant(self, number: int) -> dict[str, dict[str, Any]]:
        """Gives each grant's terms. A subject's grants are neighbours, which is the hardest case for order."""
        granted = {}
        for subject, turn in (divmod(each, GRANTS_OF_A_SUBJECT) for each in range(number)):
            task = {"id": f"{subject}-{turn}", "subject": f"c{subject}"}
            decision = {"actions": [{"tool": "refund", "arguments": {"subject": subject, "turn": turn, "amount": 5}}]}
            id = self._service.post(f"rollouts/{self._name}/admit", {"task": task, "decision": decision})["grant"]
            about = {"grant": id, "rollout": self._name, "task_id": task["id"], "thread": None}
            granted[id] = about | decision | {"behaviour": "answer", "text": None}
        return granted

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

    def kill_at_work(self) -> None:
        """Start a dispatcher, and kill it at a random moment of full work."""
        with self.dispatcher():
            self.await_writes(len(self.writes) + self.concurrency)
            time.sleep(random.uniform(0, LATENCY))
        time.sleep(LATENCY)  # The tool finishes what it was sent.

    def finish(self) -> None:
        """A dispatcher does whatever may still be done."""
        with self.dispatcher() as process:
            eventually(lambda: all(each["waits_for"] for each in self.listed("open")) and self._is_quiet())
            process.terminate()
            process.wait()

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

    def _is_quiet(self) -> bool:
        before = len(self.writes)
        time.sleep(5 * LATENCY)
        return len(self.writes) == before

    def _write(self, request: Request) -> Reply:
        began, grant, sent = time.perf_counter(), request.headers["Idempotency-Key"].partition(":")[0], request.json
        time.sleep(LATENCY)
        self.writes.append(Write(grant, sent["subject"], sent["turn"], began, time.perf_counter()))
        return Reply()


def speed(trial: Trial, label: str, seconds: float) -> bool:
    """From the first write's start to the last one's end."""
    ideal = trial.concurrency / LATENCY
    granted = len(trial.grant(round(ideal * seconds)))
    with trial.dispatcher() as process:
        trial.await_writes(granted)
        process.terminate()
        process.wait()
    rate = granted / (max(each.ended for each in trial.writes) - min(each.began for each in trial.writes))
    done = sum(each["went"] == "done" for each in trial.listed("redeemed"))
    print(f"{label}: {done:,} of {granted:,} grants done, {rate:.1f} a second")
    faults = granted - done + trial.doubled() + trial.out_of_order()
    is_fast = show(f"{label}: rate / (concurrency / latency)", rate / ideal, at_least=0.8)
    return show(f"{label}: grants not done, doubled or out of order", faults, at_most=0) and is_fast


def kills(trial: Trial, label: str) -> bool:
    trial.grant(trial.concurrency * KILLS * 6)
    for _ in range(KILLS):
        trial.kill_at_work()
    trial.finish()
    redeemed, cut_off = {each["grant"] for each in trial.listed("redeemed")}, len(trial.listed("unknown"))
    faults = sum(each.grant not in redeemed for each in trial.writes) + trial.out_of_order()
    label = f"{label}, {KILLS} kills"
    print(f"{label}: {len(trial.writes):,} writes, and {len(trial.listed('open'))} grants held behind those cut off")
    return all(
        [
            show(f"{label}: grants cut off before their receipts", cut_off, at_least=KILLS),
            show(f"{label}: writes doubled", trial.doubled(), at_most=0),
            show(f"{label}: writes unredeemed or out of order", faults, at_most=0),
        ]
    )


def control(trial: Trial, label: str, fault: LateRedemption) -> bool:
    """Shows that the count of doubled writes can be other than 0."""
    fault.terms = trial.grant(trial.concurrency * 12)
    trial.kill_at_work()
    trial.finish()
    return show(f"{label}, a control that redeems late, 1 kill: writes doubled", trial.doubled(), at_least=1)


def compare(store: str, folder: Path, db: str, options: argparse.Namespace) -> bool:
    speeds, most = {f"speed-{each}": each for each in options.concurrency}, max(options.concurrency)
    files = {name: folder / f"{name}.yaml" for name in (*speeds, "kills", "control")}
    for name, file in files.items():
        file.write_text(CONTRACT.replace("NAME", name).replace("STAGE", "canary"))
    service = Greenroom(folder, *files.values(), f"--db={db}", fresh=True, GREENROOM_STEP_EVERY="2")
    with HelpDesk() as desk, LateRedemption(service.port) as fault:
        trial, label = partial(Trial, service, desk, folder), f"{store}, {most} at once"
        try:
            service.start().ready()
            met = [speed(trial(name, n), f"{store}, {n} at once", options.seconds) for name, n in speeds.items()]
            met.append(kills(trial("kills", most), label))
            met.append(control(trial("control", most, fault), label, fault))
        finally:
            service.kill()
    return all(met)


def main() -> int:
    default = DispatchSettings.model_fields["concurrency"].default
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--concurrency", type=int, nargs="+", default=[default, 4 * default])
    parser.add_argument("--seconds", type=float, default=10, help="how long each backlog would take at best")
    return on_each_store(compare, parser)


if __name__ == "__main__":
    sys.exit(main())
