import ast
import re
from pathlib import Path
from string import Formatter

from comparators.metrics.catalogue import Share
from rollout.policy.grounds import GateCounts, Why
from rollout.policy.versus import Versus

ROOT = Path(__file__).parents[3]
COUNTS = GateCounts("agreed", 0.8, None, 1, 2, True, {"unread": 1})
VERSUS = Versus("signal:reopened", "reopened", Share(1, 0, 2), Share(1, 0, 2), 1, [], [], 2, None, None)


def figures_of(why):
    return {name.partition(".")[0] for _, name, _, _ in Formatter().parse(why.template) if name} - {"gate"}


def test_every_ground_is_worded_as_whole_sentences():
    for why in Why:
        gate = VERSUS if "gate.signal" in why.template or "gate.on_people" in why.template else COUNTS
        text = why(gate, **dict.fromkeys(figures_of(why), 1)).text
        assert text.endswith(".") and not text[0].islower(), why


def test_a_ground_is_given_the_figures_that_its_sentence_needs():
    """A missing one would otherwise show only when a segment holds for that rare cause."""
    files = [path for folder in ("policy", "ladder") for path in (ROOT / "rollout" / folder).rglob("*.py")]
    calls = [node for path in files for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)]
    made = [(Why[name[4:]], call) for call in calls if re.fullmatch(r"Why\.\w+", name := ast.unparse(call.func))]
    assert len(made) > 20
    for why, call in made:
        assert {each.arg for each in call.keywords} == figures_of(why), why


def test_the_manual_lists_every_finding_with_its_code():
    rows = (ROOT / "docs/reference/ladder.md").read_text().splitlines()
    for why in Why:
        if why.headline and why is not Why.PROVEN:
            assert any(row.startswith(f"| {why.headline} |") and f"`{why.name.lower()}`" in row for row in rows), why
