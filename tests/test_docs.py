"""The manual agrees with the product."""

import re
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from tokenbrake.cli import COMMANDS, main
from tokenbrake.config.load import parse_policy
from tokenbrake.config.policy import Policy

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
MANUAL = "\n".join(page.read_text() for page in PAGES)
EXAMPLES = [
    pytest.param(block, id=f"{page.name}-{number}")
    for page in PAGES
    for number, block in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL))
    # A block that opens with a file's name is no policy, though Helm values may hold one.
    if not re.match(r"# \S+\.yaml", block) or "\npolicy:" in block
]


@pytest.mark.parametrize("block", EXAMPLES)
def test_every_policy_example_loads(block, monkeypatch):
    for variable in re.findall(r"\$\{(\w+)\}", block):
        monkeypatch.setenv(variable, "json://127.0.0.1/hook")
    given = yaml.safe_load(block)
    assert parse_policy(yaml.dump(given.get("policy", given)).encode())


def test_every_policy_key_is_documented():
    schema = Policy.model_json_schema()
    keys = {key for section in (schema, *schema["$defs"].values()) for key in section.get("properties", ())}
    in_code = " ".join(re.findall(r"```.*?```|`[^`]+`", MANUAL, re.DOTALL))
    assert keys - set(re.findall(r"\w+", in_code)) == set()


def test_the_published_schema_is_current():
    assert (ROOT / "docs/policy.schema.json").read_text() == CliRunner().invoke(main, ["schema"]).output


def test_every_command_is_documented():
    assert [name for name in COMMANDS if f"tokenbrake {name}" not in MANUAL] == []


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
