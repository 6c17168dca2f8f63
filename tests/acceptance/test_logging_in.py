"""Single sign-on in real Chromium, against a real OpenID provider and a real `serve`."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import running
from tests.samples.traffic import write_contract
from tests.servers.greenroom import TOKEN, Greenroom
from tests.servers.nginx import SITE, Nginx
from tests.servers.openid_provider import CLIENT_SECRET, OpenIdProvider
from tests.servers.server import HOST, INSTALLED, ROOT, free_port

expect.set_options(timeout=30_000)

ROLES = "--oidc-roles=leads=operator@replies,billing=operator@billing"
SIGN_ON = "Log in with single sign-on"


@pytest.fixture(scope="module")
def chromium():
    command = [sys.executable, ROOT / "scripts" / "install_servers.py", "chromium"]
    if (installing := subprocess.run(command, capture_output=True, text=True)).returncode:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(installing.stderr[-3000:])
    with sync_playwright() as playwright:
        only_loopback = f"MAP {SITE} {HOST}, MAP localhost {HOST}, MAP * ~NOTFOUND, EXCLUDE {HOST}"
        arguments = [f"--host-resolver-rules={only_loopback}", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=INSTALLED / "chromium", args=arguments)


@pytest.fixture
def browser(chromium):
    """Fails its test on a breach of the content security policy."""
    said = []
    with chromium.new_context(ignore_https_errors=True) as context:
        context.on("console", lambda message: said.append(message.text))
        yield context
    assert [each for each in said if "Content Security Policy" in each] == []


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def replica(folder, port, provider, *words, **env):
    """On a port that the provider or the proxy has been told of already."""
    trust = f"--oidc-issuer={provider.url}", f"--oidc-ca={provider.ca}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tests.servers.greenroom.free_port", lambda: port)
        return Greenroom(folder, folder / "replies.yaml", *trust, ROLES, *words, **env)


def sign_in(page, name):
    page.get_by_label("Name").fill(name)
    page.get_by_role("button", name="Sign in").click()


def give(page, command):
    page.get_by_label("Reason").fill("A test")
    page.locator(f"form[action*='/commands/{command}'] button").last.click()
    page.wait_for_url(lambda url: "/commands/" not in url)


def test_on_localhost_a_person_logs_in_with_no_proxy_and_stays_out_after_logging_out(browser, stack, tmp_path):
    port = free_port()
    write_contract(tmp_path).rename(tmp_path / "replies.yaml")
    provider = stack.enter_context(running(OpenIdProvider(f"http://localhost:{port}/login/callback")))
    provider.knows(maria=["leads"], guest=[])
    stack.enter_context(replica(tmp_path, port, provider, "--oidc-client-id=public")).start().ready()
    page = browser.new_page()

    page.goto(f"http://{HOST}:{port}/rollouts/replies/audit")  # As the log prints it, and not as it is registered.
    page.get_by_role("link", name=SIGN_ON).click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("alert")).to_contain_text("did not log you in (access_denied: cancelled)")

    page.get_by_role("link", name=SIGN_ON).click()
    sign_in(page, "guest")
    expect(page.get_by_role("alert")).to_contain_text("sso:guest@example.com is in no group")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("used already")
    page.goto(f"http://localhost:{port}/rollouts/replies/audit")
    page.get_by_role("link", name=SIGN_ON).click()
    expect(page.get_by_role("alert")).to_contain_text("sso:guest@example.com is in no group")

    page.get_by_role("link", name=SIGN_ON).click()
    sign_in(page, "maria")
    expect(page).to_have_url(f"http://localhost:{port}/rollouts/replies/audit")
    expect(page.get_by_role("banner")).to_contain_text("sso:maria@example.com (operator)")

    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_role("status")).to_contain_text("You are logged out")
    page.get_by_role("link", name=SIGN_ON).click()
    expect(page.get_by_label("Name")).to_be_visible()
    page.goto(f"http://localhost:{port}/")
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()


def test_behind_tls_two_tabs_log_in_across_two_replicas_and_a_token_halts_while_the_provider_is_away(
    browser, postgres_url, stack, tmp_path
):
    ports = free_port(), free_port()
    write_contract(tmp_path).rename(tmp_path / "replies.yaml")
    (tmp_path / "secret").write_text(f"{CLIENT_SECRET}\n")
    proxy = stack.enter_context(running(Nginx(*ports)))
    callback = f"{proxy.url}/login/callback"
    provider = stack.enter_context(running(OpenIdProvider(callback, "client_secret_post", conformIdTokenClaims=False)))
    provider.knows(maria=["leads"])
    settings = {
        "GREENROOM_DB": postgres_url,
        "GREENROOM_OIDC_CLIENT_ID": "greenroom",
        "GREENROOM_OIDC_CLIENT_SECRET_FILE": str(tmp_path / "secret"),
        "GREENROOM_OIDC_SCOPES": "email groups",
        "GREENROOM_PUBLIC_URL": f"{proxy.url}/",
    }
    replicas = [stack.enter_context(replica(tmp_path, port, provider, **settings)).start() for port in ports]
    first, second = (each.ready() for each in replicas)

    tabs = {f"{proxy.url}/rollouts/replies/{path}": browser.new_page() for path in ("tasks", "commands/pause")}
    for address, page in tabs.items():
        page.goto(address)
        page.get_by_role("link", name=SIGN_ON).click()
        expect(page.get_by_label("Name")).to_be_visible()
    for address, page in tabs.items():
        sign_in(page, "maria")
        expect(page).to_have_url(address)
    [cookie] = [each for each in browser.cookies() if each["domain"] == SITE]
    assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Lax")

    first.kill()
    give(page, "pause")
    assert second.get("rollouts/replies/audit")[0]["actor"] == "sso:maria@example.com"
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_role("status")).to_contain_text("You are logged out")

    provider.stop()
    first.start().ready()
    page.goto(f"{proxy.url}/rollouts/replies/commands/halt")
    page.get_by_role("link", name=SIGN_ON).click()
    expect(page.get_by_role("alert")).to_contain_text("The identity provider does not answer")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    give(page, "halt")
    assert second.get("rollouts/replies/audit")[0]["event"] == "halted"
    assert not any(CLIENT_SECRET in each.log or cookie["value"] in each.log for each in replicas)
