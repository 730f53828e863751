"""Transcoded playback, full screen and face redaction in the page."""

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from streamer.demo_clip import EILEEN, GRACE, SHOT_DURATION_S, SHOTS, SIZE_PX, render_image
from tests.support.browser import open_view
from tests.support.daemon import wait_until
from tests.support.firefox import launch_firefox
from tests.support.video_factory import write_beep_video
from tests.web.page_actions import ON_EVERY_DEVICE, get_button

FRAME_RATE = 25
DURATION_S = 2 * SHOT_DURATION_S
ENTER_FULL_SCREEN_ON_CLICK = "node => { node.onclick = () => document.querySelector('video').requestFullscreen() }"
READ_CORNER_BGR = """video => {
    const context = new OffscreenCanvas(64, 36).getContext("2d");
    context.drawImage(video, 0, 0, 64, 36);
    return [...context.getImageData(1, 18, 1, 1).data.slice(0, 3)].reverse();
}"""
# Returns the box in fractions of the picture, which is letterboxed in the video element.
MEASURE_BOX = """box => {
    const video = document.querySelector("video");
    const [inner, outer] = [box, video].map((element) => element.getBoundingClientRect());
    const scale = Math.min(outer.width / video.videoWidth, outer.height / video.videoHeight);
    const [width, height] = [scale * video.videoWidth, scale * video.videoHeight];
    const [left, top] = [outer.left + (outer.width - width) / 2, outer.top + (outer.height - height) / 2];
    return [(inner.left - left) / width, (inner.top - top) / height, inner.width / width, inner.height / height];
}"""


@pytest.fixture(scope="module")
def broadcast_path(tmp_path_factory):
    """The first two shots of the demo clip, as MPEG-2 and AC-3 whose timestamps start at 10 minutes."""
    steps = np.linspace(0, 1, round(SHOT_DURATION_S * FRAME_RATE))
    return write_beep_video(
        tmp_path_factory.mktemp("playback") / "broadcast.ts",
        DURATION_S,
        size_px=SIZE_PX,
        codecs=("mpeg2video", "ac3"),
        images=[render_image(shot, progress) for shot in SHOTS[:2] for progress in steps],
        muxer_options={"output_ts_offset": "600"},
    )


def add_source(site, path):
    source_id = site.call("add", source=str(path))["source"]["id"]
    site.wait_until_idle()
    return source_id


def get_corner_bgr(time_s):
    return render_image(SHOTS[int(time_s / SHOT_DURATION_S)], 0)[185, 15]


def wait_for_frame(page, time_s):
    expect(page.locator("video")).to_have_js_property("readyState", 4)
    expect(page.locator("video")).to_have_js_property("seeking", False)
    assert page.locator("video").evaluate("video => video.currentTime") == pytest.approx(time_s, abs=0.01)


def assert_box_follows_picture(page, clip, time_s, name):
    """Check the shot that the video shows at `time_s`, and the position of the box on it."""
    wait_for_frame(page, time_s)
    np.testing.assert_allclose(page.locator("video").evaluate(READ_CORNER_BGR), get_corner_bgr(time_s), atol=20)
    expect(page.locator(".overlay .box")).to_have_count(1)
    left, top, width, height = page.locator(".overlay .box").evaluate(MEASURE_BOX)
    assert clip.ground_truth.find_person(time_s, left, top, width, height) == name


@ON_EVERY_DEVICE
def test_transcoded_video_plays_with_boxes_in_step(page, site, clip, broadcast_path):
    open_view(page, site, "video", id=add_source(site, broadcast_path), t=2.1)
    assert_box_follows_picture(page, clip, 2.1, GRACE)
    video = page.locator("video")
    video.evaluate("video => { video.currentTime = 1.9 }")
    assert_box_follows_picture(page, clip, 1.9, EILEEN)
    page.locator("h1").evaluate(ENTER_FULL_SCREEN_ON_CLICK)
    page.locator("h1").click()
    expect(page.locator(".overlay:popover-open .box")).to_be_visible()
    assert_box_follows_picture(page, clip, 1.9, EILEEN)
    page.evaluate("document.exitFullscreen()")
    expect(page.locator(":popover-open.overlay")).to_have_count(0)
    video.evaluate("video => { video.playbackRate = 2; video.muted = true; return video.play() }")
    expect(video).to_have_js_property("ended", True)
    assert video.evaluate("video => video.currentTime") == pytest.approx(DURATION_S, abs=0.1)
    assert video.evaluate("video => video.webkitAudioDecodedByteCount > 0")


