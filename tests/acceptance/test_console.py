"""The console in real Chromium, against a real `serve`."""

import json
import os
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from rollout.web.destinations import link
from tests.driver import SIMPLE, Driver, refund
from tests.rollout.web.crawling import crawl, path_and_parameters
from tests.rollout.web.scene import HOSTILE_ID, LONG_ID, set_scene
from tests.servers.greenroom import TOKEN
from tests.servers.server import HOST, INSTALLED, ROOT

expect.set_options(timeout=30_000)

#: A second press, sent from within the next page as it appears, since this machine may be slow to send one.
SECOND_PRESS = """addEventListener("DOMContentLoaded", () => {
    if (sessionStorage.slip) document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "y", bubbles: true}));
    sessionStorage.clear();
})"""

#: What sticks out or scrolls sideways, and what is too small for a finger. Everything that can be unfolded is.
PHONE_FAULTS = """() => {
    document.querySelectorAll("details").forEach((each) => (each.open = true));
    const shown = (query) => [...document.querySelectorAll(query)].filter((each) => each.checkVisibility());
    const named = (fault) => (each) => `${fault}: ${each.outerHTML.slice(0, 120)}`;
    const controls = ".tabs a, .button, button, select, summary, input:not([type=radio], [type=checkbox])";
    return [
        ...shown("html, .scroll, .grid").filter((each) => each.scrollWidth > each.clientWidth).map(named("too wide")),
        ...shown(controls).filter((each) => each.getBoundingClientRect().height < 39.5).map(named("too small")),
    ];
}"""


@pytest.fixture
def chromium():
    command = [sys.executable, ROOT / "scripts" / "install_servers.py", "chromium"]
    if (installing := subprocess.run(command, capture_output=True, text=True)).returncode:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(installing.stderr[-3000:])
    with sync_playwright() as playwright:
        loopback_only = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}"
        yield playwright.chromium.launch(executable_path=INSTALLED / "chromium", args=[loopback_only])


@pytest.fixture
def service(serve, clock, tmp_path):
    with Driver(tmp_path / "greenroom.db", clock) as driver:
        contracts = set_scene(driver, tmp_path)
        driver.admit({"id": f"{LONG_ID}-vetoed", "input": "Refund it all"}, actions=[refund(9000)])
    return serve(*contracts, "--db=greenroom.db")


@pytest.fixture
def unread(serve, clock, tmp_path):
    """A service whose one rollout waits for four readings."""
    clock.now = time.time() - 60
    with Driver(tmp_path / "greenroom.db", clock) as driver:
        driver.serve(SIMPLE, gates=[{"metric": "agreed", "at_least": 0.8}])
        for _ in range(4):
            driver.reworded(1, input="Where is my parcel?")
            clock.advance(1)
        (tmp_path / "replies.yaml").write_text(json.dumps(driver.file.document))
    return serve("replies.yaml", "--db=greenroom.db")


@pytest.fixture
def log_in(chromium):
    """Fails its test on a script's error, a breach of the content security policy, or a request to another origin."""
    faults = []

    def new_session(service, **options):
        origin = f"http://{HOST}:{service.port}"
        page = chromium.new_page(base_url=origin, **options)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(f"{origin}/") or faults.append(request.url))
        service.ready()
        page.goto("/")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Rollouts")).to_be_visible()
        return page

    yield new_session
    assert faults == []


@pytest.fixture
def page(service, log_in):
    return log_in(service)


def look_at(page, task):
    """As long as a quick reader does. The page's own pause is what is under test, so no clock can be moved."""
    expect(page.locator("#task")).to_have_text(task)
    page.wait_for_load_state()
    page.wait_for_timeout(700)


def same_and_unread(service):
    agreed = service.report("replies")["metrics"]["agreed"]
    return agreed["count"], agreed["unread"]


