"""The pages of commands, routes and metrics follow the code."""

import pytest

from scripts.generate_docs import PAGES, NeedsWriting, regenerate
from tests.docs.pages import REFERENCE, name_of


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_generated_parts_are_current(page):
    text = page.read_text()

    assert text == regenerate(text), "run `python -m scripts.generate_docs`, and commit the page"


@pytest.mark.parametrize(
    ("name", "written", "miswritten", "complaint"),
    [
        ("commands.md", "generated: command halt", "generated: command stop", r"Add: \['halt'\]. Remove: \['stop'\]"),
        ("api.md", "| `GET /healthz`", "| `GET /health`", r"Add: \['GET /healthz'\]. Remove: \['GET /health'\]"),
    ],
)
def test_a_command_or_route_that_the_page_lacks_or_invents_is_named(name, written, miswritten, complaint):
    with pytest.raises(NeedsWriting, match=complaint):
        regenerate((REFERENCE / name).read_text().replace(written, miswritten))
