"""Dates however they are spelled, as long as they have one reading."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime


def parse_date(value: object) -> datetime:
    """A naive time; one with a zone is moved to UTC. Raises ValueError with the cause."""
    parsed = _parse(value)
    return parsed.astimezone(UTC).replace(tzinfo=None) if parsed.tzinfo else parsed


def _parse(value: object) -> datetime:
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    if re.fullmatch(r"\d{10}(\d{3})?(\.0)?", text):  # pandas writes milliseconds since 1970.
        return datetime.fromtimestamp(int(text[:10]), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text)

    from dateutil import parser

    # Two different defaults expose a missing year, month or day; two orders expose 01/02/2024.
    if re.match(r"\d{4}\D", text):
        orders = [False]
    else:
        orders = [True] if re.match(r"\d\d?\.\d\d?\.\d{4}", text) else [False, True]
    try:
        readings = {
            parser.parse(text, dayfirst=dayfirst, default=default)
            for dayfirst in orders
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        }
    except (ValueError, OverflowError):
        raise ValueError(f"{text[:40]!r} is not a date; write it as YYYY-MM-DD") from None
    if len(readings) > 1:
        raise ValueError(f"{text!r} could be more than one date; write it as YYYY-MM-DD")
    return readings.pop()
