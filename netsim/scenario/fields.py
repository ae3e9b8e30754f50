"""The kinds of value that a scenario holds."""

from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Strict,
    Tag,
    model_validator,
)

from netsim.core.errors import InputError
from netsim.core.ids import spelt

T = TypeVar("T")


class Section(BaseModel):
    """A table of a scenario file. The docstring under each key is its entry in the reference."""

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        ser_json_inf_nan="constants",
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _accept_numpy(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in given.items()}

    def _one_of(self, *keys: str, optional: bool = False) -> None:
        given = [key for key in keys if getattr(self, key) is not None]
        if len(given) > 1:
            raise InputError(f"has both {given[0]} and {given[1]}; keep one")
        if not given and not optional:
            raise InputError(f"needs one of {', '.join(keys)}")

    def _together(self, first: str, second: str) -> None:
        for given, missing in (first, second), (second, first):
            if getattr(self, given) is not None and getattr(self, missing) is None:
                raise InputError(f"has {given} but no {missing}; give both")


def _text(value: Any) -> str:
    if isinstance(value, bool | list | dict):
        raise ValueError("expected an agent's id: a number or a name")
    return str(value)


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, np.integer) or (isinstance(value, float) and value.is_integer()) else value


def _shape(value: Any) -> str:
    return "<table>" if isinstance(value, dict | BaseModel) else "<list>" if _is_list(value) else "<one>"


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def depth(value: Any) -> int:
    """Return how deeply lists are nested: 0 for a number, 1 for a vector, 2 for a matrix."""
    return 1 + (depth(value[0]) if len(value) else 0) if _is_list(value) else 0


def _rectangular(rows: Any) -> Any:
    if depth(rows) == 2 and len({len(row) if _is_list(row) else -1 for row in rows}) > 1:
        raise ValueError("expected a matrix whose rows all have the same length")
    return rows


# Tags are in angle brackets so that messages can leave them out of a key's path.
BY_SHAPE = Discriminator(_shape, custom_error_type="shape", custom_error_message="this kind of value does not fit here")
ONE, LIST, TABLE = Tag("<one>"), Tag("<list>"), Tag("<table>")

LARGEST = 1e30  # fourth powers of it are still finite
Number = Annotated[float, Strict(), Field(ge=-LARGEST, le=LARGEST)]
Positive = Annotated[float, Strict(), Field(gt=0, le=LARGEST)]
NonNegative = Annotated[float, Strict(), Field(ge=0, le=LARGEST)]
Share = Annotated[float, Strict(), Field(ge=0, le=1)]
WHOLE = BeforeValidator(_whole)  # after a StrictInt's range, or JSON Schema loses the range
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]
Word = Annotated[str, BeforeValidator(_text, json_schema_input_type=int | str)]
Id = Annotated[Word, AfterValidator(spelt)]
Ids = Annotated[list[Id], Field(min_length=1)]
Pair = Annotated[list[Id], Field(min_length=2, max_length=2)]
Vector = Annotated[list[Number], Field(min_length=1)]
Matrix = Annotated[list[Vector], Field(min_length=1), BeforeValidator(_rectangular)]
NumberOrVector = Annotated[Annotated[Number, ONE] | Annotated[Vector, LIST], BY_SHAPE]
NumberOrMatrix = Annotated[Annotated[Number, ONE] | Annotated[Matrix, LIST], BY_SHAPE]
PerAgent = Annotated[Annotated[T, ONE] | Annotated[list[T], LIST] | Annotated[dict[Id, T], TABLE], BY_SHAPE]
MatrixPerAgent = Annotated[
    Annotated[Matrix, ONE] | Annotated[list[Matrix], LIST] | Annotated[dict[Id, Matrix], TABLE],
    Discriminator(lambda value: "<table>" if isinstance(value, dict) else "<list>" if depth(value) > 2 else "<one>"),
]
Words = Annotated[list[Word], BeforeValidator(lambda given: [given] if isinstance(given, str | int | float) else given)]
