"""Takes out each safety rule in turn, in a copy of the checkout, and fails unless a test goes red.

python -m scripts.mutate [WORD]    # only the rules whose name holds the word
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
_TESTS_FAILED = 1


class Rule(NamedTuple):
    name: str
    file: str
    code: str
    #: What stands in the code's place once the rule is out.
    without: str
    tests: str


def _rule(name: str, module: str, code: str, without: str, tests: str) -> Rule:
    is_elsewhere = module.startswith(("shadow/", "comparators/", "consumers/"))
    return Rule(name, f"{module}.py" if is_elsewhere else f"rollout/{module}.py", code, without, tests)


def _tests(*names: str) -> str:
    return " ".join(f"tests/rollout/{name.replace('/', '/test_')}.py" for name in names)


_GATES, _VETOES = _tests("policy/gates"), _tests("policy/vetoes", "grants/incidents", "grants/admission_rules")
_LADDER, _GRANTS = _tests("ladder/ladder", "grants/receipts"), _tests("grants/grants")
_ADMISSION, _READINGS = _tests("grants/admission", "grants/admission_rules"), _tests("readings/readings")
_CONVERSATIONS, _READER = _tests("pipeline/conversations"), _tests("assurance/model_reader")
_PEOPLE, _SELECTION, _ADVICE = _tests("ladder/people"), _tests("ladder/selection"), _tests("advice/automation")
_REACH, _TEAMS, _LOGIN = _tests("web/reach"), _tests("api/teams"), _tests("web/code_flow")
_ONE_WAY, _SEQUENCES = _tests("grants/one_way"), _tests("grants/any_grant_sequence")
_REFERENCES, _LINKS = _tests("grants/references"), "tests/comparators/test_references.py"
_RUNS, _SPOOL = "tests/consumers/traces/test_runs.py", _tests("pipeline/traces")
_FILTER = "tests/shadow/gateway/test_request_filter.py"
_FINDERS = ("wrong_target", "critical_limit", "no_consent", "fabricated_evidence", "contract_rules")
_GUARDRAILS = ("currency", "max_amount", "once_per", "recipients", "hours", "approval")

RULES = [
    _rule("a gate needs proof", "policy/gates", "evidence >= -math.log(self._alpha)", "Grade.GOOD in grades", _GATES),
    _rule("a gate has an alarm", "policy/gates", ">= alarm_threshold(self.false_alarm_every)", "< -1e9", _GATES),
    _rule("an unread task is no success", "comparators/metrics/catalogue", 'None: "unread"', 'None: "yes"', _READINGS),
    _rule(
        "a thread is one observation",
        "comparators/evidence/tapes",
        "if each[1] != each[2]",
        "if False",
        _CONVERSATIONS,
    ),
    _rule("writes have a gate", "contract/model", "with_writes_gated(stated)", "stated", _CONVERSATIONS),
    _rule(
        "an unseen draft is no proof",
        "comparators/evidence/evidence",
        "self.only_seen and facts.unseen",
        "False",
        _CONVERSATIONS,
    ),
    _rule(
        "the sample has an alarm",
        "policy/gates",
        "standard.is_alarmed(evidence, standard.sample(gate))",
        "False",
        _READINGS,
    ),
    _rule("the sample must be read", "policy/verdicts", "_unwatched(attempt, sample_since, now)", "None", _READINGS),
    _rule("a reader needs a certificate", "assurance/certificates", "min(bounds) >= certify_at", "True", _READER),
    _rule("a reader that slips loses it", "assurance/certificates", "each.at > slipped_at", "True", _READER),
    _rule(
        "an uncertified judge's gate holds",
        "policy/gates",
        "if certificate is None:",
        "if not isinstance(certificate, Certificate):",
        _tests("assurance/judged_gates"),
    ),
    _rule("a veto fails a segment", "policy/verdicts", "if veto:", "if False:", _VETOES),
    _rule("evidence goes stale", "policy/verdicts", "now - evidence.heard_at > limit", "False", _LADDER),
    _rule("a stage lasts", "policy/verdicts", "*_too_soon(attempt, now),", "", _LADDER),
    _rule("a live stage needs receipts", "policy/verdicts", "*_too_few_live(attempt.stage, evidence),", "", _LADDER),
    _rule("one subject proves nothing", "policy/verdicts", "or _one_subject(attempt.stage, evidence)", "", _LADDER),
    _rule("an unchecked veto rule holds", "policy/verdicts", "in sorted(rules.items())", "in []", _LADDER),
    _rule(
        "a stage needs its approval", "policy/ladder", "stage.approval and stage.name not in approved", "False", _LADDER
    ),
    *(_rule(f"the veto {name}", "policy/vetoes", f"    _{name},\n", "", _VETOES) for name in _FINDERS),
    *(
        _rule(
            f"the guardrail {name}",
            "policy/guardrails",
            f"def _{name}(calls: _Calls) -> RefusalCause | None:",
            f"def _{name}(calls):\n    return None",
            _ADMISSION,
        )
        for name in _GUARDRAILS
    ),
    _rule("a budget is a ceiling", "policy/budgets", "spent > limit", "False", _ADMISSION),
    _rule("budgets nest", "policy/budgets", "rungs[rung:]", "rungs[rung : rung + 1]", _ADMISSION),
    _rule("a backlog is not live", "policy/admission", "> longest:", "> 1e18:", _ADMISSION),
    _rule(
        "a stale requirement stops live work",
        "grants/admission",
        "self._unmet(attempt) if state.contract.required else None",
        "None",
        _tests("assurance/requirements"),
    ),
    _rule("a grant is redeemed only if open", "grants/grants", 'if grant.state != "open":', "if False:", _GRANTS),
    _rule("a grant expires", "grants/grants", "if tx.now >= grant.expires_at:", "if False:", _GRANTS),
    _rule("a sign of a person binds", "grants/obstacles", "yield _WRITTEN_ON_THREAD", "pass", _ONE_WAY),
    _rule("a doubt binds", "grants/obstacles", "if self._doubts:", "if False:", _ONE_WAY),
    _rule("unproven writes are held", "grants/admission", "if unproven else ()", "if False else ()", _ONE_WAY),
    _rule(
        "an amount has one reading",
        "policy/admission",
        "if is_ambiguous(action, tool.amount):",
        "if False:",
        _ADMISSION,
    ),
    # The state machine alone has to notice each of these.
    _rule(
        "in any order: a veto binds", "grants/obstacles", "return self._veto_on(decision)", "return None", _SEQUENCES
    ),
    _rule("in any order: a budget binds", "policy/budgets", "spent > limit", "False", _SEQUENCES),
    _rule(
        "in any order: a restore spends the budget",
        "policy/admission",
        "situation.forgotten.spending",
        "None",
        _SEQUENCES,
    ),
    _rule(
        "in any order: a halt revokes",
        "ladder/commands/__init__",
        'revoke(tx, "halted", "the rollout was halted", actor)',
        "0",
        _SEQUENCES,
    ),
    _rule(
        "in any order: a halt stops grants",
        "grants/admission",
        "state.why_stopped(state.versions[comparison.version])",
        "None",
        _SEQUENCES,
    ),
    _rule("in any order: a grant is used once", "grants/grants", 'if grant.state != "open":', "if False:", _SEQUENCES),
    _rule(
        "in any order: a gap is not granted again",
        "grants/admission",
        "why_not_after_gap(self._view, pick.proposal.task)",
        "None",
        _SEQUENCES,
    ),
    _rule("in any order: a decline is final", "grants/held", "if held.by:", "if False:", _SEQUENCES),
    _rule(
        "a route needs a role",
        "api/access",
        "any(permission in _PERMISSIONS[each.role] for each in self.remits)",
        "True",
        "tests/rollout/api/test_access.py",
    ),
    _rule(
        "teams: a token reaches only its rollouts", "access/remits", "or rollout in self.rollouts", "or True", _REACH
    ),
    _rule(
        "teams: a role holds only where it reaches",
        "api/roster",
        "principal.on(name).require",
        "principal.require",
        _REACH,
    ),
    _rule("teams: a list has only what is in reach", "api/roster", "principal.on(name).may", "principal.may", _REACH),
    _rule("teams: a page has the roles on its rollout", "web/pages", "principal.on(name)", "principal", _REACH),
    _rule("teams: a token expires", "access/tokens", "self.expires_at <= now", "False", _TEAMS),
    _rule(
        "teams: an operator is held to the allowance", "api/contracts", "caller.may(Permission.ALLOW)", "True", _TEAMS
    ),
    _rule(
        "teams: a contract is for the path's rollout",
        "operations/contracts",
        "name != on.rollout.name",
        "False",
        _TEAMS,
    ),
    _rule(
        "teams: a secret goes only where it may",
        "contract/allowance",
        "_besides(use, each) - set(names)",
        "set()",
        _tests("contract/allowance"),
    ),
    _rule(
        "teams: the allowance is checked under the lock",
        "applying/contracts",
        "require_allowed(tx.db, contract, applicant, is_new=is_new)",
        "pass",
        _tests("applying/proposals"),
    ),
    _rule(
        "teams: an ID token is this login's", "web/code_flow", 'claims.get("nonce") != attempt.nonce', "False", _LOGIN
    ),
    _rule("teams: a login lapses unless vouched for", "access/sessions", "None if has_lapsed", "None if False", _LOGIN),
    _rule(
        "teams: a tentative grant is not published",
        "grants/admission",
        "if not grant.is_tentative:",
        "if True:",
        _tests("api/grants"),
    ),
    _rule("a shared commit redeems once", "grants/grants", 'grant.state = "redeemed"', "pass", _GRANTS),
    _rule(
        "a trace that is cut short is unknown",
        "consumers/traces/omissions",
        "return Omission(_CUT_SHORT + cause, may_pass=True) if cause else None",
        "return None",
        _RUNS,
    ),
    _rule(
        "a trace without text is unknown",
        "consumers/traces/omissions",
        'steps.reply is None and top.ending != "calls"',
        "False",
        "tests/consumers/traces/test_libraries.py",
    ),
    _rule(
        "a trace with a failed write is unknown",
        "consumers/traces/omissions",
        "if write.has_failed:",
        "if False:",
        _RUNS,
    ),
    _rule(
        "a late span withdraws a decision", "pipeline/traces", "content_of(copy) == content_of(first)", "True", _SPOOL
    ),
    _rule(
        "a write that did not run is unknown",
        "consumers/traces/omissions",
        "    _write_that_did_not_run,\n",
        "",
        "tests/consumers/traces/test_libraries.py",
    ),
    _rule(
        "a sent placeholder is no agreement", "comparators/references", "*_left_unfilled(outcome, names)", "*()", _LINKS
    ),
    _rule(
        "a guessed path is no agreement",
        "comparators/references",
        "if had_stand_ins and (is_confirmed or theirs):",
        "if False:",
        _LINKS,
    ),
    _rule(
        "an incomplete decision is unknown",
        "comparators/metrics/catalogue",
        "if facts.did == INCOMPLETE:",
        "if False:",
        "tests/comparators/metrics/test_metrics.py",
    ),
    _rule(
        "a guarded argument is no reference",
        "policy/admission",
        "next(chain.from_iterable(guarded), None)",
        "None",
        _REFERENCES,
    ),
    _rule(
        "a broken reference is refused",
        "policy/admission",
        "if fault := next(",
        "if fault := False and next(",
        _REFERENCES,
    ),
    _rule(
        "a rule on a reference is unchecked",
        "policy/vetoes",
        "yield Unchecked(rule.kind + ON_A_REFERENCE)\n            elif",
        "pass\n            elif",
        _REFERENCES,
    ),
    _rule(
        "a receipt is held to its references",
        "policy/receipts",
        "all(map(agrees_with, [[], *fitting]))",
        "True",
        _REFERENCES,
    ),
    _rule(
        "only a caller that fills in references redeems",
        "api/grants",
        "if has_references and not references:",
        "if False:",
        _tests("api/grants"),
    ),
    _rule(
        "an unchecked reference is no success",
        "comparators/comparison",
        "_in_doubt(parts) if doubt else parts",
        "parts",
        _LINKS,
    ),
    _rule(
        "a reference is to no old ticket", "comparators/references", "not is_mentioned(value, known)", "True", _LINKS
    ),
    _rule(
        "no step without its reference",
        "consumers/dispatcher/dispatcher",
        "if value is None:",
        "if False:",
        "tests/consumers/dispatcher/test_references.py",
    ),
    _rule(
        "a provider runs only hosted reads",
        "shadow/gateway/request_filter",
        "listed is None or not listed.may_be_hosted",
        "listed is None",
        _FILTER,
    ),
    _rule("a provider's state is the task's own", "shadow/gateway/request_filter", "and id in own_ids", "", _FILTER),
    _rule(
        "an unpriced part is unknown",
        "shadow/gateway/tariff",
        "raise _Unpriced\n    return rates[name]",
        "return Decimal(1)\n    return rates[name]",
        "tests/shadow/gateway/test_tariff.py",
    ),
    _rule(
        "a cut-off answer is no reply",
        "shadow/agents/answers",
        "session.meter.why_unfinished(decision)",
        "None",
        "tests/shadow/gateway/test_proxy.py",
    ),
    _rule(
        "only a finished answer is read",
        "shadow/model_apis/api",
        "fault := self.shortfall(request, answer)",
        "fault := None",
        "tests/comparators/judges/test_model.py",
    ),
    _rule(
        "a ceiling sees unknown costs",
        "shadow/gateway/meter",
        "float(self.charge) if decision.cost is None",
        "0 if decision.cost is None",
        _tests("calls/ceilings"),
    ),
    _rule(
        "a signal has an alarm against people", "policy/people", "if has_fallen or any(", "if False and any(", _PEOPLE
    ),
    _rule(
        "people's work proves nothing of the agent",
        "policy/people",
        "min(stated, diluted(stated, live_share))",
        "stated",
        _PEOPLE,
    ),
    _rule(
        "missing records hold a segment",
        "policy/people",
        "mismatch = _mismatch(versus, sides)",
        "mismatch = None",
        _PEOPLE,
    ),
    _rule("a returning subject is no new draw", "pipeline/assignment", 'if visit != "first":', "if False:", _PEOPLE),
    _rule("a signal without its value is not good", "comparators/signals", "if None in counts:", "if False:", _PEOPLE),
    _rule(
        "only a heard window proves a multiple",
        "comparators/evidence/sides",
        'window.state == "heard"',
        "True",
        _PEOPLE,
    ),
    _rule(
        "a higher multiple waits for approval", "policy/revisions", "or gate.alarm_times > was.alarm_times", "", _PEOPLE
    ),
    _rule(
        "an unsure decision is not granted",
        "policy/admission",
        "if contract.selects and (",
        "if False and (",
        _SELECTION,
    ),
    _rule(
        "a live stage keeps to the selection below",
        "policy/selection",
        "[stage, contract.last_before_live]",
        "[stage]",
        _SELECTION,
    ),
    _rule(
        "a wider selection waits",
        "policy/revisions",
        "wider_selection(selection_of(old, was), selection_of(new, now))",
        "()",
        _SELECTION,
    ),
    _rule(
        "advice splits alpha", "advice/candidates", "alpha * weight / total / len(kind)", "alpha", _tests("advice/luck")
    ),
    _rule("advice hides no bad part", "advice/automation", "return bool(is_below) and", "return False and", _ADVICE),
    _rule("advice counts threads", "advice/proofs", "if bar.columns.has_threads and", "if False and", _ADVICE),
    _rule(
        "a topic's name holds no one customer's words",
        "comparators/topics/names",
        "len(users[term]) >= FEWEST_PEOPLE and ",
        "",
        "tests/comparators/topics",
    ),
    _rule(
        "an erased task loses its topic",
        "upkeep/erasure",
        "    erase_task_topics(tx, ids)\n",
        "",
        "tests/rollout/topics",
    ),
    _rule("a veto stops advice", "advice/report", "[] if blockers else", "[] if False else", _ADVICE),
    _rule(
        "a search finds no redacted word",
        "reports/search_words",
        "return likely - lacking(list(likely), shown)",
        "return likely",
        _tests("web/privacy"),
    ),
    _rule(
        "a hosted tool needs approval",
        "policy/terms",
        '"hosted": _hosted',
        '"hosted": _new',
        _tests("ladder/looser_terms"),
    ),
]


def run_tests(copy: Path, tests: list[str]) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "pytest", "-qx", "--tb=no", "-k", "not postgres", *tests]
    # Compiled files are checked by time and size, which two changes within a second can share.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True, check=False)


def red_test(copy: Path, rule: Rule) -> str | None:
    """The first test that fails without the rule."""
    file = copy / rule.file
    source = file.read_text()
    if source.count(rule.code) != 1:
        sys.exit(f"{rule.file} does not hold {rule.code!r} exactly once")
    file.write_text(source.replace(rule.code, rule.without))
    done = run_tests(copy, rule.tests.split())
    file.write_text(source)
    failed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAILED")]
    return failed[0] if failed and done.returncode == _TESTS_FAILED else None


def main(word: str = "") -> None:
    rules = [rule for rule in RULES if word in rule.name] or sys.exit(f"no rule's name holds {word!r}")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copytree(ROOT, Path(folder, "copy"), ignore=shutil.ignore_patterns(".*", "__pycache__")))
        if (whole := run_tests(copy, sorted({each for rule in rules for each in rule.tests.split()}))).returncode:
            sys.exit(f"{whole.stdout}\nThe tests fail with every rule in place.")
        unnoticed = 0
        for rule in rules:
            test = red_test(copy, rule)
            unnoticed += test is None
            print(f"{rule.name}: {test or 'NO TEST WENT RED'}", flush=True)
    print(f"{len(rules) - unnoticed} of {len(rules)} were noticed.")
    sys.exit(bool(unnoticed))


if __name__ == "__main__":
    main(*sys.argv[1:2])
