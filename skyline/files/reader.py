"""Stream the rows of JSON Lines, a JSON array, CSV or Parquet, gzipped or not.

A file's first bytes, never its name, tell the form.
"""

import codecs
import csv
import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from skyline.errors import SkylineError, first_line
from skyline.files.record import TOO_DEEP, Record, json_fault, lower_keys, parse_json

MAX_ROW_BYTES = 512 * 2**20

_CHUNK = 2**20
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_SAVE_AS_UTF8 = "not UTF-8 or UTF-16 text; save the file as UTF-8"

_Row = tuple[str, object, tuple[int, int] | None]


class _BadLine(Exception):
    """Its arguments are a line's number and what is wrong there."""


def read_records(path: Path) -> Iterator[Record]:
    try:
        for place, fields, span in _rows(path):
            try:
                record = Record(path, place, lower_keys(fields), span)
            except ValueError as cause:
                raise SkylineError(f"{path}, {place}: {cause}.") from None
            yield record
    except _BadLine as bad:
        raise SkylineError(f"{path}, line {bad.args[0]}: {bad.args[1]}.") from None
    except UnicodeError:
        raise SkylineError(f"{path}: {_SAVE_AS_UTF8}.") from None
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise SkylineError(f"Cannot read {path}: {reason}.") from None


def _rows(path: Path) -> Iterator[_Row]:
    with path.open("rb") as raw:
        magic = raw.read(4)
    if magic == b"PAR1":
        yield from _parquet(path)
        return
    zipped = magic[:2] == b"\x1f\x8b"
    with gzip.open(path) if zipped else path.open("rb") as stream:
        wide = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        stream.seek(0)
        # Bad bytes pass the decoder, so that the line that holds them can be named.
        encoding = "utf-16" if wide else "utf-8"
        text = io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")
        start = text.read(_CHUNK).lstrip("\ufeff \t\r\n")
        text.seek(0)
        if start.startswith("[") or re.match(r"\{\s*[\r\n]", start):
            yield from _json_values(text)
        elif start.startswith("{"):
            yield from _json_lines(text, seekable=not (zipped or wide))
        elif start:
            yield from _csv(text)


def _check(text: str, line: int) -> None:
    if not text.isascii() and (bad := _NOT_UTF8.search(text)):
        raise _BadLine(line + text.count("\n", 0, bad.start()), _SAVE_AS_UTF8)


def _too_long(line: int) -> _BadLine:
    return _BadLine(line, f"the row is over the limit of {MAX_ROW_BYTES // 2**20} MiB")


def _lines(text: IO[str]) -> Iterator[str]:
    for number in itertools.count(1):
        parts = [text.readline(_CHUNK)]
        while len(parts[-1]) == _CHUNK and parts[-1][-1] != "\n":
            if len(parts) * _CHUNK > MAX_ROW_BYTES:
                raise _too_long(number)
            parts.append(text.readline(_CHUNK))
        line = "".join(parts)
        del parts
        if not line:
            return
        _check(line, number)
        yield line


def _json_lines(text: IO[str], seekable: bool) -> Iterator[_Row]:
    offset = 0
    for number, line in enumerate(_lines(text), 1):
        size = len(line) if line.isascii() else len(line.encode())
        if line := line.lstrip("\ufeff \t\r\n"):
            try:
                fields = parse_json(line)
            except ValueError as cause:
                raise _BadLine(number, cause) from None
            yield f"line {number}", fields, (offset, size) if seekable else None
        offset += size


def _json_values(text: IO[str]) -> Iterator[_Row]:
    """The items of one array, or indented objects one after another."""
    decode = json.JSONDecoder().raw_decode
    buffer = text.read(_CHUNK).lstrip("\ufeff")
    open_array = buffer.lstrip().startswith("[")
    at = buffer.index("[") + 1 if open_array else 0
    line = 1 + buffer.count("\n", 0, at)
    while True:
        gap = _BETWEEN_ITEMS.match(buffer, at)
        start = gap.end() if gap else at
        line += buffer.count("\n", at, start)
        at = start
        if open_array and buffer.startswith("]", at):
            open_array, at = False, at + 1
            continue
        try:
            value, end = decode(buffer, at)
        except RecursionError:
            raise _BadLine(line, TOO_DEEP) from None
        except json.JSONDecodeError as error:
            held = len(buffer) - at
            cut_short = error.msg.startswith("Unterminated") or len(buffer) - error.pos < 16
            if cut_short and held > MAX_ROW_BYTES:
                raise _too_long(line) from None
            wanted = max(_CHUNK, min(held, MAX_ROW_BYTES - held))
            if cut_short and (more := text.read(wanted)):
                buffer, at = buffer[at:] + more, 0
                continue
            if not held and not open_array:
                return
            cause = json_fault(error) if held else "the array is not closed; is the file cut short?"
            raise _BadLine(line + buffer.count("\n", at, error.pos), cause) from None
        _check(buffer[at:end], line)
        yield f"line {line}", value, None
        line += buffer.count("\n", at, end)
        at = end


def _csv(text: IO[str]) -> Iterator[_Row]:
    csv.field_size_limit(MAX_ROW_BYTES)
    lines = enumerate(_lines(text), 1)
    # Every table that we read has this column. Titles and Excel's "sep=" may stand above it.
    for above, header in itertools.islice(lines, 20):  # noqa: B007
        if "question_id" in header.lower():
            break
    else:
        raise _BadLine(1, "not JSON, Parquet, or CSV with a question_id column")
    if header.lstrip().startswith(("{", "[")):
        raise _BadLine(1, f"text that is not JSON stands above the JSON of line {above}")
    delimiter = max(",;\t|", key=header.count)
    rest = (line for _, line in lines)
    rows = csv.reader(
        itertools.chain([header.lstrip("\ufeff")], rest),
        delimiter=delimiter,
        strict=True,
        skipinitialspace=f"{delimiter} " in header,
    )
    number = above
    try:
        names = [name.strip().strip('"') for name in next(rows)]
        if len(set(filter(None, names))) < len(list(filter(None, names))):
            raise _BadLine(number, "two columns have one name")
        number = above + rows.line_num
        for cells in rows:
            if any(cell.strip() for cell in cells):
                if any(cells[len(names) :]) or any(names[len(cells) :]):
                    raise _BadLine(number, f"{len(cells)} cells under {len(names)} columns")
                yield f"line {number}", {n: c for n, c in zip(names, cells) if n}, None  # noqa: B905
            number = above + rows.line_num
    except csv.Error as cause:
        raise _BadLine(number, f"not valid CSV ({cause})") from None


def _parquet(path: Path) -> Iterator[_Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, buffer_size=_CHUNK, pre_buffer=False) as file:
            rows = (row for batch in file.iter_batches(batch_size=8) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                if sum(len(cell) for cell in row.values() if isinstance(cell, str)) > MAX_ROW_BYTES:
                    raise SkylineError(f"{path}, row {number}: {_too_long(number).args[1]}.")
                yield f"row {number}", row, None
    except pa.ArrowException as error:
        raise SkylineError(f"Cannot read {path} as Parquet: {first_line(error)}.") from None
