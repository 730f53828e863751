import re
from pathlib import Path
from typing import get_args

import pytest

from streamer.errors import SettingsError
from streamer.settings import AbsolutePath, Settings, load_settings
from tests.support.paths import PROJECT_ROOT


@pytest.fixture
def load_config(tmp_path):
    def write_and_load(text, encoding="utf-8", **options):
        (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "config.yaml", **options)

    return write_and_load


def test_config_yaml_lists_every_setting_with_its_default():
    text = (PROJECT_ROOT / "config.yaml").read_text()
    assert re.findall(r"^(\w+):", text, re.MULTILINE) == list(Settings.model_fields)
    assert load_settings(PROJECT_ROOT / "config.yaml") == Settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("workers: 2\nlerner: gp\n", "line 2: there is no setting lerner; did you mean learner"),
        ("\n\nhttp_port: 70000\n", "line 3: http_port: .* 65535"),
        ("learner: svm\n", "line 1: learner: .*'openset'"),
        ("workers: 1\nworkers: 2\n", "line 2: workers is already set on line 1"),
        ("workers = 2\n", "line 1: write each setting as"),
        ("exclude: [a\n", r"line \d"),
        ('library: "C:\\Users\\ada"\n', "line 1: .* in single quotes"),
        ("learner: gp\nworkers:2\nhints: no\n", "line 2: .* a space after the colon"),
        ("hints: no\nexclude: [*.gif, raw]\n", r"line 2: .* put a value that has \* .* in single quotes"),
        ("hints: no\nexclude:\n\t- raw\n", "line 3: .* indent with spaces"),
        ("text_encoding: ansii\n", "line 1: text_encoding: 'ansii' is not a text encoding"),
        ("text_encoding: base64\n", "line 1: text_encoding: 'base64' is not a text encoding"),
    ],
)
def test_error_names_line_and_cause(load_config, text, message):
    with pytest.raises(SettingsError, match=message):
        load_config(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_load_settings_accepts_windows_formatting(load_config, encoding):
    text = "# Réglages de l'été\r\n\r\nLearner:\tGP\r\nHTTP-Port: 0750\r\nexclude: Vidéos privées\r\n"
    settings = load_config(text, encoding)
    assert (settings.learner, settings.http_port, settings.exclude) == ("gp", 750, ["Vidéos privées"])


def test_legacy_encoding_error_names_file_and_remedy(load_config):
    with pytest.raises(SettingsError, match=r"config\.yaml: .* byte offset \d+; save the file as UTF-8"):
        load_config("exclude: Vidéos privées\n", "cp1252")


def test_precedence_is_options_then_environment_then_file(load_config, monkeypatch):
    monkeypatch.setenv("CASTLIST_WORKERS", "3")
    monkeypatch.setenv("CASTLIST_HTTP_PORT", "3")
    monkeypatch.setenv("CASTLIST_EXCLUDE", "*.gif, raw")
    settings = load_config("workers: 2\nhttp_port: 2\nquiet_s: 2.5\n", http_port=4)
    assert (settings.quiet_s, settings.workers, settings.http_port) == (2.5, 3, 4)
    assert settings.exclude == ["*.gif", "raw"]


def test_error_names_environment_variable(load_config, monkeypatch):
    monkeypatch.setenv("CASTLIST_WORKERS", "many")
    with pytest.raises(SettingsError, match="CASTLIST_WORKERS"):
        load_config("")


@pytest.mark.parametrize(
    "key",
    [
        key
        for key, field in Settings.model_fields.items()
        if field.annotation is Path or AbsolutePath in get_args(field.annotation)
    ],
)
def test_relative_path_is_resolved_against_config_directory(load_config, tmp_path, key):
    assert getattr(load_config(f"{key}: relative\n"), key) == tmp_path / "relative"
