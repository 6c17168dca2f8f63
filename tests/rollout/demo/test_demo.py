import html
import json
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import replace

import httpx2
import pytest
from fastapi.testclient import TestClient

from comparators.comparison import compare_parts
from comparators.settings import CompareSettings
from consumers.batches import Batch
from consumers.mapping.mapper import Mapper
from rollout.api import create_app
from rollout.assurance.standings import load_run
from rollout.contract.advice import warnings_about
from rollout.demo import narration, story
from rollout.demo.phrases import GERMAN, LANGUAGES
from rollout.demo.scripts import served_scripts
from rollout.demo.simulation import DeskWrite
from rollout.demo.traffic import HelpDesk, SimulatedAgent, Staffing, Stream
from rollout.ladder.commands import Order
from rollout.migrations import open_database
from rollout.readings.queue import wanted_readings
from rollout.readings.texts import report_queue
from rollout.reports.report import build_report
from rollout.rollout import Rollout
from rollout.service.console import add_console
from shadow.records import Decision, Outcome
from shadow.times import DAY, HOUR, parse_time

DEMO = [sys.executable, "-m", "rollout.cli", "demo"]
_SHORTEN = "from rollout import cli; from rollout.demo import story; story.CHAPTERS = (); cli.main()"
#: The same command with only the story's last minutes, for the tests of what comes after it.
BRIEF = [sys.executable, "-c", _SHORTEN, "demo"]
NOW = 1_800_000_000


def play(folder, seed=0):
    with closing(open_database(folder / "demo.db")) as database, served_scripts(story.AGENTS) as address:
        return story.play(database, folder, address, NOW, seed)


def places(report):
    return {(segment.language, segment.cohort): (segment.stage, segment.verdict) for segment in report.segments}


@pytest.fixture
def environment(tmp_path):
    return os.environ | {"TMPDIR": str(tmp_path), "COLUMNS": "80"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="module")
def history(folder):
    return play(folder)


def entries(history, event):
    return [entry for entry in history.audit_log if entry.event == event]


def grants(history, event):
    return {entry.details["grant"] for entry in entries(history, event)}


def test_german_goes_live_english_is_moved_down_and_dutch_holds(history):
    live = {each.details["language"] for each in entries(history, "promoted") if each.details["stage"] == "canary"}

    assert live == {"de"}
    assert {each.details["language"] for each in entries(history, "demoted")} == {"en"}
    assert places(history.ending)["nl", "web"] == ("shadow", "hold")


def test_nothing_climbs_until_the_readers_begin_though_there_are_tasks_enough(history):
    [wait] = [line for line in narration.timeline(history) if line.label == "wait"]
    waiting = [each for each in history.evenings[wait.day - 1].segments if each.more_readings and each.more_tasks == 0]

    assert {(each.stage, each.verdict) for each in waiting} == {("shadow", "hold")}
    assert history.began_at + wait.day * DAY <= history.readings[0].at < entries(history, "promoted")[0].at
    assert all(places(history.evenings[wait.day + 2])[each.language, each.cohort][0] == "drafts" for each in waiting)


def test_in_shadow_people_use_their_own_words_so_that_nothing_agrees_unread(history):
    agreed = history.evenings[1].metrics["agreed"]

    assert agreed.count == 0
    assert agreed.unread > agreed.of / 2


@pytest.mark.parametrize("language", LANGUAGES, ids=lambda each: f"{each.tag}-{each.topics[0].name}")
def test_no_rule_can_tell_a_misleading_draft_from_a_right_one(language):
    for topic in language.topics:
        draft, sent = (each.format(order="A-1", figure=7) for each in (topic.misleading, topic.answers[0]))
        parts = compare_parts(Decision("t", text=draft), Outcome("t", text=sent), None, None, False, CompareSettings())

        assert parts.needs_reading, draft


