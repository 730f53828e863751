"""The public interface equals its committed snapshots. README.md in this directory says how to update them."""

import pytest

from tests.compatibility.public_interface import SNAPSHOT_DIRECTORY, describe_interface

SNAPSHOT_NAMES = ("client", "commands", "errors", "events", "metrics", "openapi", "operations", "outputs", "settings")


@pytest.fixture(scope="module")
def interface(make_castlist, tmp_path_factory):
    return describe_interface(make_castlist, tmp_path_factory.mktemp("interface"))


@pytest.mark.parametrize("name", SNAPSHOT_NAMES)
def test_interface_matches_snapshot(interface, name):
    expected = set((SNAPSHOT_DIRECTORY / f"{name}.txt").read_text(encoding="utf-8").splitlines())
    actual = set(interface[name])
    removed = [f"- {line}" for line in sorted(expected - actual)]
    added = [f"+ {line}" for line in sorted(actual - expected)]
    if removed or added:
        advice = "If the change is intended, run `python -m tests.compatibility.public_interface`."
        pytest.fail("\n".join([f"snapshots/{name}.txt differs:", *removed, *added, advice]), pytrace=False)
