from playwright.sync_api import expect

from streamer.demo_clip import GRACE
from tests.support.browser import open_view
from tests.support.paths import PROJECT_ROOT
from tests.web.page_actions import click_correction, get_button


def test_portrait_is_enrolled_shown_as_evidence_and_deleted(page, site):
    open_view(page, site, "people")
    get_button(page, "Enroll a person…").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name").first.fill(GRACE)
    dialog.get_by_label("Portraits").set_input_files(PROJECT_ROOT / "LICENSE")
    get_button(dialog, "Enroll").click()
    expect(dialog.get_by_role("alert")).to_contain_text("“LICENSE”: the photo cannot be read")
    dialog.get_by_label("Portraits").set_input_files(PROJECT_ROOT / "streamer/portraits/grace_hopper.webp")
    get_button(dialog, "Enroll").click()

    page.get_by_role("checkbox").first.click()
    click_correction(page, "Why this name?")
    expect(dialog.get_by_role("listitem")).to_contain_text("Portrait")
    page.keyboard.press("Escape")
    get_button(page.get_by_role("region", name="Portraits"), "Delete…").click()
    get_button(dialog, "Delete").click()
    expect(page.get_by_role("heading", name="Unnamed", exact=True)).to_be_visible()
    assert site.call("portraits")["portraits"] == []
    assert site.call("names")["names"] == []
