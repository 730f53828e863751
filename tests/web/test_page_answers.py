"""Answering, reviewing and undoing on the page, in a synthetic library of nine people."""

import re
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect

from streamer.service.dispatcher import Service
from streamer.settings import Settings
from tests.support.browser import open_view
from tests.support.site import Site
from tests.support.synthetic import LibraryBuilder
from tests.web.page_actions import (
    ON_EVERY_DEVICE,
    click_correction,
    get_button,
    get_track,
    list_track_ids,
    submit_name,
    wait_for_question,
)

pytestmark = ON_EVERY_DEVICE

# One video for each person, who is asked about in this order.
TRACK_COUNT_BY_PATH = {
    "/footage/Work/lead.mp4": 30,
    **{f"/footage/Work/{size}.mp4": size for size in range(9, 3, -1)},
    "/footage/Holiday/beach.mp4": 3,
    "/footage/Holiday/4.mp4": 2,
}
LEAD_PATH, SECOND_PATH, *_, BEACH_PATH, LAST_PATH = TRACK_COUNT_BY_PATH


@pytest.fixture(scope="module")
def synthetic_site(make_castlist, model_directory, tmp_path_factory):
    library = tmp_path_factory.mktemp("synthetic")
    with closing(Service(Settings.model_validate({"library": library, "models": model_directory}))) as service:
        builder = LibraryBuilder(service, pack=service.context.pack.resolve_spec("sface", None))
        for path, track_count in TRACK_COUNT_BY_PATH.items():
            builder.add_single_person_video(path, builder.create_identity(), track_count)
    with closing(Site(make_castlist(library, pack=None))) as site:
        yield site


@pytest.fixture
def site(synthetic_site):
    yield synthetic_site
    synthetic_site.undo_all_answers()


def list_source_track_ids(site, path):
    return [track["id"] for track in site.call("tracks", source=path)["tracks"]]


def list_active_ops(site):
    return [entry["op"] for entry in site.call("history")["answers"] if entry["state"] == "active"]


def get_name_field(page):
    return page.get_by_role("combobox", name="Name")


def answer_question(page, name):
    """Type and submit `name`, wait for the next question, and return the track id of the answered one."""
    track_id = wait_for_question(page)
    page.keyboard.type(f"{name}\n")
    expect(page.locator(".question")).not_to_have_attribute("data-track", str(track_id))
    return track_id


@contextmanager
def open_other_browser(browser, site, **params):
    """Yield the Tag view of a second user, and release its lease on exit."""
    with browser.new_context() as context:
        page = context.new_page()
        open_view(page, site, "tag", **params)
        yield page
        with page.expect_response(lambda response: "hold" in (response.request.post_data or "")):
            open_view(page, site, "status")


@pytest.fixture
def lead_ids(site):
    """The tracks of the lead, who is named Ada by an answer about the first."""
    track_ids = list_source_track_ids(site, LEAD_PATH)
    site.call("tag", track=track_ids[0], name="Ada", client="Ann")
    return track_ids


def test_review_confirms_and_rejects_in_one_answer(page, site, lead_ids):
    wrong_id, unsure_id, *confirmed_ids = list_track_ids(site, "Ada")[:24]
    open_view(page, site, "person", name="Ada")
    page.get_by_role("link", name="Review doubtful faces").click()
    page.get_by_role("checkbox", name="Not Ada").first.check()
    page.get_by_role("checkbox", name="Cannot tell").nth(1).check()
    get_button(page, "Confirm 22, reject 1").dblclick()
    expect(get_button(page, "Confirm 5")).to_be_visible()
    assert list_active_ops(site) == ["review", "tag"]
    assert {get_track(site, track_id)["named_by"] for track_id in confirmed_ids} == {"answer"}
    assert (get_track(site, wrong_id)["person"], get_track(site, unsure_id)["named_by"]) == (None, "model")
    get_button(page, "Mark all as wrong").click()
    get_button(page, "Reject 5").click()
    expect(page.get_by_text("Nothing left to review")).to_be_visible()
    assert set(list_track_ids(site, "Ada")) - {unsure_id} == {lead_ids[0], *confirmed_ids}


def test_questions_are_limited_to_directory_or_file(page, site):
    open_view(page, site, "tag")
    get_button(page, "Limit to a folder…").click()
    submit_name(page, "4.mp4")
    expect(page.get_by_role("alert")).to_contain_text("is ambiguous")
    submit_name(page, "holiday")
    expect(page.get_by_text("2 people left to name in Holiday")).to_be_visible()
    assert answer_question(page, "Bea") in list_source_track_ids(site, BEACH_PATH)
    open_view(page, site, "video", id=site.call("sources", within=LAST_PATH)["sources"][0]["id"])
    page.get_by_role("link", name="Name people").click()
    assert answer_question(page, "Cy") in list_source_track_ids(site, LAST_PATH)
    page.get_by_role("link", name="Continue everywhere").click()
    expect(page.get_by_text("7 people left to name")).to_be_visible()


