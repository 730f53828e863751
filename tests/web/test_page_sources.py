"""Directories, exports, dropped files and error messages on the page."""

import csv
import json
import re
import shutil

import cv2
from playwright.sync_api import expect

from streamer.demo_clip import EILEEN, GRACE, SHOTS, render_image
from tests.support.browser import open_view
from tests.web.page_actions import ON_EVERY_DEVICE, drop_photo, get_button, submit_name, wait_for_question

pytestmark = ON_EVERY_DEVICE


def download_export(page, format_label, *, answers_only=False):
    """Export the view's selection, and return the name and the text of the file."""
    get_button(page, "Export…").click()
    page.get_by_label("Answers only").set_checked(answers_only)
    with page.expect_download() as download:
        page.get_by_role("button", name=re.compile(f"^{format_label}")).click()
    get_button(page.locator(".toast", has_text="Exported"), "Dismiss").click()
    return download.value.suggested_filename, download.value.path().read_text(encoding="utf-8-sig")


def test_directory_is_opened_searched_and_unwatched(page, labeled_site, tmp_path):
    directory = tmp_path / "Summer trip"
    directory.mkdir()
    cv2.imwrite(directory / "grace.jpg", render_image(SHOTS[1], 0.5))
    labeled_site.call("add", source=str(directory))
    track_count = labeled_site.wait_until_idle()["tracks"]
    open_view(page, labeled_site, "search", person=GRACE)
    scope_field = page.get_by_label("In folder or file")
    expect(page.locator("datalist option")).to_have_attribute("value", "Summer trip")
    scope_field.fill("Winter")
    scope_field.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("no folder or file named “Winter”")
    scope_field.fill("Summer trip")
    scope_field.press("Enter")
    expect(page.locator(".scene-card")).to_have_text([re.compile("grace.jpg")])

    open_view(page, labeled_site, "library")
    page.get_by_role("link", name="Summer trip").click()
    expect(page.locator(".scene-card")).to_have_text([re.compile("grace.jpg")])
    get_button(page, "Stop watching").click()
    expect(page.get_by_text("Not watched")).to_be_visible()
    assert labeled_site.call("sources", kind="folder")["sources"][0]["state"] == "done"
    get_button(page, "Dismiss").click()
    get_button(page, "Watch").click()
    expect(get_button(page, "Stop watching")).to_be_visible()
    get_button(page, "Remove").click()
    expect(page.get_by_role("list", name="What is erased")).to_contain_text(re.compile("grace.jpg.*1 appearance"))
    get_button(page, "Cancel").click()
    assert labeled_site.wait_until_idle()["tracks"] == track_count


def test_video_exports_markers_and_answers_only(page, labeled_site):
    open_view(page, labeled_site, "video", id=labeled_site.clip_id)
    file_name, text = download_export(page, "EDL Timeline markers")
    assert file_name == "clip.edl" and f"|M:{GRACE}" in text
    assert re.search(r'"Marker\.\d"', download_export(page, "OTIO The video with a marker")[1])
    for answers_only, expected in ((False, {"answer", "model"}), (True, {"answer"})):
        [source] = json.loads(download_export(page, "JSON", answers_only=answers_only)[1])["sources"]
        assert {track["named_by"] for track in source["tracks"] if track["person"]} == expected


def test_search_exports_subtitles_of_its_cut(page, labeled_site):
    open_view(page, labeled_site, "search", person=GRACE, mode="none")
    file_name, text = download_export(page, "SRT")
    assert file_name == f"Without {GRACE}.srt" and EILEEN in text and GRACE not in text


def test_search_by_photo_survives_back_and_exports(page, labeled_site):
    open_view(page, labeled_site, "search")
    expect(page.get_by_role("search")).to_be_visible()
    drop_photo(page, ".view-search")
    page.locator(".scene-card").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("clip.mp4")
    page.go_back()
    expect(page.get_by_text(f"This looks like {GRACE}")).to_be_visible()
    file_name, text = download_export(page, "CSV")
    assert file_name == "Matches of dropped.csv"
    assert len(list(csv.DictReader(text.splitlines()))) == page.locator(".scene-card").count() > 0


def test_photo_dropped_on_tag_is_indexed(page, site):
    open_view(page, site, "tag")
    wait_for_question(page)
    drop_photo(page, ".portrait")
    expect(page.get_by_text("Added 1 file.")).to_be_visible()
    site.wait_until_idle()
    assert [source["track_count"] for source in site.call("sources", contains="dropped")["sources"]] == [1]


def test_remark_follows_indexing(page, site):
    summary = {"worth_asking": False}

    def serve_questions(route):
        route.fulfill(json=route.fetch().json() | summary)

    with page.route("**/api/questions", serve_questions):
        open_view(page, site, "tag")
        track_id = wait_for_question(page)
        expect(page.get_by_text("You can stop here")).to_be_visible()
        page.keyboard.type("Ad")
        summary["worth_asking"] = True
        drop_photo(page, ".portrait")
        expect(page.get_by_text("Added 1 file.")).to_be_visible()
        expect(page.get_by_text("Your answer should name about")).to_be_visible()
        assert wait_for_question(page) == track_id
        expect(page.get_by_role("combobox", name="Name")).to_have_value("Ad")


def test_long_notice_takes_one_line_until_clicked(page, site):
    def serve_status(route):
        route.fulfill(json=route.fetch().json() | {"notices": ["The models are unavailable. " * 20]})

    with page.route("**/api/status", serve_status):
        open_view(page, site, "people")
        banner = page.locator(".banner")
        collapsed_height_px = banner.bounding_box()["height"]
        banner.click()
        assert collapsed_height_px < 50 < banner.bounding_box()["height"]


def test_retry_that_fails_again_gives_reason(page, site, tmp_path):
    (tmp_path / "broken.mp4").write_text("not a video")
    site.call("add", source=str(tmp_path / "broken.mp4"))
    site.wait_until_idle()
    open_view(page, site, "status")
    get_button(page, "Retry").click()
    expect(page.locator("#toasts")).to_contain_text("failed again")
    error = site.call("sources", state="failed")["sources"][0]["error"]
    expect(page.locator("#toasts")).to_contain_text(f"broken.mp4 failed again. {error}", ignore_case=True)


def test_validation_errors_use_labels_of_page(page, site):
    open_view(page, site, "video", id=site.clip_id, t=6.5)
    get_button(page, "Add someone…").click()
    for end_text, message in [
        ("0:02", re.escape("The end (0:02) must be at least the start (0:06.50)")),
        ("9:00", r"The end \(9:00\) exceeds the duration of "),
        ("9" * 15, r"The end must be at most \d+"),
    ]:
        page.get_by_label("To", exact=True).fill(end_text)
        submit_name(page, "Ada")
        expect(page.get_by_role("dialog").get_by_role("alert")).to_have_text(re.compile(f"^{message}"))


def test_copy_links_to_original(page, site, clip, tmp_path):
    copy_id = site.call("add", source=shutil.copy(clip.path, str(tmp_path / "copy.mp4")))["source"]["id"]
    site.wait_until_idle()
    open_view(page, site, "video", id=copy_id)
    page.get_by_role("link", name="Open the original").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("clip.mp4")


def test_views_have_no_horizontal_overflow(page, labeled_site, clip):
    for view in ("tag", "history", "review", "dismissed", "library"):
        open_view(page, labeled_site, view, name=GRACE, **{"in": str(clip.path.parent)})
        expect(page.locator(f".view-{view}").get_by_role("heading", level=1)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"], view
