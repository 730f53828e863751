import re
from importlib.resources import files

import httpx2
import pytest

PROTECTED_ROUTES = [
    ("GET", "/"),
    ("GET", "/static/main.js"),
    ("GET", "/openapi.json"),
    ("GET", "/api/events"),
    ("GET", "/api/faces/1"),
    ("GET", "/api/frames/1"),
    ("GET", "/api/segments/1/0"),
    ("POST", "/api/redactions"),
    ("GET", "/api/media/1"),
    ("GET", "/metrics/%2e%2e/api/media/1"),
    ("POST", "/api/status"),
    ("POST", "/api/upload?name=a.mp4"),
    ("POST", "/api/exports/json"),
]


@pytest.fixture
def anonymous_client(site):
    with httpx2.Client(base_url=site.url, trust_env=False) as client:
        yield client


@pytest.mark.parametrize(("method", "path"), PROTECTED_ROUTES)
def test_request_without_token_is_unauthorized(anonymous_client, method, path):
    response = anonymous_client.request(method, path)
    assert (response.status_code, response.json()["error"]["code"]) == (401, "unauthorized")


@pytest.mark.parametrize("token", ["", "wrong", "é"])
def test_request_with_wrong_token_is_unauthorized(anonymous_client, token):
    assert anonymous_client.get("/", params={"token": token}).status_code == 401
    headers = {"authorization": f"Bearer {token}x".encode()}
    assert anonymous_client.post("/api/status", headers=headers).status_code == 401


@pytest.mark.parametrize("path", ["/metrics", "/healthz", "/readyz"])
def test_monitoring_routes_need_no_token(anonymous_client, path):
    assert anonymous_client.get(path).status_code == 200


@pytest.mark.parametrize("host", ["other.test", "localhost.other.test", "192.0.2.1:8750", ""])
@pytest.mark.parametrize("path", ["/", "/metrics"])
def test_disallowed_host_is_forbidden_with_valid_token(site, host, path):
    assert site.http.get(path, headers={"host": host}).status_code == 403


@pytest.mark.parametrize("host", ["localhost:9000", "[::1]:9000", "LOCALHOST", "castlist.test:8750"])
def test_loopback_and_allowed_hosts_are_served(site, host):
    assert site.http.get("/metrics", headers={"host": host}).status_code == 200


@pytest.mark.parametrize("origin", ["http://other.test", "http://127.0.0.1:1", "null"])
def test_cross_origin_request_is_forbidden_with_valid_token(site, origin):
    response = site.http.post("/api/status", headers={"origin": origin})
    assert response.status_code == 403
    assert "access-control-allow-origin" not in response.headers


def test_login_omits_token_from_url_and_cookie(site, anonymous_client):
    response = anonymous_client.get(site.login_url, follow_redirects=True)
    cookie = response.history[0].headers["set-cookie"]
    assert response.status_code == 200
    assert site.token not in str(response.url) + cookie
    assert "HttpOnly" in cookie


def test_cookie_authorizes_only_its_session_path(site, anonymous_client):
    session_path = anonymous_client.get(site.login_url).headers["location"]
    cookie = {"cookie": f"castlist={anonymous_client.cookies['castlist']}"}
    assert anonymous_client.post(f"{session_path}api/status").status_code == 200
    assert anonymous_client.post("/api/status", headers=cookie).status_code == 401


def test_session_path_is_unauthorized_without_cookie(site, anonymous_client):
    session_path = anonymous_client.get(site.login_url).headers["location"]
    anonymous_client.cookies.clear()
    assert anonymous_client.post(f"{session_path}api/status").status_code == 401


@pytest.mark.parametrize("path", ["/", "/api/faces/1", "/no-such-page"])
def test_responses_have_security_headers(site, path):
    headers = site.http.get(path).headers
    assert "default-src 'none'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    assert (headers["cache-control"], headers["referrer-policy"]) == ("no-store", "no-referrer")


def test_static_route_rejects_path_traversal(site):
    static_path = re.search(r'"(static/\w+)/main.js"', site.http.get("/").text)[1]
    assert site.http.get(f"/{static_path}/main.js").headers["content-type"].startswith("text/javascript")
    assert files("streamer.api.http").joinpath("static", "..", "app.py").is_file()
    assert site.http.get(f"/{static_path}/%2e%2e/app.py").status_code == 404
