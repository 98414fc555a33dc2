"""Values as people write them: `150k`, `$50`, `5m`, `80%`, `Day`."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_NUMBER = r"(\d+(?:\.\d+)?(?:e[+-]?\d+)?)"
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}
SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


def _scaled(value: object, factors: dict[str, float] | dict[str, int], example: str) -> object:
    if isinstance(value, bool):
        raise ValueError(f"expected a value such as {example}")
    if not isinstance(value, str):
        return value
    text = value.strip().lower().replace("_", "")
    if _GROUPED.fullmatch(text):
        text = text.replace(",", "")
    match = re.fullmatch(rf"{_NUMBER}\s*([a-z%]*)", text)
    if not match or match[2] not in factors:
        raise ValueError(f"cannot read {value!r}; expected a value such as {example}")
    return round(float(match[1]) * factors[match[2]], 9)


def _count(value: object) -> object:
    return _scaled(value, _MULTIPLES, "150000 or 150k")


def _usd(value: object) -> object:
    if isinstance(value, str):
        value = value.strip().lower().removeprefix("$").removesuffix("usd")
    return _scaled(value, {"": 1, "k": 1000}, "50, 0.25 or $50")


def _duration(value: object) -> object:
    return _scaled(value, {"": 1, **SECONDS}, "500ms, 45s, 5m, 2h or 7d")


def _share(value: object) -> object:
    return _scaled(value, {"": 1, "%": 0.01}, "0.8 or 80%")


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_lower)
Count = Annotated[int, Field(ge=0, le=10**15), BeforeValidator(_count, json_schema_input_type=int | str)]
PositiveCount = Annotated[int, Field(gt=0, le=10**15), BeforeValidator(_count, json_schema_input_type=int | str)]
Usd = Annotated[float, Field(ge=0, le=9e6), BeforeValidator(_usd, json_schema_input_type=float | str)]
Duration = Annotated[float, Field(ge=0), BeforeValidator(_duration, json_schema_input_type=float | str)]
PositiveDuration = Annotated[float, Field(gt=0), BeforeValidator(_duration, json_schema_input_type=float | str)]
Share = Annotated[float, Field(gt=0, le=1), BeforeValidator(_share, json_schema_input_type=float | str)]
Mode = Annotated[Literal["enforce", "shadow"], AnyCase]
