from contextlib import closing

import cv2
from playwright.sync_api import expect

from streamer.demo_clip import GRACE
from tests.support.browser import open_view
from tests.support.captions import draw_frame, require_ocr_models
from tests.support.site import Site


def test_question_shows_its_caption(browser, make_castlist, tmp_path):
    cv2.imwrite(path := tmp_path / "still.png", draw_frame([(GRACE, 480, 200, 180)], [("GRACE HOPPER", 96, 420, 30)]))
    castlist = make_castlist(tmp_path / "library", ocr_models=require_ocr_models(), workers=1)
    with closing(Site(castlist)) as site, closing(browser.new_page()) as page:
        site.index_clip(path)
        open_view(page, site, "tag")
        expect(page.get_by_role("heading", name=f"Is this {GRACE}?")).to_be_visible()
        caption = page.get_by_role("link", name="Caption on screen: GRACE HOPPER")
        expect(caption.locator("img")).to_have_js_property("naturalHeight", 48)