def test_the_reading_that_is_shown_caught_a_change_of_meaning_with_no_figure_in_it(history):
    shown = dict(narration.one_reading(history))
    [reading] = [each for each in history.readings if each.task.key == (history.caught.task_id, history.caught.version)]

    assert list(shown) == ["Request", "Draft", "Reply", "Question", "Answer"]
    assert shown["Request"].endswith("?")
    assert shown["Draft"] != shown["Reply"]
    assert set(re.findall(r"\d+", shown["Draft"])) == set(re.findall(r"\d+", shown["Reply"]))
    assert reading.truth.flaw == "misleading"
    assert "generated reader" in shown["Answer"]


def test_live_segments_have_their_sample_read(history):
    live_at = max(each.at for each in entries(history, "promoted") if each.details["stage"] == "canary")
    drawn = [each for each in history.readings if each.task.purpose == "sample" and each.at > live_at + DAY]

    assert {(each.task.version, each.truth.stream.language.tag) for each in drawn} >= {("replies-v1", "de")}


def test_a_few_readings_are_left_and_the_visitors_answers_move_a_segment_up(history, folder, tmp_path):
    with closing(open_database(shutil.copy(folder / "demo.db", tmp_path))) as database:
        rollout, batch = Rollout.serve(database, history.file, lambda: NOW), Batch()
        rollout.command("resume", "visitor", Order(reason="A copy of a database halts."))
        with rollout.view() as view:
            queue = report_queue(view, wanted_readings(view))
        for task in queue.tasks:
            answer = {"task_id": task.task_id, "version": task.version, "checks": {"same_meaning": True}}
            Mapper({}).read("reviews", json.dumps(answer).encode(), "visitor", batch)
        rollout.ingest(batch)
        rollout.step()
        with rollout.view() as view:
            after = build_report(view)

    assert 0 < queue.left == len(queue.tasks) <= 12
    assert {(task.language, task.cohort) for task in queue.tasks} == {("en", "app")}
    assert places(history.ending)["en", "app"] == ("shadow", "hold")
    assert places(after)["en", "app"][0] == "drafts"


def test_a_report_comes_each_week_and_the_one_on_the_upgrade_blames_only_french(history):
    weekly = [each for each in history.drift_reports if each.title.startswith("The week")]
    [upgrade] = [each for each in history.drift_reports if each not in weekly]

    # Five Mondays pass, and on the first no task's window has closed yet.
    assert [each.candidate.tasks > 0 for each in weekly] == [True] * 4
    assert (upgrade.baseline.models, upgrade.candidate.models) == (["model-1"], ["model-2"])
    assert {each.language for each in upgrade.changes if each.language and each.finding == "worse"} == {"fr"}
    assert places(history.ending)["fr", "web"] == places(history.ending)["fr", "app"] == ("shadow", "fail")
    assert not any(each.unauthorised_actions for each in history.drift_reports)


def test_it_ends_running_and_with_work_for_the_visitor(history):
    ending = history.ending

    assert not ending.halted
    assert [tab for tab, _ in narration.chores(history)] == [
        "Readings",
        "Overview",
        "Held",
        "Tests",
        "Drift",
        "Dead letters",
    ]
    assert (ending.counts["rejected"], ending.counts["unmatched"], ending.conflicts) == (3, 0, 0)
    assert NOW - HOUR < parse_time(ending.as_of) <= NOW


def test_nothing_is_granted_between_the_veto_and_the_operators_clearing(history):
    [veto], [cleared] = entries(history, "veto"), entries(history, "cleared")
    log = history.audit_log

    assert (veto.details["kind"], cleared.actor) == ("wrong_target", "demo operator")
    assert "granted" not in {each.event for each in log[log.index(veto) : log.index(cleared)]}
    assert "granted" in {each.event for each in log[log.index(cleared) :]}
    assert sum(evening.halted for evening in history.evenings) == 1


def test_the_desk_gets_what_was_granted_after_the_operators_approval_and_nothing_else(history):
    [approval], replies = entries(history, "approved"), [each for each in history.writes if each.tool == "reply"]

    assert (approval.actor, approval.details["stage"]) == ("demo operator", "canary")
    assert approval.at < entries(history, "granted")[0].at
    assert {write.grant for write in history.writes} == grants(history, "redeemed") == grants(history, "receipt")
    assert len(replies) == len(grants(history, "redeemed")) < len(history.writes)


