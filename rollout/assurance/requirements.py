"""What a stage `requires`: whether a stored result still holds, and which runs are due again."""

from rollout.assurance.certificates import certificate_of
from rollout.assurance.results import Conditions, has_had_incident, load_results
from rollout.state.tables import ResultRow, VersionRow
from rollout.state.transaction import View
from shadow.records import broader_tags, usual_tag


class Requirements:
    """Where one version stands with each requirement."""

    def __init__(self, view: View, version: VersionRow) -> None:
        self._view, self._version, self._contract = view, version, view.state.contract
        self._standing: dict[str, ResultRow | str] = {}

    def unmet(self, stage: str, language: str | None = None) -> str | None:
        """What a stage or one below it still requires, in that language or in any, and how to get it."""
        for each in self._contract.stages[: self._contract.rung_of(stage) + 1]:
            if gaps := [gap for requirement in each.requires if (gap := self._gap(requirement, language))]:
                return f"{each.name} requires {', and '.join(gaps)}"
        return None

    def unmet_for_takeover(self, open_to: int, language: str) -> list[str]:
        """What a new version lacks to take over. It skips the climb, but not what the stages on the way require."""
        stages = self._contract.stages[: open_to + 1]
        listed = [each for at, each in enumerate(stages) if any(s.lists_language(language) for s in stages[at:])]
        required = [*self._contract.upgrade.requires, *(each for stage in listed for each in stage.requires)]
        return [f"taking over requires {gap}" for each in dict.fromkeys(required) if (gap := self._gap(each, language))]

    def why_unmet(self, requirement: str, language: str | None = None) -> str | None:
        """Why the version has no passing result that holds, in that language or in any."""
        if requirement not in self._standing:
            self._standing[requirement] = self._result_that_holds(requirement)
        if isinstance(result := self._standing[requirement], str):
            return result
        tested = result.tested_languages
        if language and tested is not None and set(broader_tags(language)).isdisjoint(map(usual_tag, tested)):
            return f"it has no cases in {language}"
        return None

    def current(self, requirement: str) -> ResultRow | None:
        """The newest result, passed or not, of the version as it stands.

        So a run on a contract that is still to come does not void the one on the contract in force.
        """
        rows = load_results(self._view, requirement, [self._version.label])
        return next((each for each in rows if each.passed is not None and not self._changes(each)), None)

    def _changes(self, result: ResultRow) -> list[str]:
        model = self._version.model
        is_other = None not in (result.model, model) and result.model != model
        return ["another model"] * is_other + Conditions.of(self._contract, result.requirement).changed_since(result)

    def _gap(self, requirement: str, language: str | None) -> str | None:
        cause = self.why_unmet(requirement, language)
        return cause and f"a passing {requirement}, but {cause}"

    def _result_that_holds(self, requirement: str) -> ResultRow | str:
        version, result = self._version, self.current(requirement)
        rows = load_results(self._view, requirement, [version.label, version.family or version.label])
        ended = [each for each in rows if each.passed is not None and each.version == version.label]
        run_it = f"(run `{_command(requirement)}`)"
        begun = next((each for each in rows if each.passed is None and not self._changes(each)), None)
        if begun and (result is None or (begun.id > result.id and begun.files != result.files)):
            return "a run has begun and not ended"
        if not ended:
            return f"none is stored for {version.label} {run_it}"
        if result is None:
            return f"the last one ran with {' and '.join(self._changes(ended[0]))} {run_it}"
        if not result.passed:
            return f"the last one did not pass {run_it}"
        if has_had_incident(self._view, result.began_at):
            return f"there has been an incident since the last one {run_it}"
        for check in test.checks if (test := self._contract.tests.get(requirement)) else ():
            asks_a_model = self._contract.checks[check][1].asks_a_model
            if asks_a_model and isinstance(doubt := certificate_of(self._view, check), str):
                return doubt
        return result


def is_due(view: View, requirement: str, files: str) -> bool:
    """Whether the contract's agent has yet to run it as things stand. One that failed would only fail again."""
    state, conditions = view.state, Conditions.of(view.state.contract, requirement)
    if state.incidents:
        return False  # What is run before the cause is mended says nothing of the mended agent.
    family = [each for each in state.active if each.role == "agent"]
    rows = load_results(view, requirement, [each.label for each in family])
    last = next((each for each in rows if each.passed is not None and not conditions.changed_since(each)), None)
    if last is None or last.files != files or has_had_incident(view, last.began_at):
        return True
    # After a change of model it is run once, whichever model then answers.
    return last.version != family[-1].label and last.began_at < family[-1].began_at


def _command(requirement: str) -> str:
    kind, _, name = requirement.partition(":")
    return f"greenroom {kind} run CONTRACT {name} --db DB" if name else "greenroom drill CONTRACT --db DB"
