"""The base of everything that is read from a file, and the wording of its mistakes."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ct_brian.errors import InputError, did_you_mean, placed


class Schema(BaseModel):
    """A frozen record that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, content: Mapping[str, Any], place: str) -> Self:
        """The record, or an `InputError` that starts with `place` and names the first wrong key."""
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            # A misspelt key is also a missing one; the misspelling is the cause.
            first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
            key = ".".join(str(part) for part in first["loc"] if isinstance(part, str) and "[" not in part)
            raise InputError(placed(f"{place}, {key}" if key else place, cls._explain(first, key))) from None

    @classmethod
    def _explain(cls, error: Any, key: str) -> str:
        match error["type"]:
            case "extra_forbidden":
                known = [name for name, field in cls.model_fields.items() if not field.exclude]
                return f"unknown key.{did_you_mean(key, known)} The keys are {', '.join(known) or 'none'}."
            case "missing":
                return "this key is missing, and has no default."
            case "value_error":
                return str(error["ctx"]["error"])
        return f"{error['msg'].replace('Input should', 'must', 1)}, not {error['input']!r:.80}."
