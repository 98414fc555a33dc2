"""Reads a policy file over its preset, and explains what is wrong with one."""

import difflib
from collections.abc import Hashable
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tokenbrake.config.policy import Policy

MAX_POLICY_BYTES = 1 << 20
_PRESETS = files(__package__) / "presets"


class PolicyError(Exception):
    """The message names the key and the cause."""


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, which YAML parsers otherwise resolve by silently dropping a limit."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"`{key.value}` is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def load_policy(path: Path | None) -> Policy:
    if path is None:
        return parse_policy(b"")
    try:
        with path.open("rb") as file:
            return parse_policy(file.read(MAX_POLICY_BYTES + 1))
    except OSError as error:
        raise PolicyError(f"{path}: {error.strerror}") from error
    except PolicyError as error:
        raise PolicyError("\n".join(f"{path}: {line}" for line in str(error).splitlines())) from error


def parse_policy(source: bytes) -> Policy:
    given = _without_blanks(_read_yaml(source))
    preset = "strict" if str(given.get("preset")).strip().lower() == "strict" else "default"
    try:
        return Policy.model_validate(_merged(_read_yaml((_PRESETS / f"{preset}.yaml").read_bytes()), given))
    except ValidationError as error:
        raise PolicyError("\n".join(map(_explain, error.errors()))) from None


def _read_yaml(source: bytes) -> dict[str, Any]:
    if len(source) > MAX_POLICY_BYTES:
        raise PolicyError("a policy may be 1 MB at most")
    try:
        document = yaml.load(source, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        hint = "; the file has no-break spaces, which YAML does not take for spaces" * ("\xa0".encode() in source)
        raise PolicyError(f"{where}{error.problem}{hint}") from None
    except yaml.YAMLError as error:
        raise PolicyError(f"not text in UTF-8 or UTF-16 ({str(error).splitlines()[0]})") from None
    except (RecursionError, ValueError) as error:
        raise PolicyError(f"unreadable YAML: {error}") from None
    if document is not None and not isinstance(document, dict):
        raise PolicyError("expected keys such as `budgets:` at the top level")
    return document or {}


def _without_blanks(given: dict[str, Any]) -> dict[str, Any]:
    """A section whose entries are all commented out reads as null, and means the same as no section."""
    return {key: value for key, value in given.items() if value is not None or key not in Policy.model_fields}


def _merged(preset: dict[str, Any], given: dict[str, Any], depth: int = 2) -> dict[str, Any]:
    """Sections merge key by key; anything deeper, and any list, replaces the preset's."""
    merged = preset | given
    for key in preset.keys() & given.keys():
        if depth > 1 and isinstance(preset[key], dict) and isinstance(given[key], dict):
            merged[key] = _merged(preset[key], given[key], depth - 1)
    return merged


def _explain(error: ErrorDetails) -> str:
    # A union's members appear in the location under their type's name.
    parts = [part for part in error["loc"] if isinstance(part, int) or not part.startswith("function-")]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")
    if error["type"] in ("extra_forbidden", "invalid_key") and str(parts[-1]).isdecimal():
        return f"{key}: a comma ends a value here; write a number without commas, or in quotes"
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(str(parts[-1]).lower(), _keys_beside(parts), n=1)
        return f"{key}: unknown key" + (f"; did you mean `{close[0]}`?" if close else "")
    cause = error["msg"].removeprefix("Value error, ")
    if error["type"] == "tuple_type":
        cause = "expected a list, with `- ` before each entry"
    elif error["type"] in ("model_type", "dict_type"):
        cause = "expected keys and values, written `key: value`"
    elif error["type"] == "literal_error":
        cause += f", not {error['input']!r}"
    return f"{key}: {cause}" if key else cause


def _keys_beside(location: list[int | str]) -> list[str]:
    schema = Policy.model_json_schema()

    def resolved(node: dict[str, Any]) -> dict[str, Any]:
        if "$ref" in node:
            return resolved(schema["$defs"][node["$ref"].rpartition("/")[2]])
        inner = node.get("items") or next(iter(node.get("anyOf", ())), None)
        return resolved(inner) if inner else node

    node = schema
    for part in location[:-1]:
        if isinstance(part, str):
            node = resolved(node.get("properties", {}).get(part) or node.get("additionalProperties") or {})
    return list(node.get("properties", ()))
