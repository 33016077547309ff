"""`covey run`, with a user's programs."""

import os
import shlex
import subprocess

import pytest
from driver import BUILD, HAS_ULFM, ROOT, Running, covey, events, refused


@pytest.mark.parametrize("recovery", ["auto", "restart"])
@pytest.mark.parametrize(
    "plans",
    [
        "before:0:0:4",
        "after:27:1:4 before:27:0:3 before:28:0:4",
        "after:55:3:4 end:56:0:3",
        "end:56:0:4",
    ],
)
def test_each_sample_is_counted_exactly_once(tmp_path, recovery, plans):
    flags = ["-n", 4, "--timeout", 5, "--recovery", recovery, "--out", tmp_path]
    done = covey("run", *flags, "--", BUILD / "count_samples", *plans.split())
    assert set(done.stdout.splitlines()) == {"2 2"}
    assert (tmp_path / plans.split()[0]).exists()
    assert events(tmp_path, "recover")
    if recovery == "restart" or not HAS_ULFM:
        assert {event["how"] for event in events(tmp_path, "recover")} == {"restart"}


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_a_restart_loses_no_commit(tmp_path, rank):
    flags = ["-n", 3, "--recovery", "restart", "--out", tmp_path]
    covey("run", *flags, "--", BUILD / "count_samples", f"after:27:{rank}:3")
    assert [event["step"] for event in events(tmp_path, "recover")] == [27]


def test_a_stopped_program_that_exits_with_0_is_not_done(tmp_path):
    with Running(tmp_path, "run", "-n", 2, program=[BUILD / "count_samples", "wait"]) as running:
        running.wait_for("step")
        running.process.terminate()
        assert "stopped with a checkpoint" in running.finish(code=75)


def test_words_reach_the_program_unchanged_and_no_folder_stays(tmp_path):
    words = ["a b", "$HOME", "-n", "--", ":", "", "'\"", "--mca", "x", "y"]
    done = covey(
        "run", "-n", 2, "--", "printf", "[%s]", *words, env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    assert done.stdout == 2 * "".join(f"[{word}]" for word in words)
    assert not list(tmp_path.glob("covey-run-*"))


@pytest.mark.parametrize("workers", [1, 3])
def test_a_programs_own_failure_is_not_retried(workers):
    messages = covey("run", "-n", workers, "sh", "-c", "exit 7", code=1).stderr
    assert "a worker exited with code 7" in messages
    assert "restarting" not in messages


def test_restarts_without_progress_are_given_up():
    messages = covey("run", "sh", "-c", "kill -9 $$", code=1).stderr
    assert "giving up after 5 starts without progress" in messages


def test_an_mpirun_that_exits_0_with_nothing_done_is_no_success(graph, tmp_path):
    env = os.environ | {"COVEY_MPIRUN": "/bin/true"}
    messages = covey("train", "sage", graph, "-n", 2, "--out", tmp_path, code=1, env=env).stderr
    assert "mpirun ended (code 0) before the run was done" in messages


def test_a_missing_program_is_bad_usage(tmp_path):
    assert "no-such-program: no such program" in refused(
        "run", "--out", tmp_path / "run", "no-such-program"
    )
    assert "needs a program" in refused("run", "-n", 2)
    assert not (tmp_path / "run").exists()


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_an_installation_serves_pkg_config_and_cmake(tmp_path):
    prefix = tmp_path / "prefix"
    example = ROOT / "examples" / "mean.c"
    run("cmake", "--install", BUILD, "--prefix", prefix)
    env = os.environ | {"PKG_CONFIG_PATH": str(next(prefix.glob("lib*/**/pkgconfig")))}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "covey", env=env))
    run("cc", example, *flags, "-o", tmp_path / "mean")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(user C)\nfind_package(Covey 0.1 REQUIRED)\n"
        f'add_executable(mean "{example}")\ntarget_link_libraries(mean Covey::covey)\n'
    )
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    bare = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    assert run(tmp_path / "mean", env=bare) == "499999.5\n"
    assert (
        run(prefix / "bin" / "covey", "run", "-n", 3, tmp_path / "build" / "mean", env=bare)
        == "499999.5\n"
    )
    library = next(prefix.glob("lib*/**/libcovey.so"))
    assert "libmpi" not in run("readelf", "--dynamic", library)
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert exported
    assert all(name.startswith("covey_") for name in exported)
