"""What the platform team lets a rollout's contract name. What is not listed is not allowed."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field

from rollout.contract.model import Contract
from rollout.contract.reach import Use, UseKind, agents_of, uses_of
from shadow.section import REFERENCE, Name, Section
from shadow.settings import AgentSettings

_HAS_HOST = re.compile(r"https?://[^/\s]+(/\S*)?|\$\{\w+\}\S*")
#: Nothing that a server could read as a step up, however it is spelt.
_PLAIN_REST = re.compile(r"(?!.*\.\.)[\w.~/?=&,:+@${}-]*", re.ASCII)
_VERBS: dict[UseKind, str] = {
    "addresses": "calls",
    "chats": "posts to",
    "agents": "runs the agent",
    "functions": "runs, with no sandbox,",
    "commands": "starts",
    "files": "reads the server's file",
    "reads": "reads the topic",
    "writes": "writes to the topic",
    "services": "takes the traces of",
}


def _variable(name: str) -> str:
    if not re.fullmatch(r"\w+", name):
        raise ValueError("give the name of an environment variable, such as BILLING_KEY, with nothing around it")
    if name.startswith("GREENROOM_"):
        raise ValueError(f"{name} is Greenroom's own variable, and no contract may have it")
    return name


def _target(target: str) -> str:
    """A `${NAME}` that is spelt out in it is allowed along with it."""
    for name in REFERENCE.findall(target):
        _variable(name)
    return target


def _address(url: str) -> str:
    if not _HAS_HOST.fullmatch(url):
        raise ValueError("an address begins with http:// or https:// and a host, or with a ${NAME} that holds those")
    return _target(url)


def _by_target(written: object) -> object:
    """A target that gets no secrets may be written without any, or in a plain list."""
    if isinstance(written, list) and all(isinstance(each, str) for each in written):
        written = dict.fromkeys(written)
    return {target: names or [] for target, names in written.items()} if isinstance(written, dict) else written


Secrets = list[Annotated[str, AfterValidator(_variable)]]
Target = Annotated[str, Field(min_length=1), AfterValidator(_target)]
_BY_TARGET = BeforeValidator(_by_target, list[str] | dict[str, list[str] | None])


class Allowance(Section):
    rollout: Name
    #: Each with the secrets that may be sent there. One that ends in `/` stands for all that is below it.
    addresses: Annotated[dict[Annotated[str, AfterValidator(_address)], Secrets], _BY_TARGET] = {}
    #: Apprise URLs.
    chats: list[Target] = []
    #: Python agents, in their sandbox, each with the variables that it may see.
    agents: Annotated[dict[Target, Secrets], _BY_TARGET] = {}
    #: Python code with no sandbox: read tools, checks, and agents whose `confine` is weakened.
    functions: Annotated[dict[Target, Secrets], _BY_TARGET] = {}
    #: MCP servers, as a shell would spell them, after their `env`.
    commands: list[Target] = []
    #: Files and folders of the server, from the rollout's folder.
    files: list[Target] = []
    #: Kafka topics, in which `*` stands for any characters.
    reads: list[Target] = []
    writes: list[Target] = []
    #: The values of `traces.service`.
    services: list[Target] = []
    #: For each agent and judge.
    concurrency: int = Field(default=AgentSettings.model_fields["concurrency"].default, ge=1)
    memory: ByteSize = AgentSettings.model_fields["memory"].default

    @classmethod
    def just_for(cls, contract: Contract) -> "Allowance":
        """The smallest that the contract stays within. It is not validated, since it is only for a person to read."""
        named: dict[str, dict[str, set[str]]] = {}
        for use in uses_of(contract):
            named.setdefault(use.kind, {}).setdefault(use.target, set()).update(_besides(use, use.target))
        keys: dict[str, Any] = {
            kind: {target: sorted(secrets) for target, secrets in targets.items()}
            if isinstance(cls.model_fields[kind].default, dict)
            else list(targets)
            for kind, targets in named.items()
        }
        for _, limit, asked in _demands(contract):
            keys[limit] = max(asked, keys.get(limit, cls.model_fields[limit].default))
        return cls.model_construct(rollout=contract.name, **keys)

    def overstepped_by(self, contract: Contract) -> list[str]:
        """A sentence for each thing that the contract names and this does not allow."""
        found = [cause for use in uses_of(contract) if (cause := self._why_not(use))]
        for key, limit, asked in _demands(contract):
            if asked > (most := getattr(self, limit)):
                found.append(f"{key}.{limit} is {_amount(asked)}, and the allowance's `{limit}` is {_amount(most)}")
        return list(dict.fromkeys(found))

    def _why_not(self, use: Use) -> str | None:
        covers = _COVERS.get(use.kind, str.__eq__)
        lacking = [
            _besides(use, each) - set(names) for each, names in self._listed(use.kind) if covers(each, use.target)
        ]
        if not lacking:
            return f"{use.key} {_VERBS[use.kind]} {use.target}, which is not among the allowance's `{use.kind}`"
        if secrets := min(lacking, key=len):
            return f"{use.key} gives {', '.join(sorted(secrets))} to {use.target}, which the allowance does not"
        return None

    def _listed(self, kind: UseKind) -> Iterator[tuple[str, Sequence[str]]]:
        listed = getattr(self, kind)
        yield from (listed if isinstance(listed, Mapping) else dict.fromkeys(listed, ())).items()
        if kind == "agents":  # What may run with no sandbox may run in one.
            yield from self.functions.items()


def _besides(use: Use, allowed: str) -> set[str]:
    """The secrets that it needs leave for. One that the allowed address spells out is a part of that address."""
    return set(use.secrets).difference(REFERENCE.findall(allowed))


def _demands(contract: Contract) -> Iterator[tuple[str, str, int]]:
    for key, agent in agents_of(contract):
        if agent.kind != "recorded":
            yield from ((key, "concurrency", agent.concurrency), (key, "memory", agent.memory))
    for judge in contract.judges:
        yield f"judges.{judge.name}", "concurrency", judge.concurrency


def _amount(value: int) -> str:
    return value.human_readable() if isinstance(value, ByteSize) else f"{value:,}"


def _has_address(allowed: str, url: str) -> bool:
    is_below = allowed.endswith("/") and url.startswith(allowed) and _PLAIN_REST.fullmatch(url.removeprefix(allowed))
    return url in (allowed, allowed.removesuffix("/")) or bool(is_below)


def _has_file(allowed: str, file: str) -> bool:
    folder, path = PurePosixPath(allowed), PurePosixPath(file)
    if path.is_absolute() != folder.is_absolute() or not path.is_relative_to(folder):
        return False
    return not any(part == ".." or part.startswith("~") for part in path.relative_to(folder).parts)


def _has_topic(allowed: str, topic: str) -> bool:
    return fnmatchcase(topic, allowed)


#: Whatever else is allowed has to be named letter for letter.
_COVERS: dict[UseKind, Callable[[str, str], bool]] = {
    "addresses": _has_address,
    "files": _has_file,
    "reads": _has_topic,
    "writes": _has_topic,
}
