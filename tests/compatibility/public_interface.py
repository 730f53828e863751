"""Describes the public interface of the installed product as sorted text lines, one per fact, without help text.

`python -m tests.compatibility.public_interface` rewrites the files in snapshots/.
"""

import inspect
import json
import re
import socket
import subprocess
import tempfile
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import platformdirs
from prometheus_client.parser import text_string_to_metric_families

from models.learning.features import create_observations, fit_feature_space
from models.learning.registry import create_learner
from streamer import errors
from streamer.client import Client
from streamer.demo_clip import SHOTS, write_demo_clip
from streamer.notebook import Boxes, Embeddings, Library
from streamer.settings import Settings
from tests.support.daemon import EXECUTABLE, Castlist, wait_until
from tests.support.paths import CACHE_DIRECTORY, PROJECT_ROOT

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
PROTOCOL_DOCUMENT = PROJECT_ROOT / "docs" / "protocol.md"
PROSE_KEYWORDS = ("description", "summary", "title")
# The values of these metric labels depend on the library and on the requests made.
VARIABLE_LABELS = ("op", "source")


def describe_commands(command=()):
    """Return the usage, arguments and options of `command` and of all its subcommands, parsed from `--help`."""
    name = " ".join(["castlist", *command])
    help_text = subprocess.check_output([EXECUTABLE, *command, "--help"], text=True)
    usage, *sections = help_text.strip().split("\n\n")
    lines, subcommands = [f"{name}: usage{' '.join(usage.split()).removeprefix(f'Usage: {name}')}"], []
    for section in sections:
        heading, *rows = re.split(r"\n  (?=\S)", section)
        for row in rows:
            declaration = re.split(r"\s{2,}", row)[0]
            if heading == "Commands:":
                subcommands.append((*command, declaration))
            elif heading in ("Arguments:", "Options:"):
                # A default of several words is help text, not a value.
                attributes = re.findall(r"\[(?:required|(?:default|env var): \S+?)\]", " ".join(row.split()))
                lines.append(" ".join([f"{name}: {heading[:-2].lower()}", declaration, *attributes]))
    with ThreadPoolExecutor(2) as executor:
        for subcommand_lines in executor.map(describe_commands, subcommands):
            lines += subcommand_lines
    return lines


def strip_prose(node):
    """Return a JSON Schema or OpenAPI node without `PROSE_KEYWORDS`. Properties that have those names are kept."""
    if isinstance(node, list):
        return [strip_prose(item) for item in node]
    if isinstance(node, dict):
        return {
            key: strip_prose(value)
            for key, value in node.items()
            if not (key in PROSE_KEYWORDS and isinstance(value, str))
        }
    return node


def format_schema(node):
    return json.dumps(strip_prose(node), sort_keys=True).replace("#/components/schemas/", "")


def describe_settings():
    properties = Settings.model_json_schema()["properties"]
    lines = []
    for name, default in Settings().model_dump(mode="json").items():
        constraints = {key: value for key, value in properties[name].items() if key != "default"}
        line = f"{name} = {json.dumps(default)} {format_schema(constraints)}"
        line = line.replace(platformdirs.user_data_dir(), "<user data>")
        lines.append(line.replace(platformdirs.user_cache_dir(), "<user cache>"))
    return lines


def describe_methods(cls):
    """Return the method signatures without annotations, which a caller does not depend on."""
    lines = []
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_") or name in ("__init__", "__enter__", "__exit__"):
            parameters = inspect.signature(method).parameters.values()
            signature = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
            lines.append(f"{cls.__name__}.{name}{'' if name == '__exit__' else signature}")
    return lines


def describe_python_api():
    """Return the signatures of the client and of the notebook API, and the fields of its arrays."""
    fields = [f"{cls.__name__}: {', '.join(cls._fields)}" for cls in (Boxes, Embeddings)]
    functions = [
        f"{function.__name__}({', '.join(inspect.signature(function).parameters)})"
        for function in (fit_feature_space, create_observations, create_learner)
    ]
    return [*describe_methods(Client), *describe_methods(Library), *fields, *functions]


