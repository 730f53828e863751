"""The OpenAPI document: FastAPI's for the routes with parameters, plus one path for each operation."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Literal, TypedDict

from fastapi.openapi.utils import get_openapi
from pydantic import TypeAdapter
from starlette.routing import BaseRoute

from streamer.api.http.auth import PUBLIC_PATHS
from streamer.api.http.downloads import SELECTION_FIELDS
from streamer.protocol.operations import OPERATIONS
from streamer.protocol.replies import Json


# The names of these two classes are public: they are schema names in the document.
class Error(TypedDict):
    """A stable error code and a one-line message."""

    code: str
    message: str


class Failure(TypedDict):
    """The body of every error response."""

    ok: Literal[False]
    error: Error


def build_schema(routes: Sequence[BaseRoute]) -> Json:
    """Build the OpenAPI 3.1 document for `routes` and `OPERATIONS`."""
    document = get_openapi(title="castlist", version=version("castlist"), routes=routes)
    references, definitions = _build_message_schemas()
    paths = document["paths"]
    for op, operation in OPERATIONS.items():
        paths[f"/api/{op}"] = {
            "post": {
                "operationId": op,
                "description": operation.request.__doc__,
                "requestBody": {"content": _build_json_content(references[operation.request])},
                "responses": {"200": _build_success_schema(references[operation.reply])},
            }
        }

    upload = paths["/api/upload"]["post"]
    upload["requestBody"] = {"required": True, "content": {"application/octet-stream": {}}}
    upload["responses"]["200"] = _build_success_schema(references[OPERATIONS["add"].reply])
    find_fields = definitions["FindPhoto"]["properties"] | definitions["Find"]["properties"]
    selection = {"type": "object", "properties": {field: find_fields[field] for field in SELECTION_FIELDS}}
    paths["/api/exports/{name}"]["post"]["requestBody"] = {"content": _build_json_content(selection)}
    paths["/api/redactions"]["post"]["requestBody"] = paths["/api/redaction_plan"]["post"]["requestBody"]
    # FastAPI describes an event stream with `itemSchema`, which is not valid before OpenAPI 3.2.
    paths["/api/events"]["get"]["responses"]["200"]["content"] = {"text/event-stream": {"schema": {"type": "string"}}}

    error_response = {"description": "Error", "content": _build_json_content(references[Failure])}
    for path, methods in paths.items():
        for route in methods.values():
            route["responses"].pop("422", None)  # FastAPI's validation error format is never sent.
            route["responses"]["default"] = error_response
            route["security"] = [] if path in PUBLIC_PATHS else [{"token": []}]
    document["components"] = {
        "schemas": definitions,
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
    return document


def _build_message_schemas() -> tuple[dict[type, Json], Json]:
    """Return a `$ref` for each request, reply and error type, and the schemas that they refer to, by name."""
    message_types: set[type] = {Failure}
    for operation in OPERATIONS.values():
        message_types |= {operation.request, operation.reply}
    references, definitions = TypeAdapter.json_schemas(
        [(message_type, "validation", TypeAdapter(message_type)) for message_type in message_types],
        ref_template="#/components/schemas/{model}",
    )
    return {message_type: reference for (message_type, _), reference in references.items()}, definitions["$defs"]


def _build_json_content(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}


def _build_success_schema(reply_schema: Json) -> Json:
    envelope = {"type": "object", "properties": {"ok": {"const": True}}, "required": ["ok"]}
    return {"description": "Success", "content": _build_json_content({"allOf": [envelope, reply_schema]})}
