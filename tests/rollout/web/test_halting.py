import pytest

from tests.driver import LIVE
from tests.servers.greenroom import TOKEN


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_an_operator_logs_in_and_halts_while_a_long_write_holds_the_database(bare):
    driver, browser = bare(LIVE)
    browser.cookies.clear()

    with driver.database.write():
        browser.log_in(TOKEN)
        session = dict(browser.cookies)
        browser.submit("/rollouts/refunds/commands/halt", reason="refunds look wrong")
        assert "refunds look wrong" in browser.get("/rollouts/refunds").text

    assert driver.admit().reason == "admin has halted the rollout"
    browser.submit("/logout")
    browser.cookies.update(session)
    assert browser.get("/").headers["location"] == "/login"