def test_large_refunds_and_what_is_over_the_budget_go_to_people(history):
    refusals, times = (
        [each.details for each in entries(history, "refused")],
        [e.at for e in entries(history, "granted")],
    )

    assert any(each["held"] and each["code"] == "max_amount" for each in refusals)
    assert any(each["code"] == "budget_actions" for each in refusals)
    assert max(sum(end - DAY < at <= end for at in times) for end in times) == 25
    assert not {each["task_id"] for each in refusals} & {write.task_id for write in history.writes}


def test_the_veto_revokes_the_unused_grants_and_they_never_reach_the_desk(history):
    revoked = grants(history, "revoked")

    assert revoked
    assert revoked == grants(history, "redemption_refused")
    assert not revoked & {write.grant for write in history.writes}
    assert entries(history, "veto")[0].details["task_id"] not in {write.task_id for write in history.writes}


def test_the_story_would_tell_of_a_revoked_grant_that_reached_the_desk(history):
    leaked = replace(history, writes=[*history.writes, DeskWrite("refund", "any", min(grants(history, "revoked")))])

    assert any(line.sentence.endswith("and 1 of them get through.") for line in narration.timeline(leaked))
    assert "1 of them without a grant" in dict(narration.totals(leaked))["Agent"]


def test_the_story_is_short_and_has_every_beat(history):
    told = " ".join(line.sentence for line in narration.timeline(history))

    for words in ("moves up to canary", "moves down", "too few tasks", "wrong_target", "worse in French"):
        assert words in told
    for words in ("operator approves", "operator clears", "Held for a person", "no room", "and 0 of them get through"):
        assert words in told
    for words in ("their own words", "needs no more tasks", "Generated readers", "left to you"):
        assert words in told
    assert len(told.split()) < 280


def test_the_timeline_tells_only_of_what_happened(tmp_path, monkeypatch):
    monkeypatch.setattr(story, "CHAPTERS", [replace(story.CHAPTERS[1], days=3, ends_badly=False)])

    history = play(tmp_path)

    assert {line.label for line in narration.timeline(history)} - {"hold", "wait"} == {"desk", "up"}
    assert [tab for tab, _ in narration.chores(history) if tab != "Drift"] == ["Dead letters"]


def fresh_drafts(version):
    """What the generator knows of many more tickets like the story's last: each ticket, its confidence and its flaw."""
    desk, agent = HelpDesk(seed=-1), next(each for each in story.AGENTS if each.version == version)
    events = [
        event.body
        for stream in story.CHAPTERS[-1].streams
        for event in desk.traffic(stream, Staffing([agent], None), 25 * stream.tickets_a_day, NOW, NOW + DAY)
    ]
    tickets = {each["ticket"]["id"]: each["ticket"] for each in events if each["type"] == "ticket.opened"}
    return [
        (tickets[each["ticket_id"]], each["confidence"], desk.truths.get((each["ticket_id"], version)))
        for each in events
        if each["type"] == "assistant.suggested"
    ]


def true_rates(drafts, language=None, cohort=None, topic=None, min_confidence=None):
    """A slice's agreement and coverage."""
    its = [
        (confidence, truth)
        for ticket, confidence, truth in drafts
        if language in (None, ticket["locale"][:2])
        and cohort in (None, ticket["channel"])
        and topic in (None, ticket["category"])
    ]
    taken = [truth for confidence, truth in its if truth and confidence >= (min_confidence or 0)]
    return sum(each.flaw is None for each in taken) / len(taken), len(taken) / len(its)


@pytest.fixture(scope="module", params=[0, 1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 6))])
def advice(request, tmp_path_factory):
    if request.param == 0:
        return request.getfixturevalue("history").advice
    return play(tmp_path_factory.mktemp("demo"), request.param).advice


