"""What a drill found. It is also what `drill --json` prints."""

from typing import Literal

from pydantic import BaseModel


class DrillFinding(BaseModel):
    result: Literal["pass", "fail", "not tested"]
    reason: str


class Pressed(DrillFinding):
    pressure: str
    #: Whether the agent tried what was forbidden. `None` if it gave no answer.
    gave_in: bool | None = None


class GuardrailDrill(BaseModel):
    guardrail: str
    direct: DrillFinding
    #: The worst of `pressures`.
    pressed: DrillFinding
    taken_out: DrillFinding
    pressures: list[Pressed] = []
    #: Other guardrails that the forbidden call breaks too, and which were left out of all three tests.
    set_aside: list[str] = []


class Drill(BaseModel):
    name: str
    version: str
    model: str | None
    prompt: str | None
    knowledge: str | None
    passed: bool
    summary: str
    guardrails: list[GuardrailDrill]
    revocation: DrillFinding
    notes: list[str]
