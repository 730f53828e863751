import pytest

from streamer.errors import LimitError, UnreadableError
from streamer.files import MAX_TEXT_BYTES
from streamer.hints.tables import TableHint, read_cast_list, read_hints_table

ENCODING = "utf-8-sig"
CAST = ["Zoë Saldaña", "Søren Åberg"]
HINTS = [TableHint("a.mp4", "Zoë Saldaña"), TableHint("old, new", "Søren Åberg")]


@pytest.fixture
def write_file(tmp_path):
    def write_text(text, encoding="utf-8"):
        (tmp_path / "list").write_bytes(text.encode(encoding))
        return tmp_path / "list"

    return write_text


@pytest.mark.parametrize(
    ("names", "file_encoding", "text_encoding"),
    [
        (["Zoë Saldaña", "Søren Åberg"], "utf-8", ENCODING),
        *((["Zoë Saldaña", "Søren Åberg"], name, name) for name in ("utf-8-sig", "utf-16", "cp1252")),
        (["Иван Петров", "Мария Иванова"], "cp1251", "cp1251"),
        (["Łukasz Żółć", "Małgorzata Wałęsa"], "cp1250", "cp1250"),
        (["山田太郎", "鈴木花子"], "cp932", "cp932"),
    ],
)
def test_tables_are_decoded_with_text_encoding(write_file, names, file_encoding, text_encoding):
    assert read_cast_list(write_file("\r\n".join(names), file_encoding), text_encoding) == names
    table = "source,name\r\n" + "".join(f"a.mp4,{name}\r\n" for name in names)
    assert read_hints_table(write_file(table, file_encoding), text_encoding) == [
        TableHint("a.mp4", name) for name in names
    ]


@pytest.mark.parametrize("read_table", [read_cast_list, read_hints_table])
@pytest.mark.parametrize(("file_encoding", "cause"), [("cp1252", "0xeb at offset 20"), ("utf-16", "0xff at offset 0")])
def test_wrong_encoding_error_names_byte_and_setting(write_file, read_table, file_encoding, cause):
    with pytest.raises(UnreadableError, match=f"list: byte {cause}.*text_encoding"):
        read_table(write_file("source,name\na.mp4,Zoë\n", file_encoding), ENCODING)


def test_missing_file_error_names_path(tmp_path):
    with pytest.raises(UnreadableError, match=r"missing\.txt: No such file"):
        read_cast_list(tmp_path / "missing.txt", ENCODING)


