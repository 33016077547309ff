"""scripts/structure.py finds each kind of fault, in a small tree of its own."""

import subprocess
import sys

import pytest
from driver import ROOT

SOUND = {
    "docs/internals/architecture.md": (
        "```folders\n| low | side |\n| high |\n| cli | python | bench |\n```"
    ),
    "src/low/low.h": '#include "low/inner.h"\n',
    "src/low/inner.h": "int cv_low(void);\n",
    "src/low/inner.c": '#include "low/inner.h"\nint cv_low(void)\n{\n}\n',
    "src/side/side.h": "",
    "src/high/high.h": "",
    "src/high/a.c": '#include "low/low.h"\nint cv_a(void)\n{\n    cv_low();\n    cv_b();\n}\n',
    "src/high/b.c": "int cv_b(void)\n{\n}\n",
    "python/covey/a.py": "from covey import b\n",
    "python/covey/b.py": "",
}
FAULTS = [
    ("src/low/inner.c", '#include "high/high.h"\n', "not in an earlier row"),
    ("src/low/inner.c", '#include "side/side.h"\n', "not in an earlier row"),
    ("src/low/up.c", "int cv_up(void)\n{\n    cv_b();\n}\n", "uses cv_b of src/high/b.c"),
    ("src/high/b.c", '#include "low/inner.h"\n', "private"),
    ("src/high/k.cu", "#include <low/inner.h>\n", "private"),
    ("cli/main.c", '#include "../src/low/inner.h"\n', "private"),
    ("src/low/inner.h", '#include "low/low.h"\n', "a circle"),
    ("src/high/b.c", "int cv_c(void)\n{\n    cv_a();\n}\n", "a circle"),
    ("python/covey/b.py", "def late():\n    from . import a\n", "a circle"),
    ("src/new/new.h", "", "differ in new"),
]


def check(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    words = [sys.executable, ROOT / "scripts" / "structure.py", root]
    return subprocess.run(words, capture_output=True, text=True)


def test_a_sound_tree_passes(tmp_path):
    done = check(tmp_path, SOUND)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(("name", "added", "message"), FAULTS)
def test_a_fault_is_named(tmp_path, name, added, message):
    done = check(tmp_path, SOUND | {name: SOUND.get(name, "") + added})
    assert done.returncode == 1
    assert message in done.stderr
