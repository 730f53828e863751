"""Every correction, made through the page."""

import re

import pytest
from playwright.sync_api import expect

from streamer.demo_clip import EILEEN, GRACE
from tests.support.browser import open_view
from tests.web.page_actions import click_correction, get_button, get_timeline_lane, list_track_ids, submit_name


@pytest.mark.parametrize(
    ("label", "selection_size", "name", "op"),
    [
        ("Confirm", 2, None, "tag"),
        ("Move to…", 1, "Ada", "tag"),
        ("Split off…", 2, "", "split_person"),
        ("Same person", 2, None, "same"),
        ("Different people", 2, None, "different"),
        ("Stranger", 1, None, "ignore"),
        ("Not a face", 1, None, "not_a_face"),
    ],
)
def test_correction_applies_to_selected_tracks(page, labeled_site, label, selection_size, name, op):
    selected_ids = list_track_ids(labeled_site, GRACE)[:selection_size]
    open_view(page, labeled_site, "person", name=GRACE)
    page.get_by_role("checkbox").first.click()
    if selection_size > 1:
        page.get_by_role("checkbox").nth(selection_size - 1).click(modifiers=["Shift"])
    click_correction(page, label)
    if name is not None:
        submit_name(page, name)
    expect(get_button(page.locator("#toasts"), "Undo")).to_be_visible()
    undo_reply = labeled_site.call("undo")
    assert (undo_reply["undone"], sorted(undo_reply["tracks"])) == (op, sorted(selected_ids))


@pytest.mark.parametrize(("label", "name"), [("Rename…", "Amazing Grace"), ("Merge…", EILEEN)])
def test_rename_and_merge_move_tracks_to_new_name(page, labeled_site, label, name):
    track_ids = [
        track["id"] for track in labeled_site.call("tracks", person=GRACE)["tracks"] if track["named_by"] == "answer"
    ]
    open_view(page, labeled_site, "person", name=GRACE)
    get_button(page, label).click()
    submit_name(page, name)
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    assert track_ids and set(track_ids) <= set(list_track_ids(labeled_site, name))


def test_double_click_on_undo_reverts_one_answer(page, labeled_site):
    answer_count = labeled_site.call("status")["answers"]
    open_view(page, labeled_site, "person", name=GRACE)
    page.get_by_role("checkbox").first.click()
    click_correction(page, "Confirm")
    undo_button = get_button(page.locator("#toasts"), "Undo")
    clicked_again = undo_button.evaluate("button => (button.click(), button.isConnected && (button.click(), true))")
    expect(page.get_by_text("Undid the name")).to_be_visible()
    assert (clicked_again, labeled_site.call("status")["answers"]) == (False, answer_count)


def test_unnamed_group_can_be_named(page, site):
    open_view(page, site, "people", unnamed=1)
    page.locator(".person-card").first.click()
    get_button(page, "Name this person…").click()
    submit_name(page, "Ada")
    expect(page.get_by_role("heading", level=1)).to_have_text("Ada")


def test_track_is_split_at_playhead(page, labeled_site):
    open_view(page, labeled_site, "video", id=labeled_site.clip_id, t=3)
    page.locator(".overlay").get_by_text(GRACE).click()
    click_correction(page, "Cut here")
    expect(page.get_by_text("Cut in two")).to_be_visible()
    assert pytest.approx(3, abs=0.1) in [track["start_s"] for track in labeled_site.call("tracks")["tracks"]]


def test_manual_appearance_is_added(page, labeled_site):
    open_view(page, labeled_site, "video", id=labeled_site.clip_id, t=6.5)
    get_button(page, "Add someone…").click()
    page.get_by_label("To", exact=True).fill("0:07,5")
    submit_name(page, "Ada")
    expect(get_timeline_lane(page, "Ada")).to_be_visible()
    tracks = labeled_site.call("tracks", person="Ada")["tracks"]
    assert [(track["start_s"], track["end_s"]) for track in tracks] == [(6.5, 7.5)]


def test_manual_appearance_is_added_with_drawn_box(page, site):
    open_view(page, site, "video", id=site.clip_id, t=7)
    get_button(page, "Add someone…").click()
    page.get_by_label("Mark the face").check()
    submit_name(page, "Ada")
    drawing_area = page.locator(".drawing")
    size = drawing_area.bounding_box()
    start, end = ({"x": size["width"] * fraction, "y": size["height"] * fraction} for fraction in (0.25, 0.5))
    drawing_area.drag_to(drawing_area, source_position=start, target_position=end)
    expect(get_timeline_lane(page, "Ada")).to_be_visible()
    (added_track,) = [
        track for track in site.call("tracks", person="Ada", boxes=True)["tracks"] if track["named_by"] == "answer"
    ]
    assert added_track["boxes"][0] == pytest.approx([7, 0.25, 0.25, 0.25, 0.25], abs=0.01)


def test_forget_requires_confirmation(page, labeled_site):
    open_view(page, labeled_site, "person", name=GRACE)
    get_button(page, "Forget…").click()
    expect(get_button(page, "Cancel")).to_be_focused()
    page.keyboard.press("Enter")
    assert GRACE in labeled_site.call("names")["names"]
    get_button(page, "Forget…").click()
    expect(page.get_by_role("list", name="What is erased")).to_contain_text("Names that go")
    get_button(page, "Forget for good").click()
    expect(page.locator(".person-card")).to_have_text([re.compile(EILEEN)])
    assert GRACE not in labeled_site.call("names")["names"]
