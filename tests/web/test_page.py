"""The page in a real browser, against the installed daemon."""

import re

import av
import cv2
import pytest
from playwright.sync_api import expect

from streamer.demo_clip import EILEEN, GRACE, SHOTS, render_image
from tests.support.browser import open_view
from tests.web.page_actions import (
    drop_photo,
    get_button,
    get_timeline_lane,
    get_track,
    list_track_ids,
    wait_for_question,
)

MARKUP = '<img src=x onerror="document.title=1"><b>Ada</b>'


def test_number_key_accepts_suggestion(page, site):
    open_view(page, site, "tag")
    wait_for_question(page)
    page.keyboard.type("Ada\n")
    expect(page.locator(".suggestions")).to_contain_text("Ada")
    track_id = wait_for_question(page)
    with page.expect_response("**/api/tag"):
        page.keyboard.press("1")
    assert (get_track(site, track_id)["person"], get_track(site, track_id)["named_by"]) == ("Ada", "answer")


def test_mislabeled_track_gets_recheck_question(model_directory, page, labeled_site):
    (mislabeled_id, *grace_ids), eileen_ids = list_track_ids(labeled_site, GRACE), list_track_ids(labeled_site, EILEEN)
    labeled_site.call("tag", tracks=grace_ids, name=GRACE)
    labeled_site.call("tag", tracks=[mislabeled_id, *eileen_ids], name=EILEEN)
    open_view(page, labeled_site, "tag")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Is this really {EILEEN}?")
    track_id = wait_for_question(page)
    with page.expect_response("**/api/reject"):
        page.keyboard.press("0")
    assert get_track(labeled_site, track_id)["person"] != EILEEN


def test_known_names_are_autocompleted(page, site):
    site.call("add_people", names=["Zoë Quist"])
    open_view(page, site, "tag")
    track_id = wait_for_question(page)
    page.keyboard.type("zoe")
    expect(page.get_by_role("option")).to_have_count(1)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(".outcome")).to_contain_text("Tagged Zoë Quist")
    assert get_track(site, track_id)["person"] == "Zoë Quist"


@pytest.mark.parametrize(("key", "op"), [("-", "ignore"), ("/", "not_a_face"), ("ArrowRight", "skip")])
def test_shortcut_keys_send_nameless_answers(page, site, key, op):
    open_view(page, site, "tag")
    track_id = wait_for_question(page)
    page.keyboard.press(key)
    expect(page.locator(".outcome")).not_to_be_empty()
    undo_reply = site.call("undo")
    assert (undo_reply["undone"], undo_reply["tracks"]) == (op, [track_id])


def test_undo_key_restores_question(page, site):
    open_view(page, site, "tag")
    track_id = wait_for_question(page)
    page.keyboard.type("Ada\n")
    expect(page.locator(".question")).not_to_have_attribute("data-track", str(track_id))
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".question")).to_have_attribute("data-track", str(track_id))
    assert site.call("status")["named_tracks"] == 0


def test_markup_in_name_is_escaped(page, site, track_id):
    site.call("tag", track=track_id, name=MARKUP)
    for view, params in [
        ("people", {}),
        ("person", {"name": MARKUP}),
        ("video", {"id": site.clip_id}),
        ("search", {"person": MARKUP}),
        ("screen-time", {}),
    ]:
        open_view(page, site, view, **params)
        expect(page.get_by_text(MARKUP, exact=True).first).to_be_visible()
        expect(page.locator("b, img[src=x]")).to_have_count(0)


@pytest.mark.parametrize(
    ("view", "params", "title"),
    [
        ("person", {"name": "Hedy"}, "Nobody has this name"),
        ("video", {"id": 10**6}, "No such source"),
        ("together", {"person": "Hedy"}, "That did not work"),
    ],
)
def test_empty_view_has_main_heading(page, site, view, params, title):
    open_view(page, site, view, **params)
    expect(page.get_by_role("heading", level=1)).to_have_text(title)


