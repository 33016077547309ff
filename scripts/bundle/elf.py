"""Reads and edits the ELF files of a bundle."""

import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

SHT_DYNSYM = 11
STB_GLOBAL, STB_GNU_UNIQUE = 1, 10
SYMBOL_BYTES = 24


@dataclass(frozen=True)
class Tools:
    patchelf: Path
    strip_program: Path

    def needed(self, file: Path) -> list[str]:
        return subprocess.check_output([self.patchelf, "--print-needed", file], text=True).split()

    def strip(self, file: Path) -> None:
        subprocess.run([self.strip_program, "--strip-unneeded", file], check=True)

    def patch(self, file: Path, *flags: str) -> None:
        subprocess.run([self.patchelf, *flags, file], check=True)


def forget_prefix(data: bytes, prefix: Path) -> bytes:
    """Libraries look for their plug-ins in the folder that conda installed them in. That folder
    will be gone, and anyone might make it again, so they get one that never exists. They look for
    settings and sockets there too, and for those the host's own /etc and /var are right. Slashes
    keep each text at its length."""
    old = bytes(prefix)
    for folder in (b"/etc/", b"/var/"):
        data = data.replace(old + folder, b"/" * len(old) + folder)
    return data.replace(old, b"/nonexistent"[: len(old)].ljust(len(old), b"/"))


def make_cxx_private(data: bytes) -> bytes:
    """conda-forge's builds need a newer libstdc++ than manylinux promises, and the system's may be
    in the same process. The loader binds a symbol by its name and its version's name, so under
    other version names neither copy's users can reach the other copy."""
    return data.replace(b"GLIBCXX_3.", b"COVEYXX_3.").replace(b"CXXABI_1.", b"COVABI_1.")


def drop_uniqueness(data: bytes) -> bytes:
    """A process has one of each "unique" symbol, whatever its version. Two copies of libstdc++
    that shared those would mix up their locales."""
    if data[4:6] != b"\x02\x01":
        raise ValueError("only 64-bit little-endian libraries can be bundled")
    edited = bytearray(data)
    (headers,) = struct.unpack_from("<Q", data, 0x28)
    header_bytes, count = struct.unpack_from("<HH", data, 0x3A)
    for header in range(headers, headers + count * header_bytes, header_bytes):
        kind, start, size = struct.unpack_from("<4xI16xQQ", data, header)
        if kind != SHT_DYNSYM:
            continue
        for info in range(start + 4, start + size, SYMBOL_BYTES):
            if data[info] >> 4 == STB_GNU_UNIQUE:
                edited[info] = STB_GLOBAL << 4 | data[info] & 15
    return bytes(edited)