def test_two_browsers_get_different_people_and_undo_their_own_answers(browser, page, site):
    open_view(page, site, "tag")
    assert wait_for_question(page) in list_source_track_ids(site, LEAD_PATH)
    with open_other_browser(browser, site) as other_page:
        assert wait_for_question(other_page) in list_source_track_ids(site, SECOND_PATH)
        answer_question(page, "Ada")
        answer_question(other_page, "Bea")
        page.keyboard.press("ArrowLeft")
        expect(page.locator(".outcome")).to_have_text("Undid the name (Ada).")
    assert site.call("names")["names"] == ["Bea"]


def test_reserved_question_arrives_when_other_browser_leaves(browser, page, site):
    with open_other_browser(browser, site, **{"in": BEACH_PATH}) as other_page:
        track_id = wait_for_question(other_page)
        open_view(page, site, "tag", **{"in": BEACH_PATH})
        expect(page.get_by_text("Others are answering the rest")).to_be_visible()
    assert wait_for_question(page) == track_id


def test_history_shows_clients_and_contradiction_with_undo_and_redo(page, site, lead_ids):
    open_view(page, site, "history")
    page.get_by_role("button", name="Answering as").click()
    page.get_by_label("Your name").fill(" Bob ")
    get_button(page, "Save").click()
    expect(get_button(page, "Answering as Bob")).to_be_visible()
    open_view(page, site, "person", name="Ada")
    page.locator(f"input[value='{lead_ids[0]}']").check()
    click_correction(page, "Move to…")
    submit_name(page, "Bea")
    expect(page.locator("#toasts")).to_contain_text("This contradicts “Tagged Ada” by Ann.")
    get_button(page, "Dismiss").click()
    page.get_by_role("link", name="History").click()
    rows = page.locator(".history-row")
    expect(rows.nth(1)).to_contain_text(re.compile("Tagged Ada.*by Ann"))
    get_button(rows.first, "Undo").dblclick()
    expect(rows.first).to_contain_text(re.compile("Tagged Bea.*undone by you"))
    assert get_track(site, lead_ids[0])["person"] == "Ada"
    get_button(rows.first, "Redo").click()
    expect(rows.nth(1)).to_contain_text("undone, then redone")
    assert get_track(site, lead_ids[0])["person"] == "Bea"
    assert site.call("history")["answers"][0]["client"] == "Bob"
    site.call("skip", track=lead_ids[1], client="Ann")
    expect(rows.first).to_contain_text("Skipped")
    page.get_by_role("link", name="Mine").click()
    expect(rows.first).to_contain_text("Tagged Bea")
    page.evaluate("localStorage.removeItem('client')")


@pytest.mark.parametrize(("op", "tab"), [("ignore", "Strangers"), ("not_a_face", "Hidden")])
def test_dismissed_track_is_listed_and_restored(page, site, op, tab):
    first_id, second_id, _ = list_source_track_ids(site, BEACH_PATH)
    site.call(op, tracks=[first_id, second_id])
    open_view(page, site, "people")
    page.get_by_role("link", name=tab).click()
    expect(get_button(page, "Restore")).to_have_count(2)
    get_button(page, "Restore").first.dblclick()
    expect(get_button(page, "Restore")).to_have_count(1)
    assert [track["track"] for track in site.call("dismissed")["tracks"]] == [second_id]


def test_stranger_differs_from_unasked_group(page, site):
    site.call("ignore", track=list_source_track_ids(site, LEAD_PATH)[5])
    open_view(page, site, "people", unnamed=1)
    expect(page.locator(".person-card strong")).to_have_text(["Stranger"] + ["Unnamed"] * 8)
    page.locator(".person-card").first.click()
    page.locator(".tile a").first.click()
    expect(page.locator(".lane .who", has_text="Stranger")).to_have_count(1)
    page.go_back()
    get_button(page, "Restore").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Unnamed")


def test_naming_unnamed_track_keeps_named_tracks_of_its_cluster(page, site, lead_ids):
    *named_ids, unnamed_id = lead_ids
    site.call("ignore", track=unnamed_id)
    open_view(page, site, "people", unnamed=1)
    page.locator(".person-card", has_text="1 appearance").click()
    expect(page.get_by_role("checkbox")).to_have_count(1)
    get_button(page, "Name this person…").click()
    submit_name(page, "Bea")
    expect(page.get_by_role("heading", level=1)).to_have_text("Bea")
    assert (list_track_ids(site, "Bea"), sorted(list_track_ids(site, "Ada"))) == ([unnamed_id], named_ids)


