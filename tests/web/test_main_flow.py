"""The path of a new user from an upload to a search, in Chromium and in Firefox."""

import re

from playwright.sync_api import expect

from streamer.demo_clip import EILEEN, GRACE
from tests.support.firefox import ENTER_KEY, launch_firefox
from tests.web.page_actions import (
    ON_EVERY_DEVICE,
    click_correction,
    get_button,
    get_timeline_lane,
    list_track_ids,
    wait_for_question,
)


@ON_EVERY_DEVICE
def test_main_flow_in_chromium(page, empty_site, clip):
    """Upload the clip, answer every question, correct and review a person, undo, and search."""
    page.goto(empty_site.login_url)
    page.locator("input[type=file]").set_input_files(clip.path)
    expect(page.get_by_role("region", name="Progress")).to_contain_text(re.compile(r"clip\.mp4\d+ appearances"))
    empty_site.wait_until_idle()
    page.get_by_role("link", name="Start naming").click()

    while empty_site.call("questions")["questions"]:
        answer_count = empty_site.call("status")["answers"]
        track_id = wait_for_question(page)
        name = empty_site.find_true_name(track_id, clip.ground_truth)
        page.keyboard.type(f"{name}\n" if name else "/")
        expect(page.locator(".question")).not_to_have_attribute("data-track", str(track_id))
        assert empty_site.call("status")["answers"] == answer_count + 1
    expect(page.get_by_role("heading", name="No more questions", level=1)).to_be_visible()

    page.get_by_role("link", name="See the people").click()
    page.get_by_role("link", name=GRACE).click()
    checkboxes = page.get_by_role("checkbox")
    track_count = len(list_track_ids(empty_site, GRACE))
    expect(checkboxes).to_have_count(track_count)
    checkboxes.first.check()
    click_correction(page, "Not this person")
    expect(checkboxes).not_to_have_count(track_count)
    page.keyboard.press("Control+z")
    expect(checkboxes).to_have_count(track_count)

    page.get_by_role("link", name="Review doubtful faces").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_text("Nothing left to review")).to_be_visible()
    page.get_by_role("link", name="History").click()
    review_row = page.locator(".history-row", has_text=f"Reviewed {GRACE}").first
    get_button(review_row, "Undo").dblclick()
    expect(get_button(review_row, "Redo")).to_be_visible()

    page.get_by_role("link", name="Library", exact=True).click()
    page.get_by_role("link", name="clip.mp4").click()
    expect(get_timeline_lane(page, GRACE)).to_be_visible()
    page.get_by_role("link", name="Search", exact=True).click()
    for name in (GRACE, EILEEN):
        page.get_by_role("combobox", name="Person").fill(name)
        page.keyboard.press("Enter")
    expect(page.locator(".scene-card")).to_have_text([re.compile("0:04 – 0:0[56]")])


def test_main_flow_in_firefox(empty_site, clip, tmp_path):
    with launch_firefox(tmp_path) as firefox:
        firefox.driver.navigate(empty_site.login_url)
        firefox.wait_for_element("//input[@type='file']").send_keys(str(clip.path))
        firefox.wait_for_element("//*[@aria-label='Progress']//span[contains(., 'appearances')]")
        empty_site.wait_until_idle()
        firefox.click_link("Start naming")

        while empty_site.call("questions")["questions"]:
            question = firefox.wait_for_element("//section[@data-track != '' and not(@aria-busy)]")
            track_id = int(question.get_attribute("data-track"))
            name = empty_site.find_true_name(track_id, clip.ground_truth)
            firefox.wait_for_element("//input[@aria-label='Name']").send_keys(name + ENTER_KEY if name else "/")
            firefox.wait_for_element(f"//section[@data-track != '{track_id}']")
        firefox.click_link("See the people")
        firefox.click_link(GRACE)
        track_ids = list_track_ids(empty_site, GRACE)

        firefox.click_link("Review doubtful faces")
        firefox.wait_for_element(f"//input[starts-with(@aria-label, 'Not {GRACE}')]").click()
        firefox.wait_for_element("//section[@aria-label='Doubtful faces']//button[contains(., 'eject 1')]").click()
        firefox.wait_for_element(f"//*[@id='toasts']//p[starts-with(., 'Reviewed {GRACE}')]")
        assert track_ids[0] not in list_track_ids(empty_site, GRACE)
        firefox.click_link("History")
        firefox.wait_for_element("//*[@data-state='active' and contains(., 'Reviewed')]/button").click()
        firefox.wait_for_element("//*[@id='toasts']//p[starts-with(., 'Undid the review')]")
        assert sorted(list_track_ids(empty_site, GRACE)) == sorted(track_ids)

        firefox.click_link("Search")
        for name in (GRACE, EILEEN):
            firefox.wait_for_element("//input[@aria-label='Person']").send_keys(name + ENTER_KEY)
        firefox.wait_for_element("//p[@role='status']/strong[. = '1 moment']")
        firefox.click_link("0:04 – ")
        for name in (GRACE, EILEEN):
            firefox.wait_for_element(f"//*[@aria-label='Timeline']//li[contains(., '{name}')]")
        firefox.wait_for_element("//*[@aria-label='In view']//*[@class='tile']")
        assert firefox.driver.find_elements("css selector", ".problem:not(:empty), .empty[role=alert]") == []