def send_request(daemon, path, body=None, authorized=True):
    """Return the HTTP status and the JSON reply. The request is a POST if `body` is given."""
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {daemon.token}"} if authorized else {})
    data = None if body is None else json.dumps(body).encode()
    try:
        response = urllib.request.urlopen(urllib.request.Request(daemon.endpoints["http"] + path, data, headers))
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response)


def describe_openapi(document):
    lines = [f"security {format_schema(document['components']['securitySchemes'])}"]
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            prefix = f"{method.upper()} {path}"
            lines.append(f"{prefix}: id {route['operationId']}, security {format_schema(route['security'])}")
            lines += [f"{prefix}: parameter {format_schema(parameter)}" for parameter in route.get("parameters", [])]
            lines += [f"{prefix}: response {code} {format_schema(body)}" for code, body in route["responses"].items()]
            if "requestBody" in route:
                lines.append(f"{prefix}: body {format_schema(route['requestBody'])}")
    for name, schema in document["components"]["schemas"].items():
        keywords = {key: value for key, value in schema.items() if key not in ("properties", "required")}
        lines.append(f"schema {name} {format_schema(keywords)}")
        for field, definition in schema.get("properties", {}).items():
            lines.append(f"schema {name}.{format_field(schema, field)} {format_schema(definition)}")
    return lines


def format_field(schema, field):
    return field if field in schema.get("required", ()) else f"{field}?"


def describe_operations(document):
    """Return the request and reply fields by operation. `?` marks an optional field."""

    def format_fields(reference):
        schema = document["components"]["schemas"][reference["$ref"].rpartition("/")[2]]
        return ", ".join(format_field(schema, field) for field in sorted(schema["properties"]))

    lines = []
    for path, methods in document["paths"].items():
        route = methods.get("post", {})
        request = route.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        if "$ref" in request and (content := route["responses"]["200"]["content"].get("application/json")):
            reply = content["schema"]["allOf"][1]
            lines.append(f"{path.removeprefix('/api/')}({format_fields(request)}) -> {format_fields(reply)}")
    return lines


def read_protocol_table(first_heading):
    """Return the code spans in the first two columns of the table `first_heading` of docs/protocol.md, by row."""
    table = re.search(rf"^\| {first_heading} \|.*\n.*\n((?:\|.*\n)+)", PROTOCOL_DOCUMENT.read_text(), re.MULTILINE)
    rows = (row.split("|") for row in table[1].splitlines())
    return {cells[1].strip(" `"): re.findall(r"`([^`]+)`", cells[2]) for cells in rows}


def describe_errors(daemon):
    classes = [member for _, member in inspect.getmembers(errors, inspect.isclass)]
    lines = [f"documented {code}" for code in read_protocol_table("Code")]
    lines += [f"raised {member.code}" for member in classes if issubclass(member, errors.CastlistError)]
    lines += [f"class {member.__name__}: {member.code}" for member in (errors.CastlistError, errors.DaemonGoneError)]
    for status, reply in (
        send_request(daemon, "/api/status", {}, authorized=False),
        send_request(daemon, "/api/status", {"unknown_field": 1}),
        send_request(daemon, "/api/face", {"track": 1_000_000}),
        send_request(daemon, "/api/backup", {"to": str(daemon.library)}),
        send_request(daemon, "/api/find_photo", {"photo": "AAAA"}),
        send_request(daemon, "/api/switch_pack", {"pack": str(daemon.library / "no-such-pack")}),
    ):
        lines.append(f"HTTP {status} {reply['error']['code']}: {', '.join(sorted(list_key_paths(reply)))}")
    return lines


def describe_events(daemon):
    """Return every documented topic, and the topics that indexing and an answer published."""
    lines = [f"documented {name}: {', '.join(sorted(fields))}" for name, fields in read_protocol_table("Topic").items()]
    events = daemon.call("replay", after=0)["events"]
    return lines + [f"published {event['topic']}: {', '.join(sorted(event))}" for event in events]


