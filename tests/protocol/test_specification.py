"""docs/protocol.md, the specification, agrees with the code."""

import pkgutil
import re
from importlib import import_module

import pytest

import streamer
from streamer.errors import CastlistError
from streamer.protocol import replies
from streamer.protocol.events import TOPICS
from streamer.protocol.operations import OPERATIONS
from tests.support.paths import PROJECT_ROOT


def read_table(heading):
    """Return the rows of every table whose first column has `heading`, keyed by their first cell."""
    rows, current_heading = {}, None
    for line in (PROJECT_ROOT / "docs" / "protocol.md").read_text().splitlines():
        first_cell, *cells = [cell.strip() for cell in line.split("|")[1:-1]] or [""]
        if first_cell.startswith("`") and current_heading == heading:
            rows[first_cell.strip("`")] = cells
        elif first_cell.isalpha():
            current_heading = first_cell
    return rows


def parse_field_names(cell):
    return set(re.findall(r"`([^`]+)`", cell))


def collect_class_tree(base_class):
    """Return `base_class` and all its direct and indirect subclasses."""
    return {base_class}.union(*map(collect_class_tree, base_class.__subclasses__()))


def test_every_operation_is_documented():
    assert read_table("Operation").keys() == OPERATIONS.keys()


@pytest.mark.parametrize("op", OPERATIONS)
def test_operation_has_documented_fields(op):
    request_cell, reply_cell, description = read_table("Operation")[op]
    request_fields = OPERATIONS[op].request.model_fields
    expected = {name if field.is_required() else f"{name}?" for name, field in request_fields.items()}
    expected -= {"client?", "request_id?"}  # Every request has these.
    assert parse_field_names(request_cell) == expected
    assert parse_field_names(reply_cell) == OPERATIONS[op].reply.__annotations__.keys()
    assert ("*Slow.*" in description) == OPERATIONS[op].slow


def test_events_have_documented_fields():
    documented = {topic: parse_field_names(cells[0]) for topic, cells in read_table("Topic").items()}
    assert documented == {topic: set(event_type.__annotations__) for topic, event_type in TOPICS.items()}


def test_shapes_have_documented_fields():
    shapes = read_table("Shape")
    assert len(shapes) > 5
    for name, cells in shapes.items():
        assert parse_field_names(cells[0]) == getattr(replies, name).__annotations__.keys()


def test_error_codes_of_all_subclasses_are_documented():
    for module in pkgutil.walk_packages(streamer.__path__, "streamer."):
        import_module(module.name)
    error_classes = {cls for cls in collect_class_tree(CastlistError) if cls.__module__.startswith("streamer.")}
    assert "NoVideoStreamError" in {cls.__name__ for cls in error_classes}  # An indirect subclass in another module.
    assert read_table("Code").keys() == {cls.code for cls in error_classes}
