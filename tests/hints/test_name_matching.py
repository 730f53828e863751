import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.hints.name_matching import Mention, NameMatcher, build_search_keys, fold_text


def find_names(names, text):
    """Return the `names` that `text` mentions, with "?" appended to an ambiguous one."""
    matcher = NameMatcher({name: person_id for person_id, name in enumerate(names)})
    return [names[person_id] + "?" * ambiguous for person_id, ambiguous in matcher.find_mentions(text)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Ada Lovelace", "Ada_Lovelace interview 2019"),
        ("Ada Lovelace", "best_of_ada_lovelace"),
        ("Ada Lovelace", "ADA-LOVELACE.final"),
        ("Ada Lovelace", "TalkWithAdaLovelace2019"),
        ("Ada Lovelace", "adalovelace"),
        ("Ada Lovelace", "Lovelace, Ada"),
        ("Ada Lovelace", "Ada Lovelace’s engine"),
        ("Ada Lovelace", "Ａｄａ　Ｌｏｖｅｌａｃｅ"),
        ("Lovelace, Ada", "Ada Lovelace"),
        ("Vincent van Gogh", "van Gogh, Vincent"),
        ("Ada", "l'anniversaire d'Ada"),
        ("Ada", "Ada2019"),
        ("Zoë", "ZOE at school"),
        ("Zoe", "Zoe\u0308"),
        ("Søren Wałęsa", "soren walesa"),
        ("Jürgen Weiß", "JUERGEN_WEISS"),
        ("Işık", "ISIK"),
        ("Conan O'Brien", "conan obrien"),
        ("O'Brien", "O’BRIEN live"),
        ("Leonardo DiCaprio", "Leonardo Di Caprio"),
        ("Mary-Jane", "mary jane"),
        ("Пётр", "интервью_петр"),
        ("Οδυσσέας", "ΟΔΥΣΣΕΑΣ"),
        ("山田 太郎", "山田太郎さんのインタビュー"),
        ("山田太郎", "山田 太郎"),
        ("王芳", "采访王芳2019"),
        ("김민수", "김민수와 함께"),
        ("สมชาย", "สัมภาษณ์สมชายวันนี้"),
        ("محمد", "لقاء مُحَمَّد"),
        ("सीता", "सीता का जन्मदिन"),
    ],
)
def test_name_matches_spelling_variant(name, text):
    assert find_names([name], text) == [name]
    assert any(key in fold_text(text) for key in build_search_keys(name))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Ann", "Anniversary"),
        ("Ann", "Joanna"),
        ("Ada", "CANADA"),
        ("Alice", "a lice comb"),
        ("Don", "Don't look"),
        ("Donald", "McDonald farm"),
        ("Angelo", "D'Angelo"),
        ("アン", "アンケート"),
        ("राम", "रामायण"),
        ("George Best", "best of 2019"),
        ("Vincent van Gogh", "camper van"),
        ("🙂", "🙂"),
    ],
)
def test_name_does_not_match_inside_word(name, text):
    assert find_names([name], text) == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("May", "May 2012"),
        ("Paris", "Trip to Paris"),
        ("Wednesday", "wednesday"),
        ("Will", "it will rain"),
        ("Марта", "8 марта"),
        ("Louise", "Lake Louise"),
        ("Ada", "7f3ada91c"),
        ("An Na", "Anna"),
        ("Ada Lovelace", "Ada interview"),
        ("George W Bush", "George Bush"),
        ("Ann Lee", "Ann\nLee"),
        ("あい", "あいさつ"),
    ],
)
def test_weak_match_is_ambiguous(name, text):
    assert find_names([name], text) == [name + "?"]


@pytest.mark.parametrize(
    ("names", "text", "expected"),
    [
        (["Ann", "Ann Lee"], "Ann Lee", ["Ann Lee"]),
        (["Ann", "Ann Lee"], "Lee, Ann", ["Ann Lee"]),
        (["Ann", "Ann Lee"], "Ann sings", ["Ann"]),
        (["Ann", "Ann Lee"], "Ann and Ann Lee", ["Ann", "Ann Lee"]),
        (["Lina", "Li Na"], "Lina", ["Lina"]),
        (["Lina", "Li Na"], "Li Na", ["Li Na"]),
        (["Paris", "Paris Hilton"], "Paris Hilton", ["Paris Hilton"]),
        (["José", "Jose"], "jose", ["José?", "Jose?"]),
        (["Ada Byron", "Ada King"], "Ada", ["Ada Byron?", "Ada King?"]),
        (["Ada Byron", "Ada King"], "Ada King, or just Ada", ["Ada Byron?", "Ada King"]),
        (["Ada Byron", "Alan Kay", "Alan Byron"], "Ada Byron, Alan Kay", ["Ada Byron", "Alan Kay"]),
        ([f"John {letter}son" for letter in "ABCDE"], "John", []),
    ],
)
def test_overlapping_names_are_resolved(names, text, expected):
    assert find_names(names, text) == expected


def test_two_names_of_one_person_give_one_unambiguous_mention():
    matcher = NameMatcher({"José": 7})
    matcher.add_name("Jose", 7)
    assert matcher.find_mentions("jose") == [Mention(7, False)]


FRAGMENTS = st.sampled_from([*"aAnN é'_-,1ßİü山ア\u0301\n", "Mc", "De", "n't", "Ann", "Lee", "ue"])
TEXTS = st.lists(FRAGMENTS, max_size=6).map("".join) | st.text(max_size=6)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(name=TEXTS, prefix=TEXTS, suffix=TEXTS, convert_case=st.sampled_from([str, str.lower, str.upper, str.title]))
def test_search_keys_have_no_false_negatives(name, prefix, suffix, convert_case):
    text = convert_case(prefix + name + suffix)
    assert not find_names([name], text) or any(key in fold_text(text) for key in build_search_keys(name))
