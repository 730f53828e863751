"""A multi-page photo in the browser."""

from PIL import Image
from playwright.sync_api import expect

from streamer.media.types import FULL_FRAME_BOX
from streamer.media.video import read_frame
from tests.support.browser import open_view


def test_each_page_shows_only_its_own_faces(page, site, clip, tmp_path):
    frames = [read_frame(clip.path, time_s) for time_s in (0.5, 4.5)]
    first, second = (Image.fromarray(frame.render_region(FULL_FRAME_BOX, frame.size_px)[..., ::-1]) for frame in frames)
    first.save(tmp_path / "album.tif", save_all=True, append_images=[second])
    source_id = site.call("add", source=str(tmp_path / "album.tif"))["source"]["id"]
    site.wait_until_idle()
    open_view(page, site, "video", id=source_id)
    expect(page.locator(".overlay .box")).to_have_count(1)
    page.get_by_label("Page").fill("2")
    expect(page.locator(".overlay .box")).to_have_count(2)