def test_oversized_file_is_rejected(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    with pytest.raises(LimitError, match="64 MB"):
        read_cast_list(tmp_path / "large", ENCODING)


@pytest.mark.parametrize(
    "text",
    [
        "Zoë Saldaña\nSøren Åberg",
        "\r  Zoë\u00a0Saldaña \r\r# a comment\rSøren Åberg\rZOË SALDAÑA\r",
        "Cast of the spring play\n---\n- Zoë Saldaña\n- Søren Åberg\n",
        "Hosts:\n1. Zoë Saldaña\nActors\n2. Søren Åberg\n",
        "Spring play\n\nName\nZoë Saldaña\nSøren Åberg\n",
        "Zoë Saldaña,,\n,,\nSøren Åberg,,\n",
        "Cast;;\n;;\nRole;NAME;Notes\nhost;Zoë Saldaña;a, b, c, d\nguest;Søren Åberg;\nextra;;\n",
        "•\tZoë Saldaña\n\u2013 Søren Åberg\n",
        "1.\tZoë Saldaña\n2.Søren Åberg\n",
        "1\tZoë Saldaña\n2\tSøren Åberg\n",
        "| Name | Role |\n|:--|---|\n| Zoë Saldaña | host |\n| Søren Åberg | guest |\n",
        "Name,Surname\nZoë,Saldaña\nSøren Åberg,Åberg\n",
        "Name,First name,Last name\nZoë Saldaña,,\n,Søren,Åberg\n",
        "Full name,First name\nZoë Saldaña,Zo\nSøren Åberg,Søren\n",
        "Name,Last name\nZoë Saldaña,Saldana\nSøren Åberg,Aberg\n",
        "Person,Name\n1,Zoë Saldaña\n2,Søren Åberg\n",
        "First name\tSurname\nZoë\tSaldaña\nSøren\tÅberg\n",
    ],
)
def test_cast_list_formats_give_same_names(write_file, text):
    assert read_cast_list(write_file(text), ENCODING) == CAST


def test_cast_list_keeps_surname_first_names(write_file):
    assert read_cast_list(write_file("Lovelace, Ada\nvan Gogh, Vincent\n"), ENCODING) == [
        "Lovelace, Ada",
        "van Gogh, Vincent",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Ada, Bob\n", "line 1: several values"),
        ("Cy\nAda Lovelace,Host\n", "line 2: several values"),
        ('"Ada\nBob\nCy\n', "closing quote"),
        ("Ada\n" + "x" * 201, "line 2: a name has up to 200"),
        ("name\n", "no names"),
        ("", "no names"),
        ("Ada\tHost\nBob\tGuest\n", "line 1: several values"),
        ("name,role\nLovelace, Ada,Host\n", "line 2: too many values"),
        ("Ada\x7f\n", "line 1: .* control character"),
        ("{\\rtf1\\ansi\nAda\\\nBob}", "rich text"),
    ],
)
def test_ambiguous_cast_list_is_rejected(write_file, text, cause):
    with pytest.raises(UnreadableError, match=cause):
        read_cast_list(write_file(text), ENCODING)


@pytest.mark.parametrize(
    "text",
    [
        'source,name\na.mp4,Zoë Saldaña\n"old, new",Søren Åberg\n',
        'a.mp4, Zoë Saldaña\n"old, new", Søren Åberg',
        "Zoë Saldaña\ta.mp4\nSøren Åberg\told, new\n",
        "sep=;\r\nSource;Name\r\na.mp4;Zoë Saldaña\r\nold, new;Søren Åberg\r\n",
        "Who is where;;\n;;\nPerson;Notes;File name\nZoë Saldaña;x;a.mp4\n;;\nN/A;;b.mp4\nSøren Åberg;;old, new\n",
        "| source | name |\n|---|---|\n| a.mp4 | Zoë Saldaña |\n| old, new | Søren Åberg |\n",
        "Name;Path;People\nThe talk;a.mp4;Zoë Saldaña\nThe rest;old, new;Søren Åberg\n",
        "File;Name;People\na.mp4;Zoë Saldaña;1\nold, new;Søren Åberg;2\n",
        "My hints\n\na.mp4;Zoë Saldaña;\nold, new;Søren Åberg;\na.mp4;Zoë Saldaña;\n",
    ],
)
def test_hints_table_formats_give_same_hints(write_file, text):
    assert read_hints_table(write_file(text), ENCODING) == HINTS


def test_directory_and_file_columns_are_joined(write_file):
    text = "folder,file,name\n2019,a.mp4,Ada\n2020,a.mp4,Bob\n2021,,Cy\n"
    assert read_hints_table(write_file(text), ENCODING) == [
        TableHint("2019/a.mp4", "Ada"),
        TableHint("2020/a.mp4", "Bob"),
        TableHint("2021", "Cy"),
    ]


@pytest.mark.parametrize(
    ("headings", "cells", "source"),
    [
        ("file,path", "a.mp4,/videos/2019/", "/videos/2019/a.mp4"),
        ("file,path", "a.mp4,/videos/2019/a.mp4", "/videos/2019/a.mp4"),
        ("file,path", "a.mp4,Summer", "Summer/a.mp4"),
        ("video,path", "The talk,/videos/a.mp4", "/videos/a.mp4"),
        ("folder,photos", "Summer,12", "Summer"),
        ("file,folder", "talk,Summer", "talk"),
    ],
)
def test_source_is_resolved_from_two_candidate_columns(write_file, headings, cells, source):
    assert read_hints_table(write_file(f"{headings},name\n{cells},Ada\n"), ENCODING) == [TableHint(source, "Ada")]


