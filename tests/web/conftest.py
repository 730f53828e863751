"""The web tests share one daemon and one browser, because starting them dominates the run time."""

from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

from streamer.demo_clip import GroundTruth
from tests.support.browser import BROWSER_TIMEOUT_MS, CHROMIUM_PATH, launch_chromium
from tests.support.site import Site

OPTIONS_BY_DEVICE = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 390, "height": 720}, "has_touch": True},
}


class Clip(NamedTuple):
    path: Path
    ground_truth: GroundTruth


@pytest.fixture(scope="package")
def clip(demo_video):
    return Clip(*demo_video)


@pytest.fixture(scope="package")
def shared_site(make_castlist, tmp_path_factory):
    castlist = make_castlist(tmp_path_factory.mktemp("web") / "library", http_allowed_hosts="castlist.test")
    with closing(Site(castlist)) as site:
        yield site


@pytest.fixture
def site(shared_site, clip):
    """The shared site, with the demo clip indexed and no answers."""
    if shared_site.clip_id is None:
        shared_site.index_clip(clip.path)
    track_count = shared_site.call("status")["tracks"]
    yield shared_site
    shared_site.undo_all_answers()
    if shared_site.call("status")["tracks"] != track_count:
        shared_site.clip_id = None
    shared_site.remove_sources(excluded_id=shared_site.clip_id)
    for name in shared_site.call("names")["names"]:
        shared_site.call("forget", name=name)


@pytest.fixture
def empty_site(site):
    site.remove_sources()
    site.clip_id = None
    return site


@pytest.fixture
def labeled_site(site, clip):
    """`site` with every question answered correctly."""
    site.answer_all_questions(clip.ground_truth)
    return site


@pytest.fixture
def track_id(site):
    """The track of the first open question."""
    return site.call("questions")["questions"][0]["track"]


@pytest.fixture(scope="package")
def browser():
    if CHROMIUM_PATH is None:
        pytest.skip("needs chromium on PATH")
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def get_shared_page(browser):
    return cache(lambda device: browser.new_page(**OPTIONS_BY_DEVICE[device]))


@pytest.fixture
def device():
    """A key of `OPTIONS_BY_DEVICE`. The mark `ON_EVERY_DEVICE` overrides it."""
    return "desktop"


@pytest.fixture
def page(get_shared_page, device, site):
    """Fails the test on a script error, a Content Security Policy violation, or a request to another server."""
    shared_page, errors = get_shared_page(device), []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "console": lambda message: "Content Security Policy" in message.text and errors.append(message.text),
        "request": lambda request: site.url not in request.url and errors.append(request.url),
    }
    for event, listener in listeners.items():
        shared_page.on(event, listener)
    shared_page.set_default_timeout(BROWSER_TIMEOUT_MS)
    shared_page.set_viewport_size(OPTIONS_BY_DEVICE[device]["viewport"])
    yield shared_page
    for event, listener in listeners.items():
        shared_page.remove_listener(event, listener)
    shared_page.goto("about:blank")
    assert errors == []
