"""`tokenbrake schema`: the policy's JSON Schema, for editors and CI."""

import json

import click

from tokenbrake.config.policy import Policy


@click.command()
def command() -> None:
    """Print the JSON Schema of the policy file."""
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Policy.model_json_schema()}
    click.echo(json.dumps(schema, indent=2, ensure_ascii=False))
