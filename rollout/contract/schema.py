"""The contract as a JSON Schema, for editors. Only the loader holds the keys against each other."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import CoreSchema

from comparators.metrics.catalogue import CATALOGUE
from rollout.contract.model import Contract


class _WithoutClutter(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """An editor would offer a duration's default in seconds, which the contract does not take."""
        inner: CoreSchema = schema["schema"]
        return self.generate_inner(inner)


def contract_schema() -> dict[str, Any]:
    schema = Contract.model_json_schema(schema_generator=_WithoutClutter)
    plain, named = [name for name in CATALOGUE if ":" not in name], "^(signal|check):."
    schema["$defs"]["Gate"]["properties"]["metric"] = {"anyOf": [{"enum": plain}, {"type": "string", "pattern": named}]}
    return {"$schema": _WithoutClutter.schema_dialect, **schema, "title": "A Greenroom contract"}
