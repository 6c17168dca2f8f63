"""Where each thing that the console names leads: what needs a person, a finding, an entry of the log, an error."""

from typing import NamedTuple
from urllib.parse import urlencode

from starlette.datastructures import URL

from rollout.policy.grounds import Why
from rollout.policy.ladder import Segment
from rollout.reports.attention import AttentionItem
from rollout.reports.timeline import MOVES, TimelineEntry
from shadow.wording import language_name


class PageLink(NamedTuple):
    label: str
    address: str


#: By a need's subject: its page, and its button for someone who may act there.
_OF_NEEDS = {
    "veto": ("/incidents", "See why"),
    "unknown": ("/held#no-receipt", "See which"),
    "handed_back": ("/held#handed-back", "See which"),
    "held": ("/held", "Decide"),
    "rejected": ("/dead-letters", "See why"),
    "silence": ("/tasks", "See the newest"),
    "outage": ("/tasks?kind=pending", "See which"),
    "judge_outage": ("/judges", "See which"),
}
_OF_FINDINGS = {
    code: PageLink(label, page)
    for label, page, codes in (
        ("See the tests", "/tests", [Why.REQUIREMENT]),
        ("See the judges", "/judges", [Why.UNCERTIFIED]),
        ("Review them", "/review", [Why.UNCHECKED, Why.NO_REVIEWS]),
        ("See the rejected records", "/dead-letters", [Why.REJECTED]),
        ("See the incident", "/incidents", [Why.EARLIER_VETO]),
        ("See the held decisions", "/held", [Why.HELD]),
        ("See what came back", "/held", [Why.NOT_REDEEMED, Why.NO_RECEIPTS, Why.NOT_DONE]),
    )
    for code in codes
}
#: The class of the tasks that a finding is about.
_CLASSES = {Why.AGENT_FAILS: "agent_errors", Why.HANDS_OFF: "handed_off", Why.PENDING: "pending"}
_OF_EVENTS = {
    event: page
    for page, events in {
        "/tests": ["tested"],
        "/judges": ["calibrated"],
        "/incidents": ["cleared"],
        "/readings": ["readings_wanted"],
        "/dead-letters": ["dead_letters_dismissed"],
        "#stages": ["opened", "closed", "widened", "approval_wanted", "approved", "revised", "applied"],
    }.items()
    for event in events
}
#: By a word of an address: the list that has what it names.
_LISTS = {
    "task": PageLink("All tasks", "/tasks"),
    "tasks": PageLink("All tasks", "/tasks"),
    "case": PageLink("All tasks", "/tasks"),
    "advice": PageLink("The advice", "/advice"),
    "readings": PageLink("The next reading", "/readings"),
    "review": PageLink("The next review", "/review"),
    "behaviour": PageLink("The behaviour on all tasks", "/behaviour"),
    "incidents": PageLink("All incidents", "/incidents"),
    "tests": PageLink("All tests", "/tests"),
    "drift": PageLink("All drift reports", "/drift"),
}


def link(path: str, **query: object) -> str:
    """Make an address, leaving out the parameters that are empty."""
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def segment_link(name: str, segment: Segment, version: str | None = None) -> str:
    return link(f"/rollouts/{name}/segment", **segment._asdict(), version=version)


def need_leads_to(name: str, need: AttentionItem, may: dict[str, bool], version: str | None) -> list[PageLink]:
    """Someone who may not act is led to where they can look."""
    home = f"/rollouts/{name}"
    if need.segments:
        named = [PageLink(str(each), segment_link(name, each, version)) for each in need.segments[:3]]
        rest = link(home, version=version, verdict="fail" if need.subject == "failing" else "hold")
        return [*named, PageLink("The others", f"{rest}#segments")] if need.segments[3:] else named
    match need.subject:
        case "approval" if may["steer"]:
            return [PageLink("Approve…", link(f"{home}/commands/approve", stage=need.about, version=version))]
        case "approval":
            return [PageLink("Look", f"{link(home, version=version)}#stages")]
        case "stop" if may["steer"]:
            return [PageLink("Resume…", f"{home}/commands/resume")]
        case "stop":
            return [PageLink("Look", f"{home}/audit?only=steps")]
        case "readings":
            return [PageLink("Read" if may["review"] else "Look", link(f"{home}/readings", version=need.about))]
        case "objection":
            return [PageLink("Answer" if may["review"] else "Look", link(f"{home}/review", version=need.about))]
        case "test":
            return [PageLink("See why", link(f"{home}/tests", version=need.about))]
        case "drift":
            return [PageLink("See what changed", f"{home}/drift/{need.about}")]
    page, label = _OF_NEEDS[need.subject]
    return [PageLink(label if may["steer"] else "Look", home + page)]


def finding_leads_to(name: str, code: Why, segment: Segment, version: str) -> PageLink | None:
    """Give the page on which a person can end a segment's finding, where its gates do not lead there."""
    if page := _OF_FINDINGS.get(code):
        return PageLink(page.label, link(f"/rollouts/{name}{page.address}", version=version))
    if kind := _CLASSES.get(code):
        tasks = link(f"/rollouts/{name}/tasks", kind=kind, **segment._asdict(), version=version)
        return PageLink("See those tasks", tasks)
    return None


def entry_leads_to(name: str, entry: TimelineEntry) -> str | None:
    """Give the page of what an entry of the audit log is about. A token, for one, has none."""
    home, details = f"/rollouts/{name}", entry.details
    version = details.get("version")
    if "task_id" in details:
        return link(f"{home}/task", id=details["task_id"], version=version)
    if entry.event in MOVES:
        return segment_link(name, Segment(details.get("language", ""), details.get("cohort", "")), version)
    if isinstance(report := details.get("report"), int):
        return f"{home}/drift/{report}"
    page, _, anchor = _OF_EVENTS.get(entry.event, "").partition("#")
    return link(home + page, version=version) + (anchor and f"#{anchor}") if page or anchor or version else None


def case_leads_to(name: str, id: str, language: str) -> PageLink:
    """A case that was made of a task or an incident has that in its id. Any other leads to the real traffic."""
    origin, _, task = id.partition("-")
    if origin == "task" and task:
        return PageLink("The task that it was made of", link(f"/rollouts/{name}/tasks", q=task))
    if origin == "incident" and task.isdecimal():
        return PageLink("The incident that it was made of", f"/rollouts/{name}/incidents")
    behaviour = link(f"/rollouts/{name}/behaviour", language=language)
    return PageLink(f"How the agent does on real tasks in {language_name(language)}", behaviour)


def error_leads_to(name: str | None, address: URL) -> list[PageLink]:
    """`name` is the rollout of the address, if the visitor may see it."""
    if name is None:
        return [PageLink("Back to the rollouts", "/")]
    home = f"/rollouts/{name}"
    word = address.path.removeprefix(f"{home}/").partition("/")[0]
    page = _LISTS.get("incidents" if word == "case" and "incident=" in address.query else word)
    return [*([PageLink(page.label, home + page.address)] if page else []), PageLink(f"Back to {name}", home)]


FOR_TEMPLATES = {
    each.__name__: each for each in (link, segment_link, need_leads_to, finding_leads_to, entry_leads_to, case_leads_to)
}
