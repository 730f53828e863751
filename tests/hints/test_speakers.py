import pytest

from streamer.hints.speakers import Speaker, find_speakers
from streamer.media.subtitles import Cue


def find_in_texts(*texts):
    return find_speakers([Cue(index, index + 1, text) for index, text in enumerate(texts)])


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("ADA: Hello.", "Ada"),
        ("- ADA LOVELACE : Hello.", "Ada Lovelace"),
        (">> Ada Lovelace:\nHello.", "Ada Lovelace"),
        ("Yes.\n-DR. O'NEIL (whispering): No.", "Dr. O'Neil"),
        ("(sighs) ÉMILIE: Bonjour.", "Émilie"),
        ("Ludwig van Beethoven: Was?", "Ludwig van Beethoven"),
        ("ADA:Hello", "Ada"),
        ("ADA: 10 minutes.", "Ada"),
        ("ИВАН: Привет.", "Иван"),
        ("山田：こんにちは", "山田"),
        ("[Ada] Hello.", "Ada"),
        ("(Ada) Hello.", "Ada"),
        ("ada: hello.", "Ada"),
        ("- Yes. - ADA: No.", "Ada"),
        ("McCOY: Hello.", "McCoy"),
        ("ADAM DRIVER: Hello.", "Adam Driver"),
        ("ADA LOVELACE, MATHEMATICIAN: Hello.", "Ada Lovelace"),
        ("- [JAMES]\nHello.", "James"),
        *((f"[{name}]: Hello.", name) for name in ("Thomas", "Kelly", "Emily", "Fred", "Carl", "Carly", "Cara", "Ben")),
    ],
)
def test_label_names_speaker_of_its_cues(text, name):
    assert find_in_texts(text, "No label.", text) == [Speaker(name, ((0, 1), (2, 3)), is_uncertain=False)]


@pytest.mark.parametrize(
    "text",
    [
        *(f"{role}: Hello." for role in ("NARRATOR", "MAN", "ALL", "WOMAN 2", "MAN #1", "YOUNG WOMAN", "SPEAKER A")),
        *(f"{role}: Hello." for role in ("SPEAKER_00", "Q", "KIDS", "ADA & BOB", "ADA AND BOB", "ADA'S MOM", "MUSIC")),
        *(f"ADA {qualifier}: Hello." for qualifier in ("(V.O.)", "[on phone]", "(O.S.)", "ON TV", "V.O.")),
        *(f"[{sound}] Hello." for sound in ("laughs", "LAUGHING", "Music", "DOOR SLAMS", "Ada sighs", "In French")),
        *(f"[{sound}] Hello." for sound in ("Softly", "Chuckles", "CLAPPING", "Man", "Indistinct Chatter")),
        *(f"[{sound}] Hello." for sound in ("Gargles", "Tires Screeching", "Piano", "Verse", "Swedish")),
        *(f"({sound}) Hello." for sound in ("Applause", "Kaboom", "sighs", "Bell")),
        *(f"{role}: Hallo." for role in ("MANN", "JUNGER MANN", "MADRE", "VAN DRIVER", "PARTY GUEST")),
        *(f"{credit}: Ada" for credit in ("Untertitel", "Traducción", "Sous-titrage", "Reviewer", "Перевод", "翻译")),
        "ADA LOVELACE, ON PHONE: Hello.",
        "answer me: who?",
        "[Kaboom]",
        "[Kaboom]\n- Hello.",
        "Here is the thing: no.",
        "HERE IS THE THING: NO.",
        "Note: this is a test.",
        "Meet at 10:30.",
        "See https://example.org",
        "JOS�: Hola.",
    ],
)
def test_roles_sounds_and_dialogue_are_nobody(text):
    assert find_in_texts(text, text) == []


def test_voices_need_no_capitals():
    cues = [Cue(0, 1, "Hi.", ("ada lovelace", "Narrator")), Cue(1, 2, "Hi.", ("Default", "Bob (O.S.)"))]
    assert find_speakers(cues) == [Speaker("Ada Lovelace", ((0, 1),), is_uncertain=False)]


def test_capitalized_word_is_a_label_only_if_it_recurs():
    speakers = find_in_texts("Bonus: a gift.", "Ada: Hi.", "ADA: Bye.", "BOB: Bye.")
    assert [(speaker.name, len(speaker.time_ranges)) for speaker in speakers] == [("Ada", 2), ("Bob", 1)]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("text", ["Fun Fact: no.", "Spoiler Alert: he dies.", "Die Frage: warum?", "TIME: noon."])
def test_colon_in_unlabeled_subtitles_introduces_nobody(text, count):
    assert find_in_texts(*[text] * count, *["No label."] * 20) == []


@pytest.mark.parametrize("texts", [["LONDON: 1942"], ["LONDON: 1942", "BERLIN: 1945"], ["PLAN B: RUN."]])
def test_forced_subtitles_introduce_nobody(texts):
    assert find_in_texts(*texts) == []


def test_unlisted_name_needs_recurrence_or_dense_labels():
    assert [speaker.name for speaker in find_in_texts(*["ZORBLAX: Hi."] * 2, *["No label."] * 20)] == ["Zorblax"]
    assert [speaker.name for speaker in find_in_texts("Zorblax Quux: Hi.")] == ["Zorblax Quux"]


def test_rare_labels_are_uncertain():
    assert [speaker.is_uncertain for speaker in find_in_texts("ADA: Hi.", *["No label."] * 9)] == [True]
    assert [speaker.is_uncertain for speaker in find_in_texts("ADA: Hi.", *["[music]", "MAN: Hi."] * 9)] == [False]
