"""JSON files that carry the format's version."""

import json
from pathlib import Path
from typing import Any

from skyline.errors import SkylineError
from skyline.files.atomic import write_json
from skyline.store.schemas import FORMAT


def write_document(path: Path, content: dict[str, Any]) -> None:
    write_json(path, {"format": FORMAT, **content})


def read_document(path: Path) -> dict[str, Any] | None:
    """None if the file is absent or is not one of ours."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        return None
    if content.pop("format") > FORMAT:
        raise SkylineError(f"{path} was written by a newer Skyline: upgrade to read it.")
    return content
