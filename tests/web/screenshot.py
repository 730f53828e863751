"""Renders the README's screenshot from the demo clip: `python -m tests.web.screenshot`."""

import io
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from streamer.demo_clip import write_demo_clip
from tests.support.browser import launch_chromium, open_view
from tests.support.daemon import Castlist
from tests.support.paths import PROJECT_ROOT
from tests.support.site import Site

SCREENSHOT_PATH = PROJECT_ROOT / "docs" / "images" / "tag.png"


def answer_first_question(page, site, ground_truth):
    """Submit the name of the first person, and type the name of the second without submitting it."""

    def type_name():
        page.wait_for_selector(".framed:visible")
        track_id = int(page.locator(".question").get_attribute("data-track"))
        page.keyboard.type(site.find_true_name(track_id, ground_truth))

    open_view(page, site, "tag")
    type_name()
    page.keyboard.press("Enter")
    page.wait_for_selector(".suggestions button")
    type_name()
    page.get_by_text("1 person left to name").wait_for()


def main():
    with (
        TemporaryDirectory() as directory,
        closing(Site(Castlist(Path(directory, "library")))) as site,
        launch_chromium() as browser,
    ):
        ground_truth = write_demo_clip(Path(directory, "demo.mp4"))
        site.index_clip(Path(directory, "demo.mp4"))
        page = browser.new_page(viewport={"width": 1200, "height": 720})
        answer_first_question(page, site, ground_truth)
        Image.open(io.BytesIO(page.screenshot())).convert("RGB").save(SCREENSHOT_PATH, optimize=True)


if __name__ == "__main__":
    main()
