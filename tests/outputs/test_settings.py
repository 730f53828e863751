import pytest

from streamer.errors import SettingsError
from streamer.outputs.mqtt_connection import load_tls_context
from streamer.settings import Settings, load_settings


@pytest.fixture
def load_config(tmp_path):
    def write_and_load(text):
        (tmp_path / "config.yaml").write_text(text)
        return load_settings(tmp_path / "config.yaml")

    return write_and_load


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("broker.local", ("broker.local", 1883, False, None)),
        (" MQTTS://broker/ ", ("broker", 8883, True, None)),
        ("mqtt://[::1]:1884", ("::1", 1884, False, None)),
        ("mqtt://ada:a@b/c#d%25@10.0.0.2", ("10.0.0.2", 1883, False, "a@b/c#d%")),
    ],
)
def test_broker_url_is_parsed(url, expected):
    broker = Settings(mqtt_url=url).mqtt_url
    assert (
        broker.host,
        broker.port,
        broker.uses_tls,
        broker.password and broker.password.get_secret_value(),
    ) == expected


@pytest.mark.parametrize(
    "value",
    [
        "http://a/x,y, https://b",
        '["http://a/x,y", {"url": "https://b", "secret": null}]',
        ["http://a/x,y", {"URL": "https://b", "timeout-s": "3"}],
    ],
)
def test_webhooks_accept_each_spelling(value):
    assert [item.url.get_secret_value() for item in Settings(webhooks=value).webhooks] == ["http://a/x,y", "https://b"]


@pytest.mark.parametrize("value", ["presence", "Presence.*", "presence.", "presence.started, presence.ended"])
def test_topic_patterns_are_expanded(value):
    assert Settings(mqtt_topics=value).mqtt_topics == ["presence.ended", "presence.started"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mqtt_url: http://ada:Sesame@broker", "line 1: mqtt_url: must be mqtt://host"),
        ("mqtt_url: mqtt://ada:Sesame@broker:0", "port from 1 to 65535"),
        ("mqtt_prefix: home/#", "mqtt_prefix: must consist of"),
        ("mqtt_topics: presense.*", "matches no event topic"),
        ("webhooks: ftp://host/Sesame", "webhooks: item 1: url: must be an http"),
        ("webhooks: http://ada:Sesame/1@host", "percent-encode"),
        ("webhooks: [http://a, {url: http://b, secret Sesame: x}]", "item 2 has an unknown key"),
        ("webhooks: [{secret: Sesame}]", "item 1: url: Field required"),
        ("webhooks: [http://a/Sesame, http://ada:x@a/Sesame]", "same url"),
    ],
)
def test_error_names_cause_and_no_secret(load_config, text, message):
    with pytest.raises(SettingsError, match=message) as error_info:
        load_config(text)
    assert "Sesame" not in str(error_info.value)


def test_repr_has_no_secret():
    webhook = {"url": "http://a/Sesame", "secret": "Sesame"}
    assert "Sesame" not in repr(Settings(mqtt_url="ada:Sesame@broker", mqtt_password="Sesame", webhooks=[webhook]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mqtt_url": "broker", "mqtt_tls_ca": "ca.pem"}, "must start with mqtts://"),
        ({"mqtt_url": "mqtts://broker", "mqtt_tls_ca": "missing.pem"}, "cannot load mqtt_tls_ca .* No such file"),
        ({"mqtt_url": "mqtts://broker", "mqtt_tls_cert": __file__}, "cannot load mqtt_tls_cert"),
        ({"mqtt_url": "mqtts://broker", "mqtt_tls_key": "key.pem"}, "needs mqtt_tls_cert"),
    ],
)
def test_invalid_tls_settings_are_refused(settings, message):
    with pytest.raises(SettingsError, match=message):
        load_tls_context(Settings(**settings))