def test_people_list_loads_rows_and_faces_on_scroll(page, site, track_id):
    names = [f"Member {number}" for number in range(100)]
    rows = [{"name": name, "cover": track_id, "tracks": 1, "screen_time_s": 1} for name in names]

    def serve_page(route):
        after, limit = (route.request.post_data_json[key] for key in ("after", "limit"))
        route.fulfill(json={"people": rows[after : after + limit], "next": after + limit if not after else None})

    with page.route("**/api/people", serve_page):
        open_view(page, site, "people")
        cards = page.locator(".person-card")
        expect(cards.first.locator("img")).to_have_js_property("complete", True)
        expect(cards.nth(50).locator("img")).to_have_count(0)
        cards.nth(50).scroll_into_view_if_needed()
        expect(cards.nth(50).locator("img")).to_be_visible()
        expect(cards).to_have_count(len(names))


def test_together_view_paginates_to_last_pair(page, site):
    pairs = [{"people": ["Ada", f"Guest {index}"], "together_s": 500 - index, "sources": 1} for index in range(130)]
    with page.route(
        "**/api/together", lambda route: route.fulfill(json={"pairs": pairs[: route.request.post_data_json["limit"]]})
    ):
        open_view(page, site, "together")
        for last_index in (59, 119, 129):
            page.locator(".bar-row").nth(last_index).scroll_into_view_if_needed()
        expect(page.locator(".bar-row .who")).to_have_text([f"Ada and Guest {index}" for index in range(130)])


def test_search_view_suggests_people(page, labeled_site):
    open_view(page, labeled_site, "search")
    get_button(page, GRACE).click()
    expect(page.locator(".scene-card").first).to_contain_text(GRACE)


def test_search_result_marks_missing_file(page, labeled_site):
    reply = labeled_site.call("find", people=[GRACE])
    reply["ranges"][0]["missing"] = True
    with page.route("**/api/find", lambda route: route.fulfill(json={"ok": True, **reply})):
        open_view(page, labeled_site, "search")
        get_button(page, GRACE).click()
        expect(page.locator(".scene-card").first).to_contain_text("The file is missing")


def test_unauthorized_browser_gets_instructions(browser, site):
    with browser.new_context() as context:
        page = context.new_page()
        assert page.goto(site.url).status == 401
        expect(page.get_by_text("Open the link")).to_be_visible()


def test_cookie_is_not_sent_to_other_ports(page, site):
    page.goto(site.login_url)
    assert site.token not in page.url
    assert page.context.cookies(page.url) and not page.context.cookies("http://127.0.0.1:1/")


def test_lane_click_seeks_video(page, labeled_site):
    open_view(page, labeled_site, "video", id=labeled_site.clip_id)
    bars = get_timeline_lane(page, GRACE).locator(".bars")
    bars.click(position={"x": bars.bounding_box()["width"] * 3 / 12, "y": 10})
    expect(page.locator(".overlay .box")).to_have_text([GRACE])
    assert page.locator("video").evaluate("video => video.currentTime") == pytest.approx(3, abs=0.1)


def test_overlay_box_is_aligned_with_face(page, labeled_site, clip):
    open_view(page, labeled_site, "video", id=labeled_site.clip_id, t=5)
    box, video = page.locator(".overlay .box", has_text=EILEEN).bounding_box(), page.locator("video").bounding_box()
    left, top = (box["x"] - video["x"]) / video["width"], (box["y"] - video["y"]) / video["height"]
    width, height = box["width"] / video["width"], box["height"] / video["height"]
    assert clip.ground_truth.find_person(5, left, top, width, height) == EILEEN


def test_browser_without_h264_falls_back_to_stills(page, site, tmp_path):
    with av.open(tmp_path / "old.avi", "w") as container:
        stream = container.add_stream("mpeg4", 5, width=640, height=360)
        for frame in [
            *(av.VideoFrame.from_ndarray(render_image(SHOTS[0], step / 5), "bgr24") for step in range(5)),
            None,
        ]:
            container.mux(stream.encode(frame))
    source_id = site.call("add", source=str(tmp_path / "old.avi"))["source"]["id"]
    site.wait_until_idle()
    open_view(page, site, "library")
    page.evaluate("() => { MediaSource.isTypeSupported = () => false }")
    open_view(page, site, "video", id=source_id, t=0.4)
    expect(page.get_by_text("shown as stills")).to_be_visible()
    expect(page.get_by_alt_text("The picture at this moment")).to_have_js_property("naturalWidth", 640)
    expect(page.locator(".overlay .box")).to_have_count(1)


