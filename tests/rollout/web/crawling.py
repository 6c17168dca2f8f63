"""Following the console's links, a few of each kind."""

import re
from collections import Counter, deque
from html import unescape
from urllib.parse import parse_qsl, urljoin, urlsplit


def links_in(html):
    return [unescape(each) for each in re.findall(r'<a [^>]*?href="([^"]*)"', html)]


def main_of(html):
    return html.partition("<main>")[2]


def crawl(load, of_each_kind, kind_of):
    """Yield each address that was reached from the first page, with its HTML. `load` gives the HTML of an address."""
    waiting, seen, kinds = deque(["/"]), {"/"}, Counter()
    while waiting:
        yield (here := waiting.popleft()), (html := load(here))
        for address in (urljoin(here, each).partition("#")[0] for each in links_in(html)):
            if address.startswith("/") and address not in seen and kinds[kind := kind_of(address)] < of_each_kind:
                seen.add(address)
                kinds[kind] += 1
                waiting.append(address)


def path_and_parameters(address):
    parts = urlsplit(address)
    return parts.path, frozenset(name for name, _ in parse_qsl(parts.query))