def describe_metrics(daemon):
    """Return the metric names, labels and types. Adds a stream that never connects, for the per-stream labels."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        daemon.call("add", source=f"rtsp://127.0.0.1:{server.getsockname()[1]}/camera")
        wait_until(lambda: daemon.call("status")["streams"], "the stream to start")
        exposition = daemon.get_metrics()
    lines = []
    for family in text_string_to_metric_families(exposition):
        for sample in family.samples:
            labels = [key if key in VARIABLE_LABELS else f"{key}={value}" for key, value in sample.labels.items()]
            lines.append(f"{sample.name}{{{','.join(sorted(labels))}}} {family.type}")
    return lines


def list_key_paths(value, prefix=""):
    """Return the paths, such as `packs[].name`, of all the keys in a JSON value."""
    if isinstance(value, list):
        return {path for item in value for path in list_key_paths(item, f"{prefix}[]")}
    if isinstance(value, dict):
        paths = {key: f"{prefix}.{key}".lstrip(".") for key in value}
        return set(paths.values()).union(*(list_key_paths(value[key], path) for key, path in paths.items()))
    return set()


def describe_outputs(castlist, video_path, name):
    """Return the keys of the `--json` outputs that are not plain operation replies, and of the JSON and CSV exports."""
    outputs = {
        "scan": castlist.run_json("scan", video_path),
        "add": castlist.run_json("add", video_path),
        "find": castlist.run_json("find", name),
        "tracks": castlist.run_json("tracks"),
        "sources": castlist.run_json("sources"),
        "sources exclude": castlist.run_json("sources", "exclude", "*.gif"),
        "people": castlist.run_json("people"),
        "people add": castlist.run_json("people", "add", name),
        "packs list": castlist.run_json("packs", "list"),
        "keys list": castlist.run_json("keys", "list"),
        "doctor": json.loads(castlist.run("doctor", "--json", check=False).stdout),
        "export --format json": json.loads(castlist.run("export", "--format", "json").stdout),
    }
    csv_header = castlist.run("export", "--format", "csv").stdout.splitlines()[0].removeprefix("\ufeff")
    outputs["remove"] = castlist.run_json("remove", video_path, "--yes")
    return [
        *(f"{command}: {path}" for command, output in outputs.items() for path in list_key_paths(output)),
        *(f"doctor: checks[].check = {check['check']}" for check in outputs["doctor"]["checks"]),
        *(f"packs list: packs[].name = {pack['name']}" for pack in outputs["packs list"]["packs"]),
        f"export --format csv: {csv_header}",
    ]


def describe_interface(make_castlist, directory):
    """Return the lines of each snapshot, by snapshot name. Runs a daemon on a new library in `directory`."""
    castlist = make_castlist(directory / "library", pack="classic", models=None, workers=1, quiet_s=0)
    video_path, corrupt_path = directory / "clip.mp4", directory / "corrupt.mp4"
    write_demo_clip(video_path, SHOTS[:2])
    corrupt_path.write_bytes(b"not a video")
    snapshots = {"commands": describe_commands(), "settings": describe_settings(), "client": describe_python_api()}
    with castlist.start_daemon(video_path, corrupt_path) as daemon:
        daemon.wait_until_idle()
        daemon.call("tag", track=daemon.call("questions")["questions"][0]["track"], name="Eileen Collins")
        _, document = send_request(daemon, "/openapi.json")
        snapshots["openapi"] = describe_openapi(document)
        snapshots["operations"] = describe_operations(document)
        snapshots["errors"] = describe_errors(daemon)
        snapshots["events"] = describe_events(daemon)
        snapshots["outputs"] = describe_outputs(castlist, video_path, "Eileen Collins")
        snapshots["metrics"] = describe_metrics(daemon)
    return {name: sorted(set(lines)) for name, lines in snapshots.items()}


def write_snapshots(make_castlist):
    with tempfile.TemporaryDirectory() as directory:
        for name, lines in describe_interface(make_castlist, Path(directory)).items():
            (SNAPSHOT_DIRECTORY / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


if __name__ == "__main__":
    import tests.conftest  # noqa: F401  Isolates this process from the developer's settings.

    write_snapshots(partial(Castlist, cache=CACHE_DIRECTORY))
