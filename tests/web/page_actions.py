"""Locators, actions and library queries that the browser tests share."""

import cv2
import pytest
from playwright.sync_api import expect

from streamer.demo_clip import SHOTS, render_image

ON_EVERY_DEVICE = pytest.mark.parametrize("device", ["desktop", "phone"])


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def get_timeline_lane(page, name):
    return page.get_by_role("region", name="Timeline").get_by_role("listitem").filter(has_text=name)


def click_correction(page, label):
    get_button(page.get_by_role("group", name="Corrections"), label).click()


def submit_name(page, name):
    page.get_by_role("dialog").get_by_role("combobox").fill(name)
    page.keyboard.press("Enter")


def drop_photo(page, selector):
    """Dispatch a drop event with a photo of Grace Hopper to the element at `selector`."""
    jpeg = cv2.imencode(".jpg", render_image(SHOTS[1], 0.5))[1]
    transfer = page.evaluate_handle(
        """bytes => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], "dropped.jpg"));
            return transfer;
        }""",
        jpeg.ravel().tolist(),
    )
    page.dispatch_event(selector, "drop", {"dataTransfer": transfer})


def wait_for_question(page):
    """Wait until the page accepts an answer, and return the track id of its question."""
    name_field = page.get_by_role("combobox", name="Name")
    if page.evaluate("matchMedia('(pointer: coarse)').matches"):
        expect(page.locator(".question:visible:not([aria-busy])")).to_have_count(1)
        name_field.focus()  # The page leaves a touch screen's keyboard closed.
    expect(name_field).to_be_focused()
    expect(page.locator(".question")).not_to_have_attribute("aria-busy", "true")
    return int(page.locator(".question").get_attribute("data-track"))


def list_track_ids(site, name):
    """Return the track ids of the person `name`, in the order of the person view."""
    return [track["id"] for track in site.call("tracks", person=name, order="least_certain")["tracks"]]


def get_track(site, track_id):
    return site.call("tracks", track=track_id)["tracks"][0]