def test_transcoded_video_plays_in_firefox(site, clip, broadcast_path, tmp_path):
    source_id = add_source(site, broadcast_path)
    with launch_firefox(tmp_path) as firefox:

        def evaluate(function, selector="video"):
            script = f"const element = document.querySelector(arguments[0]); return element && ({function})(element)"
            return firefox.driver.execute_script(script, [selector], sandbox=None)

        def assert_box_at(time_s, name):
            is_shown = "video => video.readyState > 1 && !video.seeking && video.currentTime"
            wait_until(lambda: evaluate(is_shown) == pytest.approx(time_s, abs=0.01))
            wait_until(lambda: np.allclose(evaluate(READ_CORNER_BGR), get_corner_bgr(time_s), atol=20))
            wait_until(lambda: (box := evaluate(MEASURE_BOX, ".box")) and find_person(time_s, *box) == name)

        find_person = clip.ground_truth.find_person
        firefox.driver.navigate(f"{site.login_url}#/video?id={source_id}&t=2.1")
        assert_box_at(2.1, GRACE)
        evaluate(ENTER_FULL_SCREEN_ON_CLICK, "h1")
        firefox.wait_for_element("//h1").click()
        firefox.wait_for_element("//*[@popover and contains(@class, 'overlay')]/*")
        evaluate("video => { video.currentTime = 1.9 }")
        assert_box_at(1.9, EILEEN)
        evaluate("video => { video.muted = true; video.play() }")
        wait_until(lambda: evaluate("video => video.ended"))
        assert evaluate("video => video.currentTime") == pytest.approx(DURATION_S, abs=0.1)
        assert evaluate("video => video.mozHasAudio")


def test_playable_video_is_not_transcoded(page, site, clip):
    open_view(page, site, "video", id=site.clip_id, t=1)
    assert_box_follows_picture(page, clip, 1, EILEEN)
    assert "api/media" in page.locator("video").get_attribute("src")


def test_seeks_in_long_video_keep_buffer_bounded(page, site, tmp_path):
    path = write_beep_video(tmp_path / "long.avi", 80, rate=2, codecs=("mpeg4",))
    open_view(page, site, "video", id=add_source(site, path))
    wait_for_frame(page, 0)
    for time_s in 70, 1:
        page.locator("video").evaluate("(video, timeS) => { video.currentTime = timeS }", time_s)
        wait_for_frame(page, time_s)
        assert page.locator("video").evaluate("video => video.buffered.length") == 1


@ON_EVERY_DEVICE
def test_redacted_photo_is_downloaded(page, site, model_directory, tmp_path):
    cv2.imwrite(str(tmp_path / "group.png"), original := render_image(SHOTS[2], 0))
    source_id = add_source(site, tmp_path / "group.png")
    for track in site.call("tracks", source=source_id, boxes=True)["tracks"]:
        site.call("tag", track=track["id"], name=EILEEN if track["boxes"][0][1] < 0.5 else GRACE)
    open_view(page, site, "video", id=source_id)
    get_button(page, "Blur faces…").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("radio", name="The chosen people", exact=True).check()
    get_button(dialog, "Export").click()
    expect(dialog.get_by_role("alert")).to_contain_text("at least one person")
    dialog.get_by_role("checkbox", name=GRACE).check()
    dialog.get_by_role("checkbox", name="Answers only").check()
    with page.expect_download() as download, page.expect_request("**/api/redactions") as request:
        get_button(dialog, "Export").click()
    assert request.value.post_data_json == {"source": source_id, "cover": [GRACE], "answers_only": True}
    assert download.value.suggested_filename == "group blurred.jpg"
    difference = cv2.absdiff(cv2.imread(str(download.value.path())), original)
    assert difference[125:165, 135:175].mean() < 5 < difference[145:185, 465:505].mean()
    expect(page.get_by_text("Voices, bodies and text are not covered")).to_be_visible()
