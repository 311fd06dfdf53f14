"""One row of a user's file, and its fields as typed values."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skyline.errors import SkylineError


def parse_json(text: str | bytes) -> Any:
    """Raise ValueError, with a short cause, for anything that is not JSON."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(json_fault(error)) from None
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def json_fault(error: json.JSONDecodeError) -> str:
    return f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"


TOO_DEEP = "JSON nested too deeply"


def lower_keys(fields: object) -> dict[str, Any]:
    if not isinstance(fields, dict):
        raise ValueError(f"expected an object with named fields, found {type(fields).__name__}")
    lowered = {str(key).strip().lower(): value for key, value in fields.items()}
    if len(lowered) < len(fields):
        raise ValueError("two keys differ only in letter case or spaces")
    return lowered


@dataclass(frozen=True)
class Record:
    path: Path
    place: str
    """Such as "line 3" or "row 3"."""
    fields: dict[str, Any]
    span: tuple[int, int] | None = None
    """Offset and length, where those bytes of the file are this row as UTF-8 JSON."""

    def error(self, cause: object) -> SkylineError:
        return SkylineError(f"{self.path}, {self.place}: {cause}.")

    def blank(self, key: str) -> bool:
        value = self.fields.get(key)
        return value is None or (isinstance(value, str) and not value.strip())

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        if value is not None and not isinstance(value, str):
            raise self.error(f"{key} must be text, not {type(value).__name__}")
        return value or ""

    def name(self, key: str) -> str:
        """An id, which a spreadsheet or pandas may have turned into 3001 or 3001.0."""
        if self.blank(key):
            raise self.error(f"no {key} (its fields are {', '.join(list(self.fields)[:12])})")
        value = self.fields[key]
        if type(value) is int or (type(value) is float and value.is_integer()):
            return str(int(value))
        name = self.text(key).strip()
        return name[:-2] if name.endswith(".0") and name[:-2].isdigit() else name

    def number(self, key: str) -> float | None:
        if self.blank(key):
            return None
        value = self.fields[key]
        try:
            number = float(value.replace(",", ".") if isinstance(value, str) else value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if math.isnan(number) or isinstance(value, bool):
            raise self.error(f"{key} must be a number, not {str(value)[:40]}")
        return number

    def nested(self, key: str) -> Any:
        """A list or object, given as itself or as a JSON string. None if blank."""
        if self.blank(key):
            return None
        value = self.fields[key]
        try:
            return parse_json(value) if isinstance(value, str) else value
        except ValueError as cause:
            raise self.error(f"{key} is {cause}") from None
