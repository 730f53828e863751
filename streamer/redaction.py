"""Removes credentials, stream keys and tokens from URLs.

A stream key can be any string, so a denylist is not enough: a URL component is kept only if it is on an allowlist.
"""

import re

MASK = "***"

_SCHEME = r"[a-z][a-z0-9+.-]{0,30}://"
_IPV4 = r"\d+\.\d+\.\d+\.\d+"
_SECRET_NAME = r"pass|pwd|psw|secret|token|key|auth|sig|credential|jwt|hmac|session|streamid|user|usr|login"
# Camera passwords are typed unescaped and may contain @ / : ? #, so the match extends to the last @.
CREDENTIALS_PATTERN = re.compile(
    rf"""({_SCHEME})
    (?!(?:{_IPV4}|\[[\da-f:]+\]|localhost)(?::\d+)?[/?])  # an unambiguous host, so any @ belongs to the path
    (?:
        [^\s/@]*:(?!\d+(?:[/?\s'"]|$))(?:(?!://).){{0,256}}@  # no port after the colon: even spaces may follow
      | [^\s/?]*:(?!\d+[/?][^\s@]*(?:{_SECRET_NAME})\w*=)\S*@  # digits are a port only if a parameter contains the @
      | [^\s/?]*@
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# Error messages name local sockets, local files and the public pages of the models.
_PUBLIC_URL = r"(?:ipc://|file://|https://huggingface\.co/)[^\s?]*(?!\S)"
_URL_PATTERN = re.compile(rf"""(?<![a-z])(?!{_PUBLIC_URL}){_SCHEME}\S*[^\s'")\]>,:;.]""", re.IGNORECASE)
# Some cameras separate parameters with underscores: /user=admin_password=x_channel=1.
_PARAMETER_SEPARATOR_PATTERN = re.compile(r"([?&#]|_(?=channel=|stream=))")
_WORD_PATTERN = re.compile(r"(?i:h26[45]|m3u8|mp4|mpeg4)|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^._-]")
_SECRET_NAME_PATTERN = re.compile(rf"[a-z_-]{{0,8}}(?:{_SECRET_NAME})[a-z_-]{{0,8}}", re.IGNORECASE)
_RESOLUTION_OR_IPV4_PATTERN = re.compile(rf"\d+x\d+|{_IPV4}")
_NAME_PART_PATTERN = re.compile(r"(?:[A-Z]?[^\W\d_A-Z]+){0,2}\d{0,3}|[A-Z]{1,5}\d{0,3}")
# The words in the paths and parameters of common cameras and media servers.
_ALLOWED_WORDS = frozenset(
    """action amp api app av avc axis bcs bin cam camera cgi ch channel channels chunklist codec default enable
    faststream feed flv fps h264 h265 hd hevc high hls http id index input insecure isapi jpeg jpg latency live
    localaddr low m3u8 main manifest master media mjpeg mjpg mkv mode mp4 mpeg4 onvif playlist port preview primary
    profile proto quality realmonitor resolution sd sdp secondary smp src srtp stream streaming streams sub subtype
    timeout ts type unicast video videocodec videos videostream webm""".split()  # noqa: SIM905
)
_MAX_ALLOWED_DIGITS = 4
_MAX_NAME_PARTS = 3
_MAX_NAME_PART_CHARS = 11


def redact(text: str) -> str:
    """Apply `redact_url` to every URL in `text`. The function is idempotent."""
    return _URL_PATTERN.sub(lambda match: redact_url(match[0]), strip_credentials(text))


def strip_credentials(text: str) -> str:
    """Remove the user name and password from every URL in `text`."""
    return CREDENTIALS_PATTERN.sub(r"\1", text)


def redact_url(url: str) -> str:
    """Remove the credentials from `url`, and mask the path segments and parameters that may be secret.

    `rtmp://ada:pw@host/live/key?token=x&channel=1` becomes `rtmp://host/live/***?token=***&channel=1`. A string that
    is not a URL is returned unchanged.
    """
    match = re.fullmatch(rf"({_SCHEME})(?:[^/?#]*@)?([^/?#]*)(.*)", strip_credentials(url), re.IGNORECASE)
    if match is None:
        return url
    scheme, host, path_and_query = match.groups()
    path, *query = _PARAMETER_SEPARATOR_PATTERN.split(path_and_query)
    query[1::2] = map(_redact_parameter, query[1::2])
    return scheme + host + _redact_path(path, has_stream_key=scheme.lower().startswith("rtmp")) + "".join(query)


def _redact_path(path: str, has_stream_key: bool) -> str:
    """Mask the first segment that is not allowed and drop the rest, since a secret may contain slashes."""
    segments = path.split("/")
    for index, segment in enumerate(segments):
        is_stream_key = has_stream_key and (index > 1 or not any(segments[2:]))
        if segment and (is_stream_key or not (_is_allowed(segment) or (index == 1 and _is_short_name(segment)))):
            return "/".join([*segments[:index], _mask_component(segment)])
    return path


def _redact_parameter(parameter: str) -> str:
    name, _, value = parameter.partition("=")
    is_safe_value = _is_allowed(value) or _is_short_name(value) or _RESOLUTION_OR_IPV4_PATTERN.fullmatch(value)
    return parameter if _is_allowed(name) and is_safe_value else _mask_component(parameter)


def _mask_component(component: str) -> str:
    """Keep the text before `=` only if it is a known parameter name, since it may be the start of a base64 token."""
    name, _, value = component.partition("=")
    has_known_name = value.strip("=") and (_is_allowed(name) or _SECRET_NAME_PATTERN.fullmatch(name))
    return f"{name}={MASK}" if has_known_name else MASK


def _is_allowed(text: str) -> bool:
    """Return True if `text` consists of allowed words and a few digits, like `h264Preview_01_main` or `index.m3u8`."""
    other_words = [word for word in _WORD_PATTERN.findall(text) if word.lower() not in _ALLOWED_WORDS]
    return all(word.isdecimal() for word in other_words) and len("".join(other_words)) <= _MAX_ALLOWED_DIGITS


def _is_short_name(text: str) -> bool:
    """Return True if `text` is too short and regular to be a generated token, like `front_door` or `BackYard2`."""
    parts = re.split(r"[._-]", text)
    return len(parts) <= _MAX_NAME_PARTS and all(
        len(part) <= _MAX_NAME_PART_CHARS and _NAME_PART_PATTERN.fullmatch(part) for part in parts
    )
