"""Where things are and what this replica does. None of it belongs in a contract."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from consumers.kafka.settings import KafkaSettings
from shadow.gateway.server import GatewayAddress

if TYPE_CHECKING:
    from rollout.api.single_sign_on import IssuerSettings


@dataclass(frozen=True, slots=True)
class Deployment:
    host: str = "127.0.0.1"
    port: int = 8080
    role: str = "all"
    kafka: KafkaSettings | None = None
    admin_token: str | None = field(default=None, repr=False)
    step_every: float = 2
    gateway: GatewayAddress = field(default_factory=GatewayAddress)
    metrics_port: int | None = None
    issuer: "IssuerSettings | None" = None
    #: Holds a folder for each applied rollout that has code or files.
    rollouts_folder: Path = Path("rollouts")

    def has_role(self, role: str) -> bool:
        return self.role in ("all", role)

    @property
    def sends(self) -> bool:
        """Whether it sends the outbox. A controller does too, so that a notice gets out when the workers have died."""
        return self.has_role("worker") or self.has_role("controller")
