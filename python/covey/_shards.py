"""A stream's files, and the records in a piece of one."""

import gzip
import hashlib
import io
import itertools
import os
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from covey._errors import ArgumentError, InputError
from covey._native import c

MAX_LINE_BYTES = 16 << 20
_TOO_LONG = f"the line is over {MAX_LINE_BYTES >> 20} MiB; split it, or pass a reader"
# 2^64 over the golden ratio. Its multiples spread evenly over any range, however few there are.
_GOLDEN = 0x9E3779B97F4A7C15
_RECORDS_PER_REPORT = 1024

Reader = Callable[[Path, int], Iterable[Any]]
PathLike = str | os.PathLike[str]


class Piece(NamedTuple):
    """A range of a shard's bytes. In plain text, it has the lines that begin in that range. Any
    other shard can only be read in order, so its piece has that share of the records."""

    shard: int
    start: int
    stop: int


class Record(NamedTuple):
    shard: int
    offset: int  # the first byte in plain text, and otherwise the record's number, from 0
    value: Any


def _size_of(path: Path) -> int:
    try:
        found = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; every worker must see every shard") from None
    if not stat.S_ISREG(found.st_mode):
        raise InputError(f"{path} is not a regular file; list the stream's files one by one")
    return found.st_size


def _text_of(line: bytes, is_first: bool) -> str:
    """Raises a ValueError that says what is wrong with the line."""
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(_TOO_LONG)
    try:
        text = line.decode()
    except UnicodeDecodeError as error:
        raise ValueError(
            f"byte {error.start + 1} of the line is not UTF-8; save the file as UTF-8, or pass a "
            "reader"
        ) from None
    # A lane that starts in the middle of a file never sees the mark at its beginning.
    if "\0" in text:
        raise ValueError(
            "the line has a zero byte, as UTF-16 and binary files do; save the file as UTF-8, or "
            "pass a reader"
        )
    if is_first and not text.endswith("\n") and "\r" in text.rstrip("\r"):
        raise ValueError("the lines end with CR alone; save the file with LF or CRLF")
    return text.removeprefix("\ufeff").rstrip("\r\n")


class Shards:
    def __init__(self, paths: Iterable[PathLike] | PathLike, reader: Reader | None) -> None:
        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        self.paths = [Path(path).absolute() for path in listed]
        if not self.paths:
            raise ArgumentError("the list of shards is empty; check the pattern that found them")
        self.sizes = [_size_of(path) for path in self.paths]
        self.reader = reader
        # Without their folders, so that the data can be moved, or be mounted elsewhere on a host.
        names = ascii([path.name for path in self.paths])
        self.digest = hashlib.blake2b(f"{names}{self.sizes}".encode(), digest_size=16).hexdigest()

    def can_seek(self, shard: int) -> bool:
        return self.reader is None and self.paths[shard].suffix.lower() != ".gz"

    def read(self, piece: Piece, offset: int) -> Iterator[Record]:
        """The piece's records from `offset` on. Every failure is an `InputError`."""
        path, size = self.paths[piece.shard], self.sizes[piece.shard]
        if (now := _size_of(path)) != size:
            raise InputError(
                f"{path} had {size} bytes and now has {now}; shards must not change during a run"
            )
        if self.reader is not None:
            yield from self._share(piece, offset, self._from_reader(self.reader, path, offset))
            return
        try:
            if self.can_seek(piece.shard):
                yield from self._decoded(self._plain_lines(piece, offset))
            else:
                yield from self._decoded(self._share(piece, offset, _gzip_lines(path, offset)))
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path} cannot be read ({error}); restore it from a copy") from error

    def place(self, record: Record) -> str:
        """Names a record's place in a message. It may take long, since it has to count the
        lines."""
        path = self.paths[record.shard]
        if self.reader is not None:
            return f"{path}: record {record.offset}"
        if not self.can_seek(record.shard):
            return f"{path}:{record.offset + 1}"
        line = 1
        with path.open("rb") as file:
            while block := file.read(min(record.offset - file.tell(), 1 << 20)):
                line += block.count(b"\n")
                c.py_report_progress()
        return f"{path}:{line}"

    def _plain_lines(self, piece: Piece, offset: int) -> Iterator[Record]:
        at = max(piece.start, offset)
        with self.paths[piece.shard].open("rb") as file:
            if at > 0:
                file.seek(at - 1)
                at = _next_line(file, piece.stop)
            while at < piece.stop:
                line = file.readline(MAX_LINE_BYTES + 1)
                if not line:
                    raise EOFError("it became shorter during the run")
                yield Record(piece.shard, at, line)
                at += len(line)

    def _decoded(self, lines: Iterator[Record]) -> Iterator[Record]:
        for line in lines:
            try:
                text = _text_of(line.value, is_first=line.offset == 0)
            except ValueError as error:
                raise InputError(f"{self.place(line)}: {error}") from None
            if text and not text.isspace():
                yield Record(line.shard, line.offset, text)

    def _share(self, piece: Piece, first: int, values: Iterator[Any]) -> Iterator[Record]:
        """Gives each record a byte of the shard by its number, and keeps those of the piece."""
        size = self.sizes[piece.shard]
        for number, value in enumerate(values, first):
            if piece.start <= (number * _GOLDEN % 2**64 * size) >> 64 < piece.stop:
                yield Record(piece.shard, number, value)

    @staticmethod
    def _from_reader(reader: Reader, path: Path, first: int) -> Iterator[Any]:
        number = first
        try:
            for value in reader(path, first):
                _report_progress(number)
                yield value
                number += 1
        except Exception as error:
            raise InputError(f"{path}: record {number}: the reader raised {error!r}") from error


def _report_progress(records: int) -> None:
    """The launcher's watchdog must not take a long read for a hang."""
    if records % _RECORDS_PER_REPORT == 0:
        c.py_report_progress()


def _next_line(file: BinaryIO, stop: int) -> int:
    """Passes over the rest of a line, which belongs to the piece that it begins in."""
    while part := file.readline(min(max(stop - file.tell(), 0), 1 << 20)):
        if part.endswith(b"\n"):
            break
    return file.tell()


def _gzip_lines(path: Path, first: int) -> Iterator[bytes]:
    with io.BufferedReader(gzip.GzipFile(path)) as file:
        for number in itertools.count():
            line = file.readline(MAX_LINE_BYTES + 1)
            if not line:
                return
            # Even in another lane's line, whose rest would otherwise count as the next one.
            if len(line) > MAX_LINE_BYTES:
                raise InputError(f"{path}:{number + 1}: {_TOO_LONG}")
            _report_progress(number)
            if number >= first:
                yield line
