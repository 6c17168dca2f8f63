"""The OpenAPI document gives every route real types, and the routes answer as it says."""

import json
import re

import jsonschema
import pytest
from fastapi.openapi.models import OpenAPI
from fastapi.routing import iter_route_contexts

from tests.rollout.api.test_access import REPLIES, add, bearer
from tests.samples.refunds import live_contract, refund
from tests.samples.traces import as_json, run_spans

#: These hold a team's own JSON, of which Greenroom knows nothing.
FREE = {"arguments", "result", "answer", "input", "labels", "sources", "read", "history"}
FREE |= {"known_facts", "preferences", "uncertainties", "details"}
#: What a POST takes, if it is no body.
WITHOUT_A_BODY = {"redeem", "claim_queue", "verify_audit", "retry_dead_letters"}


@pytest.fixture
def api(start):
    return start(**live_contract())


@pytest.fixture
def document(api):
    return api.get("/v1/openapi.json").json()


def routes_of(document):
    return {(method.upper(), path): route for path, each in document["paths"].items() for method, route in each.items()}


def vague(schema, document, place, seen):
    """The places in a schema that would be an untyped value, or a map of those, in a generated client."""
    if reference := schema.get("$ref"):
        if reference not in seen:
            seen.add(reference)
            name = reference.removeprefix("#/components/schemas/")
            yield from vague(document["components"]["schemas"][name], document, name, seen)
        return
    inner = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("prefixItems", ())]
    inner += [each for key in ("items", "additionalProperties") if isinstance(each := schema.get(key), dict)]
    if not (
        inner or schema.get("properties") or schema.get("type") in ("string", "integer", "number", "boolean", "null")
    ):
        yield place
    for each in inner:
        yield from vague(each, document, place, seen)
    for name, each in schema.get("properties", {}).items():
        if name not in FREE or "$ref" in each:
            yield from vague(each, document, f"{place}.{name}", seen)


@pytest.mark.parametrize(
    "schema",
    [{}, {"type": "object"}, {"type": "array", "items": {}}, {"type": "object", "additionalProperties": True}],
)
def test_a_schema_that_says_nothing_is_noticed(schema):
    assert list(vague({"type": "array", "items": {"properties": {"key": schema}}}, {}, "it", set())) == ["it.key"]


def test_every_route_of_the_app_has_types_for_its_request_and_its_answers(api, document):
    routes, faults, seen = routes_of(document), [], set()
    assert routes.keys() == {(method, it.path) for it in iter_route_contexts(api.app.routes) for method in it.methods}

    for (method, path), route in routes.items():
        assert ("requestBody" in route) == (method == "POST" and route["operationId"] not in WITHOUT_A_BODY), path
        parts = {status: answer for status, answer in route["responses"].items() if status != "304"}
        for name, part in (parts | ({"body": route["requestBody"]} if "requestBody" in route else {})).items():
            assert part["content"], (path, name)
            for content in part["content"].values():
                faults += vague(content["schema"], document, f"{method} {path} {name}", seen)
        for parameter in route.get("parameters", ()):
            faults += vague(parameter["schema"], document, f"{path}?{parameter['name']}", seen)
    assert faults == []


def test_a_client_can_be_generated_from_it(document):
    OpenAPI.model_validate(document)
    routes, schemas = routes_of(document), document["components"]["schemas"]
    names = [route["operationId"] for route in routes.values()]
    assert len(set(names)) == len(names) and all(map(str.isidentifier, names))
    assert set(re.findall(r'"\$ref": "#/components/schemas/(.*?)"', json.dumps(document))) == schemas.keys()
    assert all(map(str.isidentifier, schemas))
    for (_, path), route in routes.items():
        in_path = {each["name"] for each in route.get("parameters", ()) if each["in"] == "path"}
        assert in_path == set(re.findall("{(.*?)}", path))
        assert route.get("security", document["security"]) == ([] if path.endswith("z") else [{"token": []}])


class Caller:
    """Holds each answer to the document."""

    def __init__(self, api, document):
        self.api, self.document, self.routes, self.seen = api, document, routes_of(document), set()

    def __call__(self, method, path, name="replies", id=1, **request):
        answer = self.api.request(method, path.format(name=name, key=name, id=id), **request)
        promised, status = self.routes[method, path]["responses"], str(answer.status_code)
        assert status in promised, (method, path, status, answer.text)
        media_type = answer.headers["content-type"].partition(";")[0]
        schema = promised[status]["content"][media_type]["schema"]
        if media_type == "application/json":
            jsonschema.Draft202012Validator(schema | {"components": self.document["components"]}).validate(
                answer.json()
            )
        self.seen.add(answer.status_code)
        return answer


def test_every_error_is_one_that_the_document_gives_for_its_route(api, document, monkeypatch):
    call, nobody = Caller(api, document), bearer("grt_unknown")
    wrong_roles = [add(api, role, role) for role in ("ingest", "dispatcher")]
    as_json = {"Content-Type": "application/json"}
    for (method, path), route in call.routes.items():
        for headers in (nobody, *wrong_roles):
            call(method, path, headers=headers)
        call(method, path, "nowhere", 9)
        call(method, path, id="x", params={each["name"]: "?" for each in route.get("parameters", ())})
        if "requestBody" in route:
            for body in (b"{", b"{}", b"[1]", b'{"reason": "a test", "stage": "none"}', b'{"reason": "a test"}'):
                call(method, path, content=body, headers=as_json)
            assert (
                call(method, path, content=b"{}", headers=as_json | {"Content-Length": "99999999"}).status_code == 413
            )
    assert call.seen == {200, 400, 401, 403, 404, 409, 413, 415, 422}


def test_the_answers_while_the_database_is_away_are_in_the_document(start, postgres, postgres_url):
    api = start(postgres_url)
    call = Caller(api, api.get("/v1/openapi.json").json())
    postgres.stop()
    call("GET", "/readyz")
    call("GET", "/v1/rollouts/{name}")
    call(
        "POST", "/v1/rollouts/{name}/traces", content=as_json(run_spans()), headers={"Content-Type": "application/json"}
    )
    call("POST", "/ofrep/v1/evaluate/flags/{key}", json={"context": {"targetingKey": "1"}})
    assert call.seen == {500, 503}


def test_the_routes_that_write_their_own_json_keep_to_their_types(api, document):
    call, schemas = Caller(api, document), document["components"]["schemas"]
    admit, asked = ("POST", "/v1/rollouts/{name}/admit"), refund("1")
    jsonschema.validate(asked, schemas["Asked"] | {"components": document["components"]})

    redeemed = call("POST", "/v1/grants/{id}/redeem", id=call(*admit, json=asked).json()["grant"]).json()
    taken = call(*admit, json=asked).json()

    assert redeemed.keys() == schemas["Redeemed"]["properties"].keys()
    assert taken.keys() == schemas["Admitted"]["properties"].keys()
    assert call("POST", "/ofrep/v1/evaluate/flags", json={"context": {"targetingKey": "1"}}).json()["flags"]
    spans = json.loads(as_json(run_spans()))
    jsonschema.validate(spans, schemas["OtlpRequest"] | {"components": document["components"]})
    assert call("POST", "/v1/traces", json=spans).status_code == 200
    assert api.get(f"{REPLIES}/grants").json()[0].keys() == schemas["ListedGrant"]["properties"].keys()
