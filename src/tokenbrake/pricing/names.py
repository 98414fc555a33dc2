"""The many spellings of one model's name."""

import re

_VENDORS = (
    "ai21|amazon|anthropic|cohere|deepseek|google|meta|minimax|mistral|moonshot(?:ai)?|openai|qwen|writer|xai|zai"
)
BEDROCK_ID = re.compile(rf"^(?:[a-z-]+\.)?(?:{_VENDORS})\.")

_RESOURCE_PATH = re.compile(r"^arn:[^/]*/|^(?:projects/.*/|publishers/[^/]*/)?models/")
_SNAPSHOT = re.compile(r"[-@](?:\d{4}-\d\d-\d\d|\d{8}|\d{3,4}|latest|default)$|:latest$")
_SAME_SELLER = (_RESOURCE_PATH, _SNAPSHOT)
_ANY_SELLER = (
    _RESOURCE_PATH,
    re.compile(r":(?:free|nitro|floor|online|exacto|thinking|extended)$"),  # OpenRouter's variants
    re.compile(r"^[^/]*/(?=.*/)"),  # a gateway's prefix
    re.compile(r"^.*/"),  # the vendor
    re.compile(rf"^[a-z-]+\.(?=(?:{_VENDORS})\.)"),  # Bedrock's region
    re.compile(r"-v\d+:\d+$|(?<=\d)-v1$"),  # Bedrock's version
    BEDROCK_ID,
    _SNAPSHOT,
)
_MOVING_ALIAS = re.compile(r"latest$|deepseek-(?:chat|reasoner)$")


def spellings(name: str, *, same_seller: bool = False) -> list[str]:
    """The name in lower case, then ever plainer forms of it."""
    found = [name.strip().lower()]
    for decoration in _SAME_SELLER if same_seller else _ANY_SELLER:
        plainer = decoration.sub("", found[-1], count=1)
        if plainer and plainer != found[-1]:
            found.append(plainer)
    return found


def is_moving_alias(name: str) -> bool:
    """Whether the provider points this name at one model after another."""
    return _MOVING_ALIAS.search(name.lower()) is not None