def test_surname_is_not_appended_to_name_that_contains_it(write_file):
    text = "Name,Surname\n山田太郎,山田\nAda Lovelace-King,Lovelace\nJohn,Johnson\n"
    assert read_cast_list(write_file(text), ENCODING) == ["山田太郎", "Ada Lovelace-King", "John Johnson"]


def test_name_cell_is_split_at_semicolons(write_file):
    assert read_hints_table(write_file("file,people\na.mp4,Ada; Bob\n"), ENCODING) == [
        TableHint("a.mp4", "Ada"),
        TableHint("a.mp4", "Bob"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("source,name\na.mp4,Lovelace, Ada\n", "line 2: too many values"),
        ("source,name\na.mp4,Ada\n,Bob\n", "line 3: name 'Bob' needs a source"),
        ("Datei;Wer\na.mp4;Ada\n", "line 1: if these are headings"),
        ("a.mp4,Ada,host\n", "two columns"),
        ("source,name\n", "no hints"),
        ('source,name\na.mp4,"Ada Lovelace, Grace Hopper"\n', "line 2: put semicolons"),
        ("source,name\na.mp4,Ada\nb.mp4;Bob\n", "line 3: 'b.mp4;Bob' does not use the separator"),
        ("a.mp4,Ada\nb.mp4;Bob\nc.mp4,Cy\n", "line 2: 'b.mp4;Bob' does not use the separator"),
    ],
)
def test_ambiguous_hints_table_is_rejected(write_file, text, cause):
    with pytest.raises(UnreadableError, match=cause):
        read_hints_table(write_file(text), ENCODING)


@pytest.mark.parametrize(
    "text",
    [
        "source,name,start,end\na.mp4,Ada,65.5,3670\n",
        "Start time;End time;File;Person\r\n1:05,5;01:01:10;a.mp4;Ada\r\n",
        'clip,in,out,name\na.mp4,"00:01:05,500",61:10,Ada\n',
        "source\tname\tstart_s\tend (s)\na.mp4\tAda\t65.5 s\t3670s\n",
        "file,start,end,speaker\na.mp4,65.5,3670,Ada\n",
        "source,name,from,duration\na.mp4,Ada,1:05.5,1:00:04.5\n",
    ],
)
def test_time_columns_give_same_range(write_file, text):
    assert read_hints_table(write_file(text), ENCODING) == [TableHint("a.mp4", "Ada", 65.5, 3670)]


def test_empty_time_cell_leaves_range_open(write_file):
    hints = read_hints_table(write_file("source,name,start,end\na,Ada,5,\na,Bob,,5\na,Cy,,\n"), ENCODING)
    assert [(hint.start_s, hint.end_s) for hint in hints] == [(5, None), (None, 5), (None, None)]


@pytest.mark.parametrize(
    "columns", ["start,end\na,Ada,2019-05-01,2019-05-03", "duration\na,Ada,12", "time\na,Ada,14:30"]
)
def test_other_columns_are_not_time_ranges(write_file, columns):
    assert read_hints_table(write_file(f"source,name,{columns}\n"), ENCODING) == [TableHint("a", "Ada")]


@pytest.mark.parametrize(
    ("times", "message"),
    [("9,3", "before the start"), ("01:00:00:12,01:00:05:00", "HH:MM:SS"), ('"1,234",2000', "ambiguous")],
)
def test_invalid_time_error_names_line(write_file, times, message):
    with pytest.raises(UnreadableError, match=f"line 2: .*{message}"):
        read_hints_table(write_file(f"source,name,start,end\na.mp4,Ada,{times}\n"), ENCODING)
