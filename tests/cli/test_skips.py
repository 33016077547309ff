"""A skip that nobody expects cannot leave .ci/run green."""

import os
import subprocess
import sys

import pytest
from driver import BUILD, ROOT

SKIPS = {
    "a call": "def test(): pytest.skip({})",
    "a mark": "@pytest.mark.skipif(True, reason={})\ndef test(): pass",
    "a module": "pytest.importorskip('absent', reason={})",
}


def run(*command, strict, **options):
    env = os.environ | {"COVEY_TEST_STRICT": strict, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    env["PYTHONPATH"] = str(ROOT / "tests" / "cli")
    return subprocess.run(command, capture_output=True, text=True, env=env, **options)


@pytest.mark.parametrize(
    ("reason", "strict", "failures"),
    [("odd", "1", 3), ("odd", "", 0), ("make test-install", "1", 0)],
)
def test_in_python(tmp_path, reason, strict, failures):
    for number, text in enumerate(SKIPS.values()):
        (tmp_path / f"test_{number}.py").write_text("import pytest\n" + text.format(repr(reason)))
    flags = ["-p", "skips", "--continue-on-collection-errors", "-rN"]
    done = run(sys.executable, "-m", "pytest", *flags, strict=strict, cwd=tmp_path)
    assert done.stdout.count("an unexpected skip") == failures
    assert done.returncode == (failures > 0), done.stdout


@pytest.mark.parametrize(
    ("kind", "strict", "code"), [("odd", "1", 1), ("odd", "", 0), ("size", "1", 0)]
)
def test_in_c(kind, strict, code):
    done = run(BUILD / "skipping", kind, strict=strict)
    assert done.returncode == code
    assert ("SKIPPED" in done.stdout + done.stderr) == (code == 0)


def test_this_suite_and_ci_use_it(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("skips")
    assert "\nexport COVEY_TEST_STRICT=1\n" in (ROOT / ".ci" / "run").read_text()
