"""Writes subtitles, and videos that contain them."""

import subprocess

from tests.support.programs import require_program


def format_srt(cues):
    """Return SRT for `cues`, which are tuples of a text, a start and an end in whole seconds."""

    def format_time(time_s):
        return f"00:{time_s // 60:02}:{time_s % 60:02},000"

    return "".join(
        f"{number}\n{format_time(start_s)} --> {format_time(end_s)}\n{text}\n\n"
        for number, (text, start_s, end_s) in enumerate(cues, 1)
    )


def mux_subtitles(video_path, output_path, subtitles, codec_name, chapters=()):
    """Copy a video with the text `subtitles` as a stream, and with `chapters` in the form of `format_srt`'s cues."""
    metadata = ";FFMETADATA1\n" + "".join(
        f"[CHAPTER]\nTIMEBASE=1/1\nSTART={start_s}\nEND={end_s}\ntitle={title}\n" for title, start_s, end_s in chapters
    )
    input_paths = [output_path.with_name(".subtitles"), output_path.with_name(".metadata")]
    for path, text in zip(input_paths, (subtitles, metadata), strict=True):
        path.write_text(text)
    inputs = [argument for path in (video_path, *input_paths) for argument in ("-i", path)]
    options = ["-map", "0:v", "-map", "1:s", "-map_chapters", "2", "-c:v", "copy", "-c:s", codec_name]
    subprocess.run([require_program("ffmpeg"), "-nostdin", "-v", "error", *inputs, *options, output_path], check=True)
