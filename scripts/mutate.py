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
_POLICY, _CONTROL = "tests/rollout/policy/test_", "tests/rollout/control/test_"
_TESTS_FAILED = 1


class Rule(NamedTuple):
    name: str
    file: str
    code: str
    #: What stands in the code's place once the rule is out.
    without: str
    tests: str


def _policy(name: str, module: str, code: str, without: str, tests: str) -> Rule:
    return Rule(name, f"rollout/policy/{module}.py", code, without, tests)


def _control(name: str, module: str, code: str, without: str, tests: str) -> Rule:
    return Rule(name, f"rollout/control/{module}.py", code, without, tests)


_GATES, _VETOES = f"{_POLICY}gates.py", f"{_POLICY}vetoes.py {_CONTROL}incidents.py {_CONTROL}admission_rules.py"
_LADDER, _GRANTS = f"{_CONTROL}ladder.py {_CONTROL}receipts.py", f"{_CONTROL}grants.py"
_ADMISSION = f"{_CONTROL}admission.py {_CONTROL}admission_rules.py"
_READINGS, _CONVERSATIONS, _READER = (f"{_CONTROL}{each}.py" for each in ("readings", "conversations", "model_reader"))
_ONE_WAY, _SEQUENCES = f"{_CONTROL}one_way.py", f"{_CONTROL}any_grant_sequence.py"
_FINDERS = ("wrong_target", "critical_limit", "no_consent", "fabricated_evidence", "contract_rules")
_GUARDRAILS = ("currency", "max_amount", "once_per", "recipients", "hours", "approval")

RULES = [
    _policy("a gate needs proof", "gates", "evidence >= -math.log(self._alpha)", "Grade.GOOD in grades", _GATES),
    _policy("a gate has an alarm", "gates", ">= alarm_threshold(self.false_alarm_every)", "< -1e9", _GATES),
    Rule(
        "an unread task is no success", "comparators/metrics/catalogue.py", 'None: "unread"', 'None: "yes"', _READINGS
    ),
    Rule(
        "a thread is one observation",
        "comparators/evidence/tapes.py",
        "if each[1] != each[2]",
        "if False",
        _CONVERSATIONS,
    ),
    Rule("writes have a gate", "rollout/contract/model.py", "with_writes_gated(stated)", "stated", _CONVERSATIONS),
    Rule(
        "an unseen draft is no proof",
        "comparators/evidence/evidence.py",
        "self.only_seen and facts.unseen",
        "False",
        _CONVERSATIONS,
    ),
    _policy(
        "the sample has an alarm", "gates", "standard.is_alarmed(evidence, standard.sample(gate))", "False", _READINGS
    ),
    _policy("the sample must be read", "verdicts", "_unwatched(attempt, sample_since, now)", "None", _READINGS),
    _policy("a reader needs a certificate", "reader", "min(certificate) >= certify_at", "True", _READER),
    _policy("a reader that slips loses it", "reader", "each.at > slipped_at", "True", _READER),
    _policy(
        "an uncertified judge's gate holds",
        "judged_gates",
        "if certificate is None:",
        "if not isinstance(certificate, Certificate):",
        f"{_CONTROL}judged_gates.py",
    ),
    _policy("a veto fails a segment", "verdicts", "if veto:", "if False:", _VETOES),
    _policy("evidence goes stale", "verdicts", "> attempt.contract.stale_after", "> 1e18", _LADDER),
    _policy("a stage lasts", "verdicts", "*_too_soon(attempt, now),", "", _LADDER),
    _policy("a live stage needs receipts", "verdicts", "*_too_few_live(attempt.stage, evidence),", "", _LADDER),
    _policy("one subject proves nothing", "verdicts", "or _one_subject(attempt.stage, evidence)", "", _LADDER),
    _policy("an unchecked veto rule holds", "verdicts", "in sorted(rules.items())", "in []", _LADDER),
    _policy("a stage needs its approval", "ladder", "stage.approval and stage.name not in approved", "False", _LADDER),
    *(_policy(f"the veto {name}", "vetoes", f"    _{name},\n", "", _VETOES) for name in _FINDERS),
    *(_policy(f"the guardrail {name}", "guardrails", f'"{name}": _{name},', "", _ADMISSION) for name in _GUARDRAILS),
    _policy("a budget is a ceiling", "budgets", "spent > limit", "False", _ADMISSION),
    _policy("budgets nest", "budgets", "rungs[rung:]", "rungs[rung : rung + 1]", _ADMISSION),
    _policy("a backlog is not live", "admission", "> longest:", "> 1e18:", _ADMISSION),
    _control(
        "a stale requirement stops live work",
        "checks",
        "return self._unmet(attempt)",
        "return None",
        f"{_CONTROL}requirements.py",
    ),
    _control("a grant is redeemed only if open", "grants", 'if grant.state != "open":', "if False:", _GRANTS),
    _control("a grant expires", "grants", "if turn.now >= grant.expires_at:", "if False:", _GRANTS),
    _control("a sign of a person binds", "obstacles", "yield _WRITTEN_ON_THREAD", "pass", _ONE_WAY),
    _control("a doubt binds", "obstacles", "if self._doubts:", "if False:", _ONE_WAY),
    _control("unproven writes are held", "checks", "if unproven else ()", "if False else ()", _ONE_WAY),
    _policy("an amount has one reading", "admission", "if is_ambiguous(action, tool.amount):", "if False:", _ADMISSION),
    # The state machine alone has to notice each of these.
    _control("in any order: a veto binds", "obstacles", "self._veto_on(decision))", "None)", _SEQUENCES),
    _policy("in any order: a budget binds", "budgets", "spent > limit", "False", _SEQUENCES),
    _policy(
        "in any order: a restore spends the budget", "admission", "situation.forgotten.spending", "None", _SEQUENCES
    ),
    _control(
        "in any order: a halt revokes",
        "commands",
        'revoke(turn, "halted", "the rollout was halted", actor)',
        "0",
        _SEQUENCES,
    ),
    _control(
        "in any order: a halt stops grants",
        "checks",
        "state.why_stopped(state.versions[stamp.version])",
        "None",
        _SEQUENCES,
    ),
    _control("in any order: a grant is used once", "grants", 'if grant.state != "open":', "if False:", _SEQUENCES),
    _control(
        "in any order: a gap is not granted again",
        "checks",
        "why_not_after_gap(self._view, pick.proposal.task)",
        "None",
        _SEQUENCES,
    ),
    _control("in any order: a decline is final", "held", "if held.by:", "if False:", _SEQUENCES),
    Rule(
        "a route needs a role",
        "rollout/api/access.py",
        "any(permission in _PERMISSIONS[role] for role in self.roles)",
        "True",
        "tests/rollout/api/test_access.py",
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
