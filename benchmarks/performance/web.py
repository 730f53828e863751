"""The latency of the web page in a library of 100,000 tracks: each HTTP request, and each view in Chromium."""

import argparse
import base64
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import PurePath
from urllib.parse import quote

import cv2
import numpy as np

from benchmarks.common.libraries import create_temporary_library
from benchmarks.common.measurement import measure_time
from benchmarks.common.reporting import Row, print_table
from benchmarks.performance.interfaces import call_over_http
from streamer.demo_clip import SHOTS, render_image
from streamer.protocol.replies import Call, Json
from tests.support.browser import CHROMIUM_PATH, launch_chromium, open_view
from tests.support.site import Site

REQUEST_REPEAT_COUNT = 20
VIEW_REPEAT_COUNT = 10
PAGE_SIZE = 60  # The limit that the page requests.
MAX_DISMISSED_GROUPS = 1000
DIRECTORY = "/videos/2000"  # It holds 1 in 25 of the synthetic videos.
ANSWER_TARGET_MS = 100
PAGE_TARGET_MS = 200
# Returns the time from a change of the URL fragment to the first frame that is drawn with the view's content.
MEASURE_VIEW_SCRIPT = """async ([fragment, selector]) => {
    const waitForFrame = () => new Promise(requestAnimationFrame);
    location.hash = "#/welcome";
    while (!document.querySelector(".view-welcome .row")) await waitForFrame();
    const start = performance.now();
    location.hash = fragment;
    while (!document.querySelector(selector)) await waitForFrame();
    await waitForFrame();
    return performance.now() - start;
}"""


def format_row(name: str, times_ms: list[float], target_ms: int) -> Row:
    """Return `name`, the median and 95th percentile of `times_ms`, and `target_ms`."""
    median_ms, p95_ms = np.percentile(times_ms, [50, 95])
    return [name, f"{median_ms:.0f}", f"{p95_ms:.0f}", target_ms]


def dismiss_tracks(call: Call) -> None:
    """Mark tracks of the unnamed groups as strangers and as not a face, so that their lists are not empty."""
    cover_ids = [group["cover"] for group in call("people", unnamed=True, limit=MAX_DISMISSED_GROUPS)["people"]]
    call("ignore", tracks=cover_ids[::2])
    call("not_a_face", tracks=cover_ids[1::4])


def measure_answers_ms(call: Call) -> Iterator[float]:
    """Yield the time to send an answer with a new name and to fetch the next question."""
    for index in range(REQUEST_REPEAT_COUNT):
        track_id = call("questions")["questions"][0]["track"]
        start_s = time.perf_counter()
        call("tag", track=track_id, name=f"New person {index}")
        call("questions")
        yield 1000 * (time.perf_counter() - start_s)


def build_page_requests(person_names: list[str], source_id: int) -> dict[str, tuple[str, Json]]:
    """Return the op and the fields of each request of the page, by description. It needs three `person_names`."""
    photo = base64.b64encode(cv2.imencode(".jpg", render_image(SHOTS[0], 0))[1].tobytes()).decode()
    page = {"limit": PAGE_SIZE}
    return {
        "Status": ("status", {}),
        "People": ("people", page),
        "People, filtered": ("people", {"contains": "son 1", **page}),
        "Unnamed groups": ("people", {"unnamed": True, **page}),
        "Name completion": ("names", {}),
        "A person's tracks": ("tracks", {"person": person_names[0], "order": "least_certain", **page}),
        "Library": ("sources", {"order": "newest", **page}),
        "A video's tracks": ("tracks", {"source": source_id}),
        "Search: one person": ("find", {"people": person_names[:1], **page}),
        **{
            f"Search: {mode} of three": ("find", {"people": person_names[:3], "mode": mode, **page})
            for mode in ("all", "any", "only", "none")
        },
        "Search by photo": ("find_photo", {"photo": photo, **page}),
        "Together": ("together", {}),
        "Question in a directory": ("questions", {"source": DIRECTORY}),
        "History": ("history", page),
        "Strangers": ("dismissed", {"kind": "ignore", **page}),
    }


def measure_requests(call: Call, person_names: list[str], source_id: int) -> Iterator[Row]:
    """Yield a row for an answer, and for each request of `build_page_requests`."""
    yield format_row("Answer and next question", list(measure_answers_ms(call)), ANSWER_TARGET_MS)
    for name, (op, fields) in build_page_requests(person_names, source_id).items():
        times_ms = [1000 * measure_time(call, op, **fields).wall_s for _ in range(REQUEST_REPEAT_COUNT)]
        yield format_row(name, times_ms, PAGE_TARGET_MS)


def measure_views(site: Site, person_name: str, source_id: int) -> Iterator[Row]:
    """Yield a row for each view of the page, opened in headless Chromium."""
    search_fragment = f"#/search?person={quote(person_name)}"
    views = {  # The URL fragment, and a CSS selector of the content.
        "Tag": ("#/tag", ".portrait"),
        "People": ("#/people", ".person-card"),
        "A person": (f"#/person?name={quote(person_name)}", ".tile"),
        "Library": ("#/library", ".scene-card"),
        "A video's timeline": (f"#/video?id={source_id}", ".bars"),
        "Search": (search_fragment, ".scene-card"),
        "Screen time": ("#/screen-time", ".bar-row"),
        "Together": ("#/together", ".bar-row"),
        "Status": ("#/status", ".chart"),
        "Tag in a directory": (f"#/tag?in={DIRECTORY}", ".portrait"),
        "Review": (f"#/review?name={quote(person_name)}", ".tile"),
        "History": ("#/history", ".history-row"),
        "Unnamed groups": ("#/people?unnamed=1", ".person-card"),
        "Strangers": ("#/dismissed?kind=ignore", ".tile"),
        "Hidden faces": ("#/dismissed?kind=not_a_face", ".tile"),
        "A directory": (f"#/library?in={DIRECTORY}", ".scene-card"),
        "Search in a directory": (f"{search_fragment}&mode=none&in={PurePath(DIRECTORY).name}", ".scene-card"),
    }
    with launch_chromium() as browser:
        page = browser.new_page()
        open_view(page, site, "welcome")
        for name, view in views.items():
            times_ms = [page.evaluate(MEASURE_VIEW_SCRIPT, list(view)) for _ in range(VIEW_REPEAT_COUNT)]
            yield format_row(name, times_ms, PAGE_TARGET_MS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tracks", type=int, default=100_000)
    parser.add_argument("--no-browser", action="store_true")
    options = parser.parse_args()
    with create_temporary_library(options.tracks) as castlist, closing(Site(castlist)) as site:
        call = partial(call_over_http, site.http)
        print(f"{site.wait_until_idle()['tracks']:,} tracks\n")
        # The people with the most screen time, who are the slowest to list and to search for.
        person_names = [person["name"] for person in call("people", limit=3)["people"]]
        source_id = call("tracks", limit=1)["tracks"][0]["source"]
        dismiss_tracks(call)
        columns = ["Median, ms", "p95, ms", "Target, ms"]
        print_table(["Request", *columns], measure_requests(call, person_names, source_id))
        if CHROMIUM_PATH and not options.no_browser:
            print()
            print_table(["View", *columns], measure_views(site, person_names[0], source_id))


if __name__ == "__main__":
    main()
