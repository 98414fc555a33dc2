"""Finds images, audio, video and files in any format's spelling, and estimates their tokens within bounds."""

from typing import Any

from msgspec import Struct

from tokenbrake.wire.json import Object, as_object, as_text


class _Rate(Struct, frozen=True):
    bytes_per_token: int
    least: int
    most: int
    unseen: int
    """For a URL or a file id, whose size we cannot know."""


_RATES = {
    # Providers scale an image down, so its size says little.
    "image": _Rate(200, 1600, 3000, 2500),
    "audio": _Rate(500, 400, 60_000, 2000),
    "video": _Rate(300, 1000, 100_000, 10_000),
    "file": _Rate(40, 2000, 50_000, 5000),
    "text": _Rate(3, 1, 250_000, 5000),
}
_LOW_DETAIL_TOKENS = 85
_KINDS = {
    **dict.fromkeys(("image", "image_url", "input_image", "computer_screenshot"), "image"),
    **dict.fromkeys(("audio", "audio_url", "input_audio"), "audio"),
    **dict.fromkeys(("video", "video_url", "input_video"), "video"),
    **dict.fromkeys(("file", "file_url", "input_file", "document", "document_url"), "file"),
    **dict.fromkeys(("inlineData", "inline_data", "fileData", "file_data"), "file"),
}
_INLINE_KEYS = ("data", "bytes", "file_data")
_REFERENCE_KEYS = ("url", "image_url", "file_url", "file_id", "fileUri", "file_uri", "uri")
_MIME_KEYS = ("media_type", "mimeType", "mime_type")
_TEXT_FORMATS = ("txt", "md", "csv", "html")


class Media(Struct, frozen=True):
    kind: str
    source: str
    """Base64, a URL or an id."""
    inline: bool
    low_detail: bool = False

    @property
    def tokens(self) -> int:
        rate = _RATES[self.kind]
        if self.low_detail and self.kind == "image":
            return _LOW_DETAIL_TOKENS
        if not self.inline:
            return rate.unseen
        return min(max(len(self.source) * 3 // 4 // rate.bytes_per_token, rate.least), rate.most)


def _first_text(holder: Object, keys: tuple[str, ...]) -> str:
    return next((value for key in keys if (value := as_text(holder.get(key)))), "")


def _described(kind: str, part: Object, inner: Any) -> Media | None:
    source = as_object(as_object(inner).get("source") or part.get("source"))
    if source.get("type") == "text":
        return None
    facts = {**part, **as_object(inner), **source, **as_object(source.get("s3Location"))}
    data = _first_text(facts, _INLINE_KEYS)
    found = data or as_text(inner) or _first_text(facts, _REFERENCE_KEYS)
    if not found:
        return None
    is_data_url = found.startswith("data:")
    mime = found[5:32] if is_data_url else _first_text(facts, _MIME_KEYS)
    family = "text" if facts.get("format") in _TEXT_FORMATS else mime.partition("/")[0]
    return Media(family if family in _RATES else kind, found, bool(data) or is_data_url, facts.get("detail") == "low")


def find_media(part: Object) -> Media | None:
    """The media that a content part is, whether its `type` or its one key says so."""
    name = as_text(part.get("type"))
    if name in _KINDS:
        return _described(_KINDS[name], part, part.get(name))
    for name, inner in part.items():
        if name in _KINDS and type(inner) is dict:
            return _described(_KINDS[name], {}, inner)
    return None