def test_photo_dropped_on_search_finds_person_and_is_not_stored(page, labeled_site):
    open_view(page, labeled_site, "search")
    expect(page.get_by_role("search")).to_be_visible()
    drop_photo(page, ".view-search")
    expect(page.get_by_text(f"This looks like {GRACE}")).to_be_visible()
    assert not labeled_site.call("sources", kind="photo", contains="dropped")["sources"]


def test_photo_dropped_on_library_is_indexed(page, site):
    open_view(page, site, "library")
    expect(page.locator(".scene-card")).to_have_count(1)
    drop_photo(page, ".view-library")
    expect(page.get_by_role("link", name="dropped.jpg")).to_contain_text("1 appearance")


def test_sidecar_and_system_files_are_not_uploaded(page, site):
    jpeg = cv2.imencode(".jpg", render_image(SHOTS[1], 0.5))[1].tobytes()
    files = {"IMG_1.AAE": b"<plist/>", "Thumbs.db": b"cache", "IMG_1.JPG": jpeg}
    open_view(page, site, "welcome")
    page.locator("input[type=file]").set_input_files(
        [{"name": name, "mimeType": "", "buffer": content} for name, content in files.items()]
    )
    expect(page.get_by_role("region", name="Progress")).to_contain_text("IMG_1.JPG")
    assert len(site.call("sources", contains="uploads")["sources"]) == 1


def test_pair_links_to_time_ranges_and_export(page, labeled_site):
    open_view(page, labeled_site, "together")
    page.get_by_role("link", name=GRACE).click()
    get_button(page, "Export…").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="EDL").click()
    assert "clip.mp4" in download.value.path().read_text()


def test_failed_source_shows_error_and_can_be_removed(page, site, tmp_path):
    (tmp_path / "broken.mp4").write_text("not a video")
    open_view(page, site, "status")
    get_button(page, "Add footage").click()
    page.get_by_label("Or name a folder").fill(f'"{tmp_path / "broken.mp4"}"')
    page.keyboard.press("Enter")
    failed_region = page.get_by_role("region", name="Failed")
    expect(get_button(failed_region, "Retry")).to_be_visible()
    expect(failed_region).to_contain_text(site.call("sources", state="failed")["sources"][0]["error"], ignore_case=True)
    get_button(failed_region, "Remove").click()
    get_button(page.get_by_role("dialog"), "Remove").click()
    expect(failed_region).to_be_hidden()


def test_failed_source_can_be_retried(page, site, tmp_path):
    path = tmp_path / "late.jpg"
    path.write_text("not a photo yet")
    site.call("add", source=str(path))
    open_view(page, site, "status")
    retry_button = get_button(page.get_by_role("region", name="Failed"), "Retry")
    expect(retry_button).to_be_visible()
    cv2.imwrite(path, render_image(SHOTS[3], 0))
    retry_button.click()
    expect(retry_button).to_be_hidden()
    site.wait_until_idle()
    assert site.call("sources", contains="late.jpg")["sources"][0]["state"] == "done"


def test_phone_viewport_has_no_horizontal_overflow(page, labeled_site):
    page.set_viewport_size({"width": 360, "height": 700})
    for view, params in [
        ("person", {"name": GRACE}),
        ("video", {"id": labeled_site.clip_id}),
        ("search", {"person": GRACE}),
    ]:
        open_view(page, labeled_site, view, **params)
        expect(page.locator(".face").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_page_reconnects_after_daemon_restart(page, site, track_id):
    open_view(page, site, "people")
    expect(page.get_by_text("No names yet")).to_be_visible()
    with site.restart_daemon():
        expect(page.get_by_text("The daemon is not answering")).to_be_visible()
    site.call("tag", track=track_id, name="Ada")
    expect(page.locator(".person-card")).to_have_text([re.compile("Ada")])
    expect(page.get_by_text("The daemon is not answering")).to_be_hidden()