def test_a_reader_works_through_the_queue_by_key_and_no_slip_judges_a_task_unseen(unread, log_in):
    page = log_in(unread)
    page.get_by_role("link", name="Read", exact=True).click()
    look_at(page, "t1")
    expect(page.locator("#left")).to_have_text("About 4 left")
    expect(page.locator(".text del, .text ins")).to_have_text(["warehouse", "depot"])

    page.keyboard.type("yn")  # Both land on the first task, and the first stands.
    look_at(page, "t2")
    assert same_and_unread(unread) == (1, 3)

    page.add_init_script(SECOND_PRESS)
    page.evaluate("sessionStorage.slip = 'yes'")
    page.keyboard.down("y")
    look_at(page, "t3")
    for _ in range(5):
        page.keyboard.down("y")  # It is still held.
    page.keyboard.up("y")
    look_at(page, "t3")
    assert same_and_unread(unread) == (2, 2)

    for move, task in ((page.reload, "t3"), (page.go_back, "t2"), (page.go_forward, "t3")):
        move()
        look_at(page, task)
        expect(page.get_by_text("You have read this task as the same")).to_have_count(int(task == "t2"))
    assert same_and_unread(unread) == (2, 2)

    page.keyboard.press("s")
    look_at(page, "t4")
    page.keyboard.press("y")
    expect(page.get_by_role("heading", name="You skipped what is left")).to_be_visible()
    page.get_by_role("link", name="Look again").click()
    look_at(page, "t3")
    page.keyboard.press("y")
    expect(page.get_by_role("heading", name="Nothing waits for a reading")).to_be_visible()

    page.wait_for_timeout(1000)
    page.keyboard.press("u")
    look_at(page, "t3")
    assert same_and_unread(unread) == (3, 1)
    page.keyboard.press("n")
    expect(page.get_by_role("status")).to_have_text("You read task t3 as different.")
    assert same_and_unread(unread) == (3, 0)

    page.goto("/rollouts/replies/task?id=t3")
    page.get_by_role("button", name="Same").click()
    expect(page.get_by_role("status")).to_have_text("You read task t3 as the same.")
    assert same_and_unread(unread) == (4, 0)


def test_a_reviewer_slips_goes_back_and_corrects_and_each_verdict_is_on_the_task_that_was_shown(unread, log_in):
    def correct_and_reviewed():
        correct = unread.report("replies")["metrics"].get("correct")
        return correct and (correct["count"], correct["of"] - correct["unknown"])

    page = log_in(unread)
    page.goto("/rollouts/replies/review")
    look_at(page, "t4")
    page.keyboard.type("1tAbout the fourth")
    page.keyboard.press("Escape")
    page.add_init_script(SECOND_PRESS)
    page.evaluate("sessionStorage.slip = 'yes'")
    page.keyboard.type("yy")
    look_at(page, "t3")
    assert correct_and_reviewed() == (1, 1)

    page.go_back()
    look_at(page, "t4")
    expect(page.get_by_text("You have marked this task correct")).to_be_visible()
    expect(page.get_by_label("wrong information")).to_be_checked()
    page.get_by_role("button", name="Not correct").dblclick()
    look_at(page, "t3")
    expect(page.get_by_label("Note")).to_be_empty()
    assert correct_and_reviewed() == (0, 1)

    page.keyboard.press("u")
    look_at(page, "t4")
    assert correct_and_reviewed() in (None, (0, 0))

    page.context.clear_cookies()
    page.keyboard.press("y")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Nothing was done")
    expect(page.locator("#task")).to_have_text("t4")
    assert correct_and_reviewed() in (None, (0, 0))


def test_two_readers_share_a_token_and_one_has_a_phone_without_javascript(unread, log_in):
    desk, phone = log_in(unread), log_in(unread, java_script_enabled=False, viewport={"width": 375, "height": 800})
    for page, task in ((desk, "t1"), (phone, "t2")):
        page.goto("/rollouts/replies/readings")
        look_at(page, task)
    assert phone.evaluate("document.documentElement.scrollWidth") <= 375

    phone.get_by_role("button", name="Same").dblclick()
    look_at(phone, "t3")
    assert same_and_unread(unread) == (1, 3)

    # Its moment is held still, to see that a click on a task that has only just appeared goes nowhere.
    box = phone.get_by_role("button", name="Same").bounding_box()
    phone.evaluate("""for (const each of document.querySelectorAll(".answer")) {
        each.replaceWith(each.cloneNode(true));
    }
    document.getAnimations().forEach((each) => each.pause())""")
    phone.mouse.click(box["x"] + 10, box["y"] + 10)
    look_at(phone, "t3")
    assert same_and_unread(unread) == (1, 3)

    phone.reload()
    for task in ("t3", "t4"):
        look_at(phone, task)
        phone.get_by_role("button", name="Different").click()
    expect(phone.get_by_role("heading", name="What is left is with other readers")).to_be_visible()
    desk.keyboard.press("y")
    expect(desk.get_by_role("heading", name="Nothing waits for a reading")).to_be_visible()
    assert same_and_unread(unread) == (2, 0)


