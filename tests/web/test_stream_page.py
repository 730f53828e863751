"""The page of a live stream, with a real camera."""

import re
from contextlib import ExitStack
from typing import NamedTuple

import pytest
from playwright.sync_api import expect

from streamer.demo_clip import EILEEN, SHOTS, render_image
from tests.support.browser import open_view
from tests.support.camera import Camera, run_media_server, write_camera_clip
from tests.support.daemon import wait_until
from tests.web.page_actions import get_button, submit_name

VIEWPORTS = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 844}}
MARKUP_NAME = "Front <b>door</b>"


class Door(NamedTuple):
    source_id: int
    camera_stack: ExitStack  # Closing it stops the camera.


@pytest.fixture
def door(site, tmp_path):
    """A stream in which a stranger has stood long enough to have a visit with a snapshot."""
    clip = write_camera_clip(tmp_path / "door.mp4", [render_image(SHOTS[0], 0.5)] * 5, 5)
    with run_media_server(tmp_path) as server, ExitStack() as camera_stack:
        camera_stack.enter_context(Camera(clip, server.get_rtsp_url("open")))
        source_id = site.call("add", source=server.get_rtsp_url("open"))["source"]["id"]
        wait_until(lambda: any(visit["snapshot"] for visit in site.call("visits")["visits"]))
        yield Door(source_id, camera_stack)


def wait_for_image(locator):
    wait_until(lambda: locator.evaluate("image => image.naturalWidth") > 0, "the image to load")


@pytest.mark.parametrize("viewport", VIEWPORTS)
def test_stranger_is_named_found_and_leaves(page, site, door, viewport, tmp_path):
    page.set_viewport_size(VIEWPORTS[viewport])
    open_view(page, site, "video", id=door.source_id)
    in_view, visits = page.get_by_role("region", name="In view"), page.get_by_role("region", name="Visits")
    expect(page.locator(".live .box")).to_have_text("Stranger")
    wait_for_image(page.get_by_alt_text("The latest frame"))
    expect(visits.get_by_role("heading")).to_have_text(re.compile("Today|Yesterday"))

    get_button(page, "Rename…").click()
    page.get_by_role("dialog").get_by_label("Name").fill(MARKUP_NAME)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP_NAME)

    in_view.get_by_role("button", name="Stranger").click()
    get_button(page.get_by_role("dialog"), "Name…").click()
    submit_name(page, EILEEN)
    expect(page.locator(".live .box")).to_have_text(EILEEN)
    expect(in_view.get_by_role("button")).to_have_text(EILEEN)
    expect(visits.get_by_role("button").first).to_contain_text(EILEEN)
    assert page.evaluate("document.documentElement.scrollWidth") <= VIEWPORTS[viewport]["width"]
    page.screenshot(path=tmp_path / "live.png", full_page=True)

    door.camera_stack.close()
    expect(page.get_by_title("1 stream down")).to_be_visible()
    expect(page.get_by_text("The stream delivers no frames.")).to_be_visible()
    expect(in_view.get_by_text("Nobody at this moment.")).to_be_visible()
    expect(in_view.get_by_role("button")).to_have_count(0)
    visits.get_by_label("Who").select_option("Strangers")
    expect(visits).to_contain_text("No visits")
    visits.get_by_label("Who").select_option(EILEEN)
    expect(visits.get_by_role("button").first).to_contain_text(EILEEN)
    page.screenshot(path=tmp_path / "down.png", full_page=True)
    visits.get_by_label("Day").fill("2020-01-01")
    expect(visits).to_contain_text("No visits")

    open_view(page, site, "search", person=EILEEN, source=door.source_id)
    result = page.locator(".scene-card").filter(has_text=MARKUP_NAME).first
    expect(result).to_contain_text(re.compile(r"\d:\d\d:\d\d.* – \d+:\d\d:\d\d"))
    result.click()
    wait_for_image(page.get_by_role("dialog", name=EILEEN).get_by_alt_text("Snapshot"))
    page.screenshot(path=tmp_path / "visit.png")
