import pytest

from consumers.kafka.registry import Registry
from consumers.kafka.settings import RegistrySettings
from tests.servers.schema_registry import SchemaRegistry


@pytest.fixture
def schemas():
    with SchemaRegistry() as server:
        yield server


@pytest.fixture
def client(schemas):
    return Registry(RegistrySettings(schemas.url))