def test_an_operator_runs_a_rollout_from_a_desk(page, service):
    def click(role, name):
        page.get_by_role(role, name=name, exact=True).click()

    def give(reason):
        page.get_by_label("Reason").fill(reason)
        page.keyboard.press("Enter")

    expect(page.locator(".name")).to_have_text(["refunds", "replies", "empty"])
    click("link", "replies")
    click("link", "French, free")
    expect(page.locator(".note")).to_contain_text("People changed nothing in 6 of 9")
    expect(page.get_by_role("img", name="unchanged by day")).to_be_visible()

    click("link", "Review")
    look_at(page, "newest")
    expect(page.locator(".text del")).to_have_text("warehouse")
    expect(page.locator(".text ins")).to_have_text("depot")
    page.keyboard.type("1tany y or n here is only text")
    page.keyboard.press("Escape")
    page.keyboard.press("n")
    expect(page.get_by_role("status")).to_have_text("Task newest is marked not correct.")
    expect(page.locator(".text:dir(rtl)")).to_have_count(3)
    page.goto("/rollouts/replies/task?id=newest")
    expect(page.locator("main")).to_contain_text(
        "not correct, override:wrong_information. any y or n here is only text"
    )

    click("link", "Overview")
    click("link", "Approve…")
    give("German is proven")
    expect(page.get_by_role("status")).to_have_text("drafts is open for v1.")
    assert {each["language"]: each["stage"] for each in service.report("replies")["segments"]}["de"] == "drafts"

    click("link", "Halt…")
    give("A drill")
    expect(page.get_by_role("status")).to_contain_text("replies is halted")
    assert service.report("replies")["halted"]

    page.goto("/rollouts/refunds/held")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    give("Enter chooses neither")
    page.wait_for_timeout(700)
    page.get_by_role("button", name="Decline").dblclick()
    expect(page.locator(".held").last).to_contain_text("admin declined it: Enter chooses neither")

    page.goto("/rollouts/replies/dead-letters")
    page.get_by_role("checkbox").check()
    page.wait_for_timeout(700)
    give("A test record")
    expect(page.get_by_role("status")).to_have_text("Dismissed 1 record.")

    click("button", "Log out")
    expect(page.get_by_label("Token")).to_be_visible()


def test_every_page_fits_a_phone_and_a_stage_is_approved_on_one(service, log_in):
    service.ready()
    service.post("rollouts/replies/tasks", [{"id": LONG_ID * 9, "at": "never"}])
    phone, faults = log_in(service, viewport={"width": 360, "height": 740}, has_touch=True), {}

    def load(address):
        if ".csv" in address or "format=" in address:
            return ""
        assert phone.goto(address).ok, address
        if found := phone.evaluate(PHONE_FAULTS):
            faults[address] = found
        return phone.content()

    walked = [address for address, _ in crawl(load, 1, lambda address: path_and_parameters(address)[0])]
    for address in (
        *(link("/rollouts/replies/task", id=id) for id in (LONG_ID, HOSTILE_ID)),
        link("/rollouts/replies/segment", language="en", cohort=HOSTILE_ID),
        *("/rollouts/replies?verdict=hold", "/login"),
    ):
        load(address)
    assert faults == {} and {"/rollouts/refunds/incidents", "/rollouts/replies/drift/1"} <= {*walked}

    phone.goto("/")
    phone.get_by_role("link", name="Approve…").tap()
    phone.get_by_label("Reason").fill("German is proven")
    phone.get_by_role("button", name="Approve").tap()
    expect(phone.get_by_role("status")).to_have_text("drafts is open for v1.")