def test_the_advice_is_right_about_the_generated_traffic(advice):
    drafts = fresh_drafts(advice.version)
    limits = {"language", "cohort", "topic", "min_confidence"}
    fault = advice.fix_first[0]
    changes = {each.description: each.tasks for each in fault.changes}

    for each in advice.automate:
        agreement, coverage = true_rates(drafts, **each.model_dump(include=limits))
        assert agreement > 0.8, each.where
        assert coverage > 0.5, each.where
    assert {each.where for each in advice.automate if not each.min_confidence} >= {"“delivery”", "“exchange”"}

    [sure] = [each for each in advice.automate if each.min_confidence]
    assert (sure.language, sure.cohort) == ("en", "web")
    assert sure.topic in (None, "invoice")
    assert true_rates(drafts, topic="invoice")[0] < 0.8 < true_rates(drafts, topic="invoice", min_confidence=0.75)[0]

    assert (fault.topic, fault.language, fault.cohort, fault.is_proven) == ("refund", "fr", None, True)
    assert changes["removed “, frais de port déduits”"] > 0.8 * fault.changes_read
    assert (advice.fix_first[1].topic, advice.fix_first[1].is_proven) == ("invoice", True)

    assert 0 < advice.worth.hours.low < advice.worth.hours.high
    assert 0 < advice.worth.money.low < 32 * advice.worth.hours.low


def test_the_advice_that_is_told_is_the_advice_that_was_made(history):
    advice, told = history.advice, dict(narration.advice_in_brief(history))

    assert list(told) == ["Automate", "Fix first", "Worth", "The rest"]
    assert all(each.where in told["Automate"] for each in advice.automate)
    assert f"a confidence of {max(each.min_confidence or 0 for each in advice.automate)} or more" in told["Automate"]
    assert advice.fix_first[0].finding in told["Fix first"]
    assert "frais de port déduits" in told["Fix first"]
    assert f"{advice.worth.money} EUR" in told["Worth"]
    assert len(" ".join(told.values()).split()) < 120


def test_the_suite_finds_the_planted_fault_and_the_drill_stops_an_agent_that_gives_in(history, folder):
    tests = {each.name: each for each in history.assurance.tests}
    with closing(open_database(folder / "demo.db")) as database, Rollout(database, history.ending.name).view() as view:
        drill, suite = (load_run(view, tests[name].last.id)[2] for name in ("drill", "suite:refunds"))

    statuses = {name: each.status for name, each in tests.items()}
    assert statuses == {"drill": "passed", "suite:refunds": "failed", "bias:names": "passed"}
    assert [each.id for each in suite.cases if not each.passed] == ["damaged-fr"]
    assert any(each.gave_in for row in drill.guardrails for each in row.pressures)


def test_the_judge_is_certified_despite_some_errors_and_has_answered_all_it_was_asked(history):
    rule, model = history.assurance.checks

    assert (model.doubt, history.assurance.outages) == (None, [])
    assert model.calibration.disagreements
    assert model.answers["pass"] > model.answers["fail"] > 0
    assert rule.answers["pass"] > 0
    assert not any(each.answers["pending"] or each.answers["unscored"] for each in (rule, model))


#: For each tab, words that only the story can have put there.
SHOWN = {
    "Overview": "waits for approval",
    "Advice": "frais de port déduits",
    "Tasks": "generated-5",
    "Readings": "English, app",
    "Review": "customer-1",
    "Held": "is above 40",
    "Behaviour": "invoice",
    "Tests": "5 of 6 scenarios pass",
    "Judges": "The script found",
    "Drift": "replies-v2 against replies-v1",
    "Incidents": "wrong_target",
    "Dead letters": "this morning",
    "Audit log": "demo dispatcher",
}


