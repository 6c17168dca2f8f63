"""Steering in real Chromium, with the slips that people make."""

import json
import time

from playwright.sync_api import expect

from tests.acceptance.test_console import chromium  # noqa: F401 (a fixture)
from tests.driver import LIVE, Driver, live_stages, refund
from tests.servers.greenroom import TOKEN
from tests.servers.server import HOST

AT = "/rollouts/refunds"


def test_an_operator_steers_with_double_clicks_back_and_stale_pages(serve, chromium, tmp_path):  # noqa: F811
    def click(role, name):
        page.get_by_role(role, name=name, exact=True).click()

    def confirm(button, reason="I looked"):
        page.get_by_label("Reason").fill(reason)
        click("button", button)

    def confirm_twice(button):
        """The first click has arrived, and the second goes out before its answer is back."""
        page.get_by_label("Reason").fill("I looked")
        fields = page.locator("main form").evaluate("form => new URLSearchParams(new FormData(form)).toString()")
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        assert page.request.post(page.url, data=fields, headers=headers, max_redirects=0).status == 303
        page.get_by_role("button", name=button, exact=True).dblclick()

    with Driver(tmp_path / "greenroom.db", time.time) as driver:
        driver.serve(LIVE, outputs={}, notify=[], stages=[{"name": "shadow", "mode": "shadow"}, *live_stages()])
        for language in ("de", "fr"):
            driver.admit({"id": language, "language": language}, actions=[refund(300)])
        (tmp_path / "refunds.yaml").write_text(json.dumps(driver.file.document))
        (service := serve("refunds.yaml", "--db=greenroom.db")).ready()
        page = chromium.new_page(base_url=f"http://{HOST}:{service.port}")
        page.goto("/")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Rollouts")).to_be_visible()
        changes, alert = page.get_by_role("list", name="What will change"), page.get_by_role("alert")

        page.goto(f"{AT}/commands/decline?task_id=de")
        confirm_twice("Decline")
        expect(page.get_by_role("status")).to_have_text("Your decline was sent twice, and carried out once.")

        page.goto(AT)
        click("link", "Roll back…")
        expect(changes).to_contain_text("French, default: v1 moves down from canary to drafts.")
        driver.admit({"language": "it"})
        confirm("Roll back")
        expect(alert).to_contain_text("has changed since the preview")
        expect(changes).to_contain_text("Italian, default: v1 moves down")
        assert set(driver.places().values()) == {"canary"}

        page.goto(AT)
        click("link", "Roll back…")
        confirm_twice("Roll back")
        expect(page.get_by_role("status")).to_contain_text("carried out once")
        page.go_back()
        expect(changes).to_contain_text("moves down from drafts to shadow")
        page.get_by_label("Reason").press("Enter")
        expect(page.get_by_label("Reason")).to_be_empty()
        assert (set(driver.places().values()), len(driver.events("rolled_back"))) == ({"drafts"}, 1)
        click("link", "drafts")
        expect(alert).to_contain_text("no such segment stands above drafts")

        page.goto(f"{AT}/commands/halt")
        driver.command("pause")
        confirm_twice("Halt")
        expect(page.get_by_role("status")).to_contain_text("refunds is halted")
        assert len(driver.events("halted")) == 1

        page.goto(f"{AT}/commands/resume")
        driver.command("halt", by="ada", reason="A second refund went wrong")
        confirm("Resume")
        expect(changes).to_contain_text("ada halted it, and said: A second refund went wrong")
        assert driver.report().halted
        click("button", "Resume")
        expect(page.get_by_role("status")).to_have_text("refunds is resumed.")

        driver.feed(reviews=[{"task_id": "de", "veto": "wrong_target"}])
        page.goto(f"{AT}/commands/clear")
        driver.feed(reviews=[{"task_id": "fr", "veto": "no_consent"}])
        confirm("Clear")
        expect(changes).to_contain_text("The veto no_consent on task fr")
        expect(page.get_by_label("Reason")).not_to_be_focused()
        assert driver.report().halted