@pytest.mark.parametrize(("label", "op"), [("Not this person", "reject"), ("Not a face", "not_a_face")])
def test_double_click_corrects_and_undoes_once(page, site, lead_ids, label, op):
    open_view(page, site, "person", name="Ada")
    checkboxes = page.get_by_role("checkbox")
    checkboxes.first.check()
    get_button(page, label).dblclick(delay=50)
    expect(checkboxes).to_have_count(len(lead_ids) - 1)
    checkboxes.first.check()
    get_button(page, label).evaluate("button => { button.click(); button.click(); }")
    expect(checkboxes).to_have_count(len(lead_ids) - 2)
    assert list_active_ops(site) == [op, op, "tag"]
    get_button(page, "Dismiss").click()
    get_button(page.locator("#shell"), "Undo").dblclick(delay=50)
    expect(checkboxes).to_have_count(len(lead_ids) - 1)
    assert list_active_ops(site) == [op, "tag"]
    page.keyboard.press("Control+Shift+z")
    expect(checkboxes).to_have_count(len(lead_ids) - 2)


def test_double_click_on_skip_leaves_next_question_open(page, site):
    open_view(page, site, "tag")
    track_id = wait_for_question(page)
    skip_button = page.locator(".others").get_by_role("button", name="Skip")
    skip_button.hover()
    page.mouse.down()
    page.mouse.up()
    expect(page.locator(".question")).not_to_have_attribute("data-track", str(track_id))
    wait_for_question(page)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    wait_for_question(page)
    assert list_active_ops(site) == ["skip"]


def test_failed_save_keeps_text_and_retry_acts_once(page, site):
    def lose_reply(route):
        route.fetch()
        route.abort()

    open_view(page, site, "tag")
    track_id = wait_for_question(page)
    with page.route("**/api/tag", lose_reply):
        page.keyboard.type("Ada\n")
        expect(page.locator(".outcome")).to_contain_text("not answering")
    assert wait_for_question(page) == track_id
    expect(get_name_field(page)).to_have_value("Ada")
    answer_question(page, "")
    expect(get_name_field(page)).to_have_value("")
    assert list_active_ops(site) == ["tag"]


def test_typed_text_belongs_to_its_question(page, site):
    open_view(page, site, "tag")
    answer_question(page, "Ada")
    track_id = wait_for_question(page)
    page.keyboard.type("Be")
    page.locator(".others").get_by_role("button", name="Skip").click()
    expect(get_name_field(page)).to_have_value("")
    assert wait_for_question(page) != track_id
    page.keyboard.type("C")
    for _ in range(3):
        page.keyboard.press("Control+z")
    wait_for_question(page)
    expect(get_name_field(page)).to_have_value("")
    assert list_active_ops(site) == ["skip", "tag"]
    page.keyboard.press("ArrowLeft")
    expect(get_name_field(page)).to_have_value("Be")
    assert wait_for_question(page) == track_id


def test_face_and_field_stay_in_view_while_people_count_falls(page, site):
    open_view(page, site, "tag")
    for index in range(5):
        expect(page.get_by_text(f"{9 - index} people left to name")).to_be_visible()
        wait_for_question(page)
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        answer_question(page, f"Maximiliana Featherstonehaugh {index}")
    expect(page.locator(".suggestions button")).to_have_count(5)
    for element in (page.locator(".portrait"), get_name_field(page)):
        expect(element).to_be_in_viewport(ratio=1)
    field_box, tab_bar_box = get_name_field(page).bounding_box(), page.locator("#shell nav").bounding_box()
    assert tab_bar_box["x"] + tab_bar_box["width"] < field_box["x"] or (
        field_box["y"] + field_box["height"] <= tab_bar_box["y"]
    )


def test_forgotten_name_leaves_number_key(page, site):
    open_view(page, site, "tag")
    answer_question(page, "Ada")
    # Ada keeps only a manual appearance, so that `forget` erases no track of the shared library.
    answer_id = site.call("history")["answers"][0]["answer"]
    site.call("add_appearance", source=BEACH_PATH, name="Ada", start_s=50.0, end_s=51.0)
    site.call("undo", answer=answer_id)
    expect(page.get_by_text("9 people left to name")).to_be_visible()
    expect(page.locator(".suggestions button")).to_have_text(["Ada1"])
    site.call("forget", name="Ada")
    expect(page.locator(".suggestions button")).to_have_count(0)
    wait_for_question(page)
    page.keyboard.press("1")
    expect(get_name_field(page)).to_have_value("1")
    assert site.call("names")["names"] == []


def test_person_view_follows_undo_of_rename_and_of_naming(page, site, lead_ids):
    open_view(page, site, "person", name="Ada")
    title = page.get_by_role("heading", level=1)
    get_button(page, "Rename…").click()
    submit_name(page, "Bea")
    expect(title).to_have_text("Bea")
    get_button(page.locator("#toasts"), "Undo").click()
    expect(title).to_have_text("Ada")
    site.call("undo")
    expect(title).to_have_text("Unnamed")
