"""The binding against the headers, and what keeps C's memory safe."""

import copy
import ctypes
import gc
import re
import subprocess

import numpy as np
import pytest
from driver import ROOT

import covey
from covey import _errors, _native, _structs
from covey._arrays import Pool, checked

HEADERS = [*(ROOT / "include" / "covey").glob("*.h"), ROOT / "python" / "native" / "glue.h"]
TEXT = re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in HEADERS), flags=re.S)
CODES = {"covey_status": "S", "void": "-", "bool": "b", "double": "d", "covey_ids": "I"}
CODES |= {"int64_t": "l", "uint64_t": "u", "size_t": "u"}


def test_the_structures_are_laid_out_as_in_c(tmp_path):
    lines = [f'#include "{HEADERS[-1]}"']
    for name, kind in _structs.BY_C_NAME.items():
        lines.append(f'_Static_assert(sizeof({name}) == {ctypes.sizeof(kind)}, "{name}");')
        for member, _ in kind._fields_:
            field = getattr(kind, member)
            lines.append(
                f"_Static_assert(offsetof({name}, {member}) == {field.offset} && "
                f'sizeof((({name} *)0)->{member}) == {field.size}, "{name}.{member}");'
            )
    (tmp_path / "layout.c").write_text("\n".join(lines))
    compiler = ["cc", "-fsyntax-only", f"-I{ROOT / 'include'}", tmp_path / "layout.c"]
    subprocess.run(compiler, check=True)


def code_of(declaration):
    if re.fullmatch(r"const char \*\w*", declaration):
        return "s"
    return "p" if "*" in declaration else CODES.get(declaration.split()[0], "i")


@pytest.mark.parametrize("name", _native.PROTOTYPES)
def test_a_prototype_is_the_headers(name):
    result, arguments = re.search(
        rf"COVEY_API ([\w *]+?)covey_{name}\((.*?)\);", TEXT, re.S
    ).groups()
    arguments = (
        [] if arguments == "void" else [" ".join(one.split()) for one in arguments.split(",")]
    )
    codes = "".join(code_of(argument).replace("S", "i") for argument in arguments)
    assert _native.PROTOTYPES[name] == code_of(result) + codes


def test_each_status_has_its_exception():
    names = {"IO": "STORAGE", "MEMORY": "OUTOFMEMORY"}
    statuses = re.findall(r"COVEY_(?:ERR_)?(\w+) = ([1-9]\d*)", TEXT)
    assert {int(number): names.get(name, name.replace("_", "")) for name, number in statuses} == {
        number: kind.__name__.removesuffix("Error").upper()
        for number, kind in _errors.BY_STATUS.items()
    }


def test_fitting_arrays_are_not_copied():
    ids = np.arange(10)
    assert checked("ids", ids, np.int64, None) is ids


def test_a_pool_reuses_memory_only_when_no_view_is_left():
    pool = Pool()
    first = pool.empty((1000, 100), np.float32)
    address, part = first.ctypes.data, first[5:].T[::2]
    del first
    second = pool.empty((1000, 100), np.float32)
    assert second.ctypes.data != address
    del part
    gc.collect()
    assert pool.empty((990, 100), np.float32).ctypes.data == address


def test_handles_cannot_be_copied_or_made_by_hand():
    with pytest.raises(TypeError):
        copy.deepcopy(covey.init())
    with pytest.raises(TypeError, match=r"covey\.init"):
        covey.Group(None)
