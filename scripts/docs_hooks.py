"""MkDocs hooks for links that leave docs/.

The pages link to examples, the chart and the changelog by relative paths, which work in a checkout. For the site,
each such file becomes a page, and the link is pointed at that. A link to a file that does not exist is left as it is,
so that MkDocs reports it.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

#: A block of code, in which nothing is a link, or a link's path.
_CODE_OR_LINK = re.compile(r"^```.*?^```$|(?<=\]\()(?P<path>[^)#:\s]+)(?=[)#])", re.MULTILINE | re.DOTALL)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    docs = Path(config.docs_dir).resolve()
    root = docs.parent
    waiting = [(file, docs / file.src_uri) for file in files.documentation_pages()]

    def place_on_site(target: Path) -> str:
        if target.is_relative_to(docs):
            return target.relative_to(docs).as_posix()
        name = target.relative_to(root).as_posix()
        place, text = (name, target.read_text()) if target.suffix == ".md" else (f"{name}.md", _listing(name, target))
        if not files.get_file_from_path(place):
            page = File.generated(config, place, content=text, inclusion=InclusionLevel.NOT_IN_NAV)
            files.append(page)
            if target.suffix == ".md":
                waiting.append((page, target))
        return place

    def relink(page: File, source: Path) -> str:
        def replace(found: re.Match[str]) -> str:
            if not found["path"]:
                return found[0]
            target = (source.parent / found["path"]).resolve()
            target = target / "README.md" if target.is_dir() else target
            if not (target.is_file() and target.is_relative_to(root)):
                return found[0]
            return posixpath.relpath(place_on_site(target), posixpath.dirname(page.src_uri) or ".")

        return _CODE_OR_LINK.sub(replace, page.content_string)

    while waiting:
        page, source = waiting.pop()
        page.content_string = relink(page, source)
    return files


def _listing(name: str, file: Path) -> str:
    """A page that shows the file."""
    return f"# {name}\n\n````{file.suffix[1:]}\n{file.read_text().rstrip()}\n````\n"
