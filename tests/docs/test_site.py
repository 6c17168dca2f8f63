"""The site's settings and hooks, tried on a manual of two pages. `make docs` builds the real one."""

import re
import shutil

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.exceptions import Abort

from tests.docs.pages import ROOT


@pytest.fixture
def site(tmp_path):
    def with_text(text, nav=("index.md", "guides/other.md")):
        files = {
            "docs/index.md": f"# Home\n\n{text}\n",
            "docs/guides/other.md": "# Other\n\n## A step\n",
            "examples/shop/README.md": "# Shop\n\n[back](../../docs/guides/other.md#a-step) [it](contract.yaml)\n",
            "examples/shop/contract.yaml": "name: shop\n",
        }
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)
        settings = shutil.copy(ROOT / "mkdocs.yml", tmp_path)
        build(load_config(settings, nav=list(nav), hooks=[str(ROOT / "scripts" / "docs_hooks.py")], watch=[]))
        return tmp_path / "site"

    return with_text


def test_files_outside_the_manual_become_pages_and_nothing_is_loaded_from_another_host(site):
    built = site("[example](../examples/shop)")

    assert 'href="examples/shop/"' in (built / "index.html").read_text()
    assert 'href="../../guides/other/#a-step"' in (built / "examples/shop/index.html").read_text()
    assert "shop" in (built / "examples/shop/contract.yaml/index.html").read_text()
    for page in built.rglob("*.html"):
        assert not re.findall(r"""<(?:script|link|img)\b[^>]*=["'](?:https?:)?//""", page.read_text()), page


@pytest.mark.parametrize(
    "target", ["guides/gone.md", "guides/other.md#gone", "#gone", "../examples/gone.yaml", "../examples/shop#gone"]
)
def test_a_broken_link_fails_the_build(site, target):
    with pytest.raises(Abort, match="1 warnings in strict mode"):
        site(f"[link]({target})")


def test_a_page_that_the_navigation_lacks_fails_the_build(site):
    with pytest.raises(Abort, match="1 warnings in strict mode"):
        site("", nav=["index.md"])
