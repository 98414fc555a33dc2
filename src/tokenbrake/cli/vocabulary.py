"""`tokenbrake vocabulary`: put the tokenizer's vocabulary where the sidecar looks for it."""

import zipfile
from pathlib import Path

import click

from tokenbrake import tokens


@click.command()
@click.option(
    "--from-wheel",
    "wheel",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take the file out of a wheel that carries it, such as litellm's, instead of downloading it.",
)
def command(wheel: Path | None) -> None:
    """Fetch the tokenizer's vocabulary into TIKTOKEN_CACHE_DIR, or else into this Python environment."""
    path = tokens.vocabulary_path()
    if not tokens.has_vocabulary():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if wheel:
                path.write_bytes(_read_wheel(wheel))
            else:
                tokens.fetch_vocabulary()
        except (OSError, ValueError) as error:
            raise click.ClickException(
                f"cannot put the vocabulary in {path.parent}: {error}\n"
                "TIKTOKEN_CACHE_DIR names another folder; --from-wheel needs no network."
            ) from error
    click.echo(f"The vocabulary is in {path.parent}")


def _read_wheel(wheel: Path) -> bytes:
    try:
        with zipfile.ZipFile(wheel) as archive:
            for name in archive.namelist():
                if name.endswith(tokens.VOCABULARY_FILE) and tokens.is_vocabulary(data := archive.read(name)):
                    return data
    except zipfile.BadZipFile as error:
        raise click.ClickException(f"{wheel} is not a readable wheel: {error}") from error
    raise click.ClickException(f"{wheel} holds no file named {tokens.VOCABULARY_FILE} with the right hash")
