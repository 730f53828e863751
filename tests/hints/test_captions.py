import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.hints.caption_layout import TextLine, match_captions
from streamer.hints.caption_names import parse_caption_name

CENTER_FACE = (0.42, 0.15, 0.15, 0.35)
LEFT_FACE, RIGHT_FACE = (0.18, 0.2, 0.12, 0.28), (0.68, 0.2, 0.12, 0.28)


def create_line(text, left=0.15, top=0.78, height=0.05, is_static=True):
    return TextLine(text, (left, top, len(text) * height / 4, height), is_static)


def match_names(lines, *faces):
    matches = match_captions(lines, dict(enumerate(faces)))
    return {match.track_id: (match.name.name, match.is_certain) for match in matches if match.name.is_plausible}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Ada Lovelace", "Ada Lovelace"),
        ("► GRACE HOPPER | REAR ADMIRAL", "Grace Hopper"),
        ("Prof. Dr. Lise Meitner, Physikerin", "Lise Meitner"),
        ("SEN. JOHN H. GLENN (D-OH)", "John H. Glenn"),
        ("BARBARA MCCLINTOCK", "Barbara McClintock"),
        ("JOHANNES VAN DER WAALS", "Johannes van der Waals"),
        ("Willy Brandt SPD", "Willy Brandt"),
        ("Eileen Collins (she/her)", "Eileen Collins"),
        ("Jean-Paul Sartre - Philosophe", "Jean-Paul Sartre"),
        ("Sergej Koroljow", "Sergej Koroljow"),
        ("Gabriel García Márquez", "Gabriel García Márquez"),
        ("Wangari Maathai, Environment Minister", "Wangari Maathai"),
        ("山田 太郎さん", "山田 太郎"),
    ],
)
def test_name_is_extracted(line, expected):
    assert parse_caption_name(line) == (expected, True)


@pytest.mark.parametrize(
    "line",
    [
        *("BREAKING NEWS", "ADA LOVELACE WINS AWARD", "GRACE HOPPER RESIGNS", "Grace Hopper: we must act"),
        *("Directed by Alan Turing", "Photo: Alan Turing", "© Alan Turing", "Alan Turing.", "Alan Turing, wait!"),
        *("Victoria Station", "George Washington University", "John Smith, Mary Jones meet", "Prime Minister"),
        *("New York", "San Francisco", "@grace", "12:45", "", "今日天气"),
    ],
)
def test_other_text_is_not_a_plausible_name(line):
    name = parse_caption_name(line)
    assert name is None or not name.is_plausible


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text("AdaLE vn.,-'(|ßİ山々", max_size=20) | st.text(max_size=20))
def test_any_text_gives_a_name_with_letters_or_none(line):
    name = parse_caption_name(line)
    assert name is None or any(map(str.isalpha, name.name))


def test_lower_third_names_the_only_face():
    lines = [create_line("Grace Hopper"), create_line("Howard Aiken Fellow", top=0.84, height=0.035)]
    assert match_names(lines, CENTER_FACE) == {0: ("Grace Hopper", True)}


def test_bystander_makes_a_lower_third_uncertain():
    assert match_names([create_line("Grace Hopper")], CENTER_FACE, (0.2, 0.3, 0.04, 0.1)) == {
        0: ("Grace Hopper", False)
    }


def test_centered_name_without_a_plate_or_a_role_is_uncertain():
    line = create_line("Grace Hopper", 0.42)._replace(has_plate=False)
    assert match_names([line], CENTER_FACE) == {0: ("Grace Hopper", False)}
    assert match_names([line, create_line("Admiral", 0.42, 0.84)], CENTER_FACE) == {0: ("Grace Hopper", True)}


def test_lower_third_of_a_two_shot_names_nobody():
    assert match_names([create_line("Grace Hopper")], LEFT_FACE, RIGHT_FACE) == {}


def test_name_placed_under_one_of_two_faces_is_uncertain():
    assert match_names([create_line("Grace Hopper", 0.66)], LEFT_FACE, RIGHT_FACE) == {1: ("Grace Hopper", False)}


@pytest.mark.parametrize(
    "lines",
    [
        [create_line("Directed by", top=0.73), create_line("Grace Hopper")],
        [create_line("Bericht", top=0.73), create_line("Grace Hopper")],
        [create_line("Kamera", left=0.04), create_line("Grace Hopper")],
        [create_line("Grace Hopper"), create_line("On the phone", top=0.84)],
        [create_line("Court rules against", top=0.73), create_line("Grace Hopper")],
        [create_line("Grace Hopper"), create_line("Alan Turing", top=0.84)],
        [create_line("Grace Hopper", is_static=False)],
        [create_line("Grace Hopper", top=0.05)],
        [create_line("Elizabeth")],
    ],
)
def test_credits_headlines_and_tickers_name_nobody(lines):
    assert match_names(lines, CENTER_FACE) == {}


def test_each_tile_gets_its_name_and_a_tile_without_a_face_is_skipped():
    names = ["Grace Hopper", "Alan Turing", "Elizabeth", "Ada Lovelace", "John Glenn", "Eileen Collins"]
    corners = [(column / 3, row / 2) for row in range(2) for column in range(3)]
    lines = [create_line(name, x + 0.005, y + 0.46, 0.025) for name, (x, y) in zip(names, corners, strict=True)]
    faces = [(x + 0.13, y + 0.14, 0.08, 0.18) for x, y in corners]
    del faces[4], names[4]
    assert match_names(lines, *faces) == {index: (name, True) for index, name in enumerate(names)}
