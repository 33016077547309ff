"""`resize`, `status` and `report`."""

import json
import os
import re
import signal
import subprocess
from html.parser import HTMLParser

import pytest
from driver import (
    COVEY,
    MODEL,
    Running,
    covey,
    events,
    is_alive,
    last_weights,
    metrics,
    refused,
    train,
    wait_until,
)

from bench.support.processes import descendants

ENDLESS = [*MODEL, "--steps", 10**8, "--checkpoint-every", 10**7]


def status(run):
    return json.loads(covey("status", run, "--json").stdout)


class Page(HTMLParser):
    def __init__(self, run):
        super().__init__()
        self.tags, self.texts = [], []
        assert covey("report", run).stdout == f"{run}/report.html\n"
        self.source = (run / "report.html").read_text()
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def paths(self, style):
        return [own["d"] for tag, own in self.tags if tag == "path" and own["class"] == style]


def test_a_resized_run_loses_no_step_and_tells_its_story(graph, memory_path):
    run = memory_path / "run"
    with Running(run, "train", "sage", graph, *ENDLESS, "-n", 2, "--min-workers", 2) as running:
        running.wait_for("step", 5)
        assert "--min-workers 2" in refused("resize", run, 1)
        assert covey("resize", run, 2).stdout.startswith("2 workers at step")
        for workers in [4, 2]:
            shown = covey("resize", run, workers).stdout
            step = running.events("stop")[-1]["step"]
            assert shown == f"{workers} workers at step {step}\n"
            assert len(running.pids()) == workers
        running.wait_for("step", step + 20)
        live = status(run)
        assert (live["state"], live["resizes"], live["checkpoint"]) == ("running", 2, step)
        assert [worker["pid"] for worker in live["workers"]] == running.pids()
        assert live["step"] > step and live["seconds_left"] > 1000
        os.kill(running.pids()[1], signal.SIGKILL)
        running.wait_for_groups(4)
    assert status(run)["state"] == "interrupted" and "no run is live" in refused("resize", run, 3)
    total = ["--steps", max(event["step"] for event in events(run)) + 10]
    assert train(graph, run, *total) == train(graph, memory_path / "unbroken", *total)
    assert last_weights(run) == last_weights(memory_path / "unbroken")

    done = status(run)
    assert (done["state"], done["step"], done["checkpoint"]) == ("done", total[1], total[1])
    assert done["recoveries"] == {"in_place": 0, "restart": 1}
    assert done["metrics"] == pytest.approx(metrics(run))
    assert re.search(rf"^step +{total[1]} of {total[1]}$", covey("status", run).stdout, re.M)
    page = Page(run)
    assert {"Training loss", "Validation accuracy", "Throughput", "resized to 4 workers"} <= set(
        page.texts
    )
    assert [len(page.paths(style)) for style in ["line", "area", "fault"]] == [3, 1, 1]
    assert len(page.paths("saved")) >= 2
    assert not re.search(r"<script|src=|href=|url\(", page.source)


def test_a_resize_that_the_model_cannot_have_is_refused(memory_path):
    covey("generate", "table", "--rows", 500, "--features", 3, "--out", memory_path / "rows.csv")
    flags = [memory_path / "rows.csv", "--rounds", 10**6, "--param", "tree_method=exact"]
    with Running(memory_path / "run", "train", "boost", *flags) as running:
        running.wait_for("step")
        assert "exact cannot run on several workers" in refused("resize", running.out, 2)
        running.process.terminate()
        running.finish(code=75)
    assert status(running.out)["state"] == "stopped"


def test_a_resize_whose_step_cannot_be_saved_is_called_off(graph, memory_path):
    with Running(memory_path, "train", "sage", graph, *ENDLESS, "-n", 2) as running:
        running.wait_for("step")
        (memory_path / "checkpoints").touch()
        assert "its step could not be saved" in refused("resize", memory_path, 1)
        (memory_path / "checkpoints").unlink()
        assert not running.events("stop", "recover")
        assert covey("resize", memory_path, 1).stdout.split()[-1] == str(
            running.events("stop")[0]["step"]
        )
        assert status(memory_path)["resizes"] == 1


def test_a_request_that_is_not_taken_is_withdrawn_and_keeps_others_out(tmp_path):
    """The program makes no commits, and it also leaves a child behind a script."""
    script = ["sh", "-c", "sleep 100; true"]
    with Running(tmp_path, "run", program=script) as running:
        wait_until(lambda: len(descendants(running.process.pid)) == 3)
        pids = descendants(running.process.pid)
        assert status(tmp_path)["state"] == "running"
        with subprocess.Popen([COVEY, "resize", tmp_path, "2"], stderr=subprocess.PIPE) as first:
            wait_until((tmp_path / ".resize").exists)
            assert "another resize is under way" in refused("resize", tmp_path, 3)
            first.terminate()
            assert b"withdrawn" in first.stderr.read() and not (tmp_path / ".resize").exists()
    wait_until(lambda: not any(map(is_alive, pids)), seconds=10)


def test_a_killed_commands_workers_are_not_the_next_ones(graph, memory_path):
    with Running(memory_path, "train", "sage", graph, *ENDLESS) as running:
        running.wait_for("step")
    with Running(memory_path, "run", program=["sleep", "100"]):
        wait_until(lambda: status(memory_path)["command"] == "run")
        assert status(memory_path)["state"] == "starting" and "workers" not in status(memory_path)


def test_a_failed_run_says_why(tmp_path):
    covey("run", "--out", tmp_path, "sh", "-c", "exit 7", code=1)
    assert (status(tmp_path)["state"], status(tmp_path)["step"]) == ("failed", 0)
    assert "a worker exited with code 7" in Page(tmp_path).texts
    assert "not a run folder" in refused("status", tmp_path / "absent")
    assert "is no .html file" in refused("report", tmp_path, "--out", tmp_path / "launch.json")


def test_texts_stay_texts_and_a_long_log_makes_a_small_page(tmp_path):
    run, text = tmp_path / "<b>&", "<script>alert('x')</script>\x1b[2J"
    lines = [{"event": "start", "time": 0, "step": 0, "workers": [{"host": text}]}]
    lines += [{"event": "step", "time": i, "step": i, "loss": 1 / i} for i in range(1, 50_000)]
    lines += [{"event": "validation", "time": 5e4, "step": 9, f"val_{text}": 1}]
    lines += [{"event": name, "time": 5e4, "message": text} for name in ["warning", "fault"]]
    run.mkdir()
    (run / "events.jsonl").write_text("\n".join([*map(json.dumps, lines), "[damaged", '{"event"']))
    page = Page(run)
    assert not {"b", "script"} & {tag for tag, _ in page.tags} and "<b>&" in page.texts
    assert text.replace("\x1b", " ") in page.texts and len(page.source) < 40_000
    shown = covey("status", run).stdout
    assert "\x1b" not in shown and "unfinished" in shown and "49999" in shown
