import pytest

from streamer.cli.names import group_name_words


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("ada lovelace", ["ada lovelace"]),
        ("Ada Lovelace Grace Hopper", ["Ada Lovelace", "Grace Hopper"]),
        ("Ada Grace Hopper", ["Ada", "Grace Hopper"]),
        ("Mary Jane", ["Mary", "Jane"]),
        ("Mary Hedy Lamarr", ["Mary", "Hedy Lamarr"]),
    ],
)
def test_words_are_grouped_into_known_names(service, words, expected):
    service.call("add_people", names=["Ada", "Ada Lovelace", "Grace Hopper", "Mary", "Jane", "Mary Jane"])
    assert group_name_words(service.call, words.split()) == expected
