"""What can still be read from JSON that is cut short, damaged or missing its middle."""

import re

from tokenbrake.wire import json
from tokenbrake.wire.limits import EXCERPT_BYTES, MAX_TURN_CHARS

# Inside a string these quotes would be escaped, so a match is always a real key.
_LABEL = re.compile(rb'"(id|type|status|model|modelVersion|service_tier)"\s*:\s*"([^"\\]{1,2048})"')
_USAGE = re.compile(rb'"(usage|usageMetadata)"\s*:\s*(?=\{)')
_TEXT = re.compile(
    rb'"(?:text|content|delta|arguments|partial_json|thinking|reasoning|reasoning_content|generation|outputText)"'
    rb'\s*:\s*"([^"\\]*(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])[^"\\]*)*)'
)


def salvage_fields(data: bytes) -> json.Object:
    """The first of each label and the last usage report, as one flat object."""
    fields: json.Object = {}
    for key, value in _LABEL.findall(data):
        fields.setdefault(key.decode(), value.decode(errors="replace"))
    for key, start in {found[1]: found.end() for found in _USAGE.finditer(data)}.items():
        fields[key.decode()] = json.load_prefix(data[start : start + EXCERPT_BYTES])
    return fields


def salvage_text(data: bytes) -> str:
    """The generated text, as far as it goes."""
    return "".join(json.as_text(json.load_prefix(b'"%s"' % text)) for text in _TEXT.findall(data[:MAX_TURN_CHARS]))
