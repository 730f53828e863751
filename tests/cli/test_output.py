import pytest

from streamer.cli.output import format_time, print_table


def test_print_table_aligns_wide_and_combining_characters(capsys):
    print_table(("name", "tracks"), [("山田太郎", 1), ("Zoe\u0308", 20), (None, 3)])
    assert capsys.readouterr().out.splitlines() == [
        "NAME      TRACKS",
        "山田太郎  1",
        "Zoe\u0308       20",
        "          3",
    ]


def test_print_table_escapes_control_characters_and_keeps_long_cells(capsys):
    print_table(("path",), [("\x1b[2J[bold]" + "x" * 500,)])
    assert capsys.readouterr().out.splitlines() == ["PATH", "\\x1b[2J[bold]" + "x" * 500]


def test_print_table_without_rows_writes_only_to_stderr(capsys):
    print_table(("name",), [], "No tracks.")
    assert capsys.readouterr() == ("", "No tracks.\n")


@pytest.mark.parametrize(("time_s", "expected"), [(0, "0:00:00.0"), (59.96, "0:01:00.0"), (3723.5, "1:02:03.5")])
def test_format_time_carries_rounding_into_minutes(time_s, expected):
    assert format_time(time_s) == expected