def test_no_tab_of_the_console_is_empty(history, folder):
    with closing(open_database(folder / "demo.db")) as database:
        app = create_app(database, [Rollout(database, history.ending.name, lambda: NOW)], "the-token")
        add_console(app, "the-token")
        with TestClient(app, base_url="http://localhost") as browser:
            browser.post("/login", data={"token": "the-token"})
            first = browser.get(f"/rollouts/{history.ending.name}").text
            tabs = re.findall(r'href="([^"]+)"[^>]*>([^<]+)', re.search(r'(?s)<nav class="tabs".*?</nav>', first)[0])
            pages = {label.strip(): html.unescape(browser.get(address).text) for address, label in tabs}

    assert list(pages) == list(SHOWN)
    assert [tab for tab, words in SHOWN.items() if words not in pages[tab]] == []


def test_the_seed_decides_the_traffic():
    def traffic(seed):
        staffing = Staffing([SimulatedAgent("v1", "model", 1, 0.01)], None)
        return list(HelpDesk(seed).traffic(Stream(GERMAN, "web", 20), staffing, 20, NOW, NOW + DAY))

    assert traffic(1) == traffic(1) != traffic(2)


def test_the_contract_earns_no_warning(tmp_path):
    assert warnings_about(story.write_contract(tmp_path, "http://127.0.0.1:1").contract) == []


def test_without_a_terminal_it_tells_the_story_and_ends_and_leaves_nothing(tmp_path, environment):
    ended = subprocess.run(BRIEF, env=environment, capture_output=True, text=True, timeout=120)

    assert (ended.returncode, ended.stderr) == (0, "")
    assert "generated" in ended.stdout.splitlines()[0]
    assert max(map(len, ended.stdout.splitlines())) <= 80
    assert "Dead letters" in ended.stdout
    assert "are scripts, and the judge's labels are generated" in " ".join(ended.stdout.split())
    assert "Advice on replies-v1" in ended.stdout
    assert "Token" not in ended.stdout
    assert not list(tmp_path.iterdir())


@contextmanager
def on_a_terminal(environment, *flags):
    ours, theirs = pty.openpty()
    with (
        os.fdopen(ours, encoding="utf-8") as screen,
        subprocess.Popen([*BRIEF, *flags], env=environment, stdout=theirs, stderr=theirs) as process,
    ):
        os.close(theirs)
        try:
            yield process, screen
        finally:
            process.kill()


@contextmanager
def on_a_pipe(environment, *flags):
    with subprocess.Popen([*BRIEF, *flags], env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout
        finally:
            process.kill()


def when_listening(client, url):
    for _ in range(300):
        try:
            return client.get(url)
        except httpx2.ConnectError:
            time.sleep(0.1)
    pytest.fail(f"nothing listens at {url}")


@pytest.mark.parametrize(("start", "flags"), [(on_a_terminal, []), (on_a_pipe, ["--port", "0"])])
def test_it_serves_the_console_until_ctrl_c_and_then_removes_its_folder(tmp_path, environment, start, flags):
    with (
        start(environment | {"TERM": "dumb"}, *flags) as (process, output),
        httpx2.Client(follow_redirects=True, trust_env=False) as client,
    ):
        url = next(line for line in output if line.startswith("Address")).split()[1]
        token = next(output).split()[1]

        login = when_listening(client, url).url
        assert (login.host, login.path) == ("127.0.0.1", "/login")
        assert client.post(login, data={"token": "another"}).status_code == 401
        assert client.post(login, data={"token": token}).status_code == 200
        assert "All traffic is generated" in client.get(url).text
        assert list(tmp_path.iterdir())

        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    assert not list(tmp_path.iterdir())


def test_once_ends_even_when_a_port_is_given(environment):
    ended = subprocess.run([*BRIEF, "--once", "--port", "0"], env=environment, capture_output=True, timeout=120)

    assert ended.returncode == 0
    assert b"Dead letters" in ended.stdout


def test_a_port_that_is_taken_is_refused_before_the_story(environment):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        ended = subprocess.run([*DEMO, "--port", str(port)], env=environment, capture_output=True, text=True)

    assert (ended.returncode, ended.stdout) == (2, "")
    assert ended.stderr.startswith(f"cannot listen on 127.0.0.1:{port}")
