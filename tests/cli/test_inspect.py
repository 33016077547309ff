"""`resize`, `status` and `report`."""

import json
import os
import random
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
        assert (live["worker_counts"]["now"], live["worker_counts"]["wanted"]) == (2, 2)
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
    assert status(memory_path / "unbroken")["goodput"] == 1
    assert (done["worker_counts"]["wanted"], done["worker_counts"]["most"]) == (1, 4)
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


class Log:
    """Writes a run's events. Each comes the given seconds after the one before."""

    def __init__(self, run):
        self.run, self.lines, self.time, self.step = run, [], 1000, 0

    def add(self, seconds, event, **fields):
        self.time += seconds
        self.step = fields.get("step", self.step)
        self.lines.append({"event": event, "time": self.time, "step": self.step, **fields})
        return self

    def start(self, workers, after=0, **fields):
        """With a first step that takes 5 seconds, and that goodput leaves out."""
        return self.add(after, "start", workers=[{}] * workers, **fields).steps(1, 5)

    def recover(self, seconds, how, workers, **fields):
        return self.add(seconds, "recover", how=how, workers=[{}] * workers, **fields)

    def resize(self, before, to, **fields):
        return self.add(0, "resize", to=to, **{"from": before}, **fields)

    def steps(self, count, seconds=1, stride=1):
        for _ in range(count):
            self.add(seconds, "step", step=self.step + stride)
        return self

    def launch(self, after=0, **fields):
        self.time += after
        (self.run / "launch.json").write_text(json.dumps({"time": self.time, **fields}))
        return self

    def status(self):
        lines = [json.dumps(line) + "\n" for line in self.lines]
        (self.run / "events.jsonl").write_text("".join(lines))
        return status(self.run)

    def goodput(self):
        return pytest.approx(self.status()["goodput"])

    def counts(self):
        """Of recoveries in place, restarts, resizes, joins and leaves."""
        found = self.status()
        return (*found["recoveries"].values(), found["resizes"], found["joins"], found["leaves"])


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path)


def test_a_calm_run_has_full_goodput_despite_validations_and_pauses(log):
    log.start(4)
    for _ in range(3):
        log.steps(5, 0.02, stride=7).add(3, "validation", val_auc=0.5).add(1, "checkpoint")
    log.add(2, "stop").start(2, after=500).steps(10, 3).add(60, "done")
    assert log.goodput() == 1 and log.counts() == (0, 0, 0, 0, 0)
    assert re.search(r"^goodput +100.0%$", covey("status", log.run).stdout, re.M)


def test_a_loss_and_its_replacement_show_in_the_workers_and_the_goodput(log):
    log.start(4).steps(10).recover(3, "in_place", 3).steps(5, 2)
    log.add(1, "stop", reason="resize").recover(1, "join", 4).steps(15).add(5, "done")
    found = log.status()
    assert found["goodput"] == 30 / 40 and log.counts() == (1, 0, 0, 1, 0)
    assert found["worker_counts"] == {
        "now": 0,
        "wanted": 4,
        "least": 3,
        "most": 4,
        "mean": (18 * 4 + 11 * 3 + 20 * 4) / 50,
        "changes": [[0, 4], [18, 3], [29, 0], [30, 4], [50, 0]],
        "changes_left_out": 0,
    }
    shown = covey("status", log.run).stdout
    assert re.search(r"^worker count +4 wanted, least 3, mean 3.70$", shown, re.M)
    assert re.search(r"^joins +1\ngoodput +75.0%$", shown, re.M)
    page = Page(log.run)
    assert {"75.0%", "a worker joined; now 4"} <= set(page.texts) and "stopped" not in page.texts
    # 4 workers are at the top of the chart, 3 a quarter lower, and 0 at the bottom.
    assert set(re.findall(r"V([\d.]+)", page.paths("area")[0])) == {"12.0", "39.5", "122.0"}
    assert re.findall(r"V([\d.]+)", page.paths("target")[0])[1:].count("122.0") == 0


def test_a_spare_is_a_fault_and_a_leave_is_none(log):
    log.start(4).steps(10).recover(1, "join", 4).steps(10).recover(1, "leave", 2).steps(4, 2)
    log.add(0, "stop", reason="leave").recover(2, "restart", 1).recover(8, "join", 4)
    assert log.goodput() == 24 / 40 and log.counts() == (1, 0, 0, 2, 2)
    page = Page(log.run)
    assert len(page.paths("fault")) == 1
    assert {
        "a worker was lost, and another took its place; now 4",
        "2 workers left; now 2",
        "a worker left; now 1",
        "3 workers joined; now 4",
    } <= set(page.texts)


def test_steps_count_once_if_trained_again_or_never_logged(log):
    log.start(2).steps(20).add(4, "fault").recover(1, "restart", 2, step=11).steps(15)
    assert log.goodput() == 25 / 40 and log.counts() == (0, 1, 0, 0, 0)
    assert log.recover(10, "join", 2, step=29).goodput() == 28 / 50
    assert log.add(6, "fault").goodput() == 28 / 56


def test_a_killed_command_loses_its_unsaved_steps_and_not_the_pause(log):
    log.start(2).steps(30).launch(after=900).add(1, "warning").add(0, "fault")
    assert log.goodput() == 1
    log.start(2, after=1, step=21).steps(10)
    assert log.goodput() == 30 / 40 and log.status()["seconds"] == 50


@pytest.mark.parametrize(
    ("stop", "up", "down", "counts"),
    [
        ({}, "restart", "restart", (0, 0, 2, 0, 0)),
        ({"reason": "resize"}, "restart", "restart", (0, 0, 2, 0, 0)),
        ({"reason": "resize"}, "join", "leave", (0, 0, 2, 1, 1)),
        (None, "join", "leave", (0, 0, 2, 1, 1)),
    ],
)
def test_each_wanted_count_has_its_own_rate(log, stop, up, down, counts):
    log.start(2).steps(10, 2)
    for before, to, how, seconds in [(2, 4, up, 1), (4, 2, down, 2)]:
        log.resize(before, to).steps(1, 3 - seconds)
        if stop is not None:
            log.add(0, "stop", **stop)
        log.recover(4, how, to).steps(10, seconds)
    # 2 workers could make 21 steps in their 42 seconds. The 19 seconds of 4 have both handovers.
    assert log.goodput() == 32 / (21 + 19) and log.counts() == counts
    texts = Page(log.run).texts
    assert {"resized to 4 workers", "resized to 2 workers"} <= set(texts) and "stopped" not in texts


def test_a_resize_that_is_refused_or_called_off_changes_nothing(log):
    log.start(2).steps(20).resize(2, 1, refused="no").steps(5)
    log.resize(2, 8).steps(1).resize(2, 8, refused="not saved").steps(20).add(0, "stop")
    found = log.status()
    assert (found["goodput"], found["worker_counts"]["wanted"], found["state"]) == (1, 2, "stopped")


def test_a_resize_to_the_workers_that_are_left_makes_them_calm(log):
    log.start(4).steps(10).recover(2, "in_place", 3).steps(3, 2).resize(4, 3).steps(11, 2)
    assert log.goodput() == 24 / 30 and log.add(0, "stop").status()["state"] == "stopped"


def test_goodput_is_not_known_without_calm_steps_at_the_wanted_count(log):
    assert log.launch(workers=4).status()["goodput"] is None
    found = log.start(3).steps(10, 2).status()
    assert (found["goodput"], found["worker_counts"]["wanted"]) == (None, 4)
    assert re.search(r"^goodput +not known", covey("status", log.run).stdout, re.M)
    assert log.recover(0, "join", 4).steps(20).goodput() == 30 / 40
    assert log.resize(4, 8).steps(3).goodput() == 31 / 41
    assert log.steps(10).status()["goodput"] is None


def test_workers_whose_clock_is_behind_the_launchers_keep_their_time(log):
    log.launch(time=1007.5, workers=2).start(2).steps(11).recover(10, "in_place", 2)
    assert log.status()["seconds"] == 26 and log.goodput() == 10 / 20


@pytest.mark.parametrize("seed", range(10))
def test_random_disturbances_cost_what_they_took(log, seed):
    """4 workers make a step a second, so an undisturbed run has as many steps as seconds."""
    draw = random.Random(seed)
    log.start(4).steps(5)
    began_at, workers, area, since = 1005, 4, 0, 1000
    for _ in range(150):
        before, workers = workers, draw.randint(1, 4)
        how = draw.choice(["restart", "in_place", "leave"] if workers < before else ["join"])
        step = max(log.step - draw.choice([0, 0, 2]), 1)
        log.recover(draw.random(), how, workers, step=step)
        area, since = area + before * (log.time - since), log.time
        stride = draw.randint(1, 3)
        log.steps(draw.randint(0, 4), stride * 4 / workers, stride)
    found = log.status()
    counts = found["worker_counts"]
    assert found["goodput"] == pytest.approx((log.step - 1) / (log.time - began_at))
    area += workers * (log.time - since)
    assert counts["mean"] == pytest.approx(area / (log.time - 1000))
    assert len(counts["changes"]) == 100 or not counts["changes_left_out"]
    assert len(counts["changes"]) <= 100 and counts["changes"][-1][1] == workers


def test_senseless_events_give_a_share_or_none(log):
    draw = random.Random(0)
    odd = [None, "x", -1, 0, 1, 3, 2**63 - 1, -(2**63), 1e308, -1e308, 1e-300, [], [{}], [1, 2]]
    names = ["start", "recover", "step", "step", "stop", "resize", "fault", "done", "validation"]
    for _ in range(20):
        log.launch(time=draw.choice(odd), workers=draw.choice(odd))
        log.lines = [
            {key: draw.choice(odd) for key in ["time", "step", "workers", "to", "loss", "val_x"]}
            | {key: draw.choice(["join", "leave", "resize", 1]) for key in ["how", "reason"]}
            | {"event": draw.choice(names)}
            for _ in range(60)
        ]
        assert 0 <= (log.status()["goodput"] or 0) <= 1
        assert not re.search(r"nan|inf", "".join(Page(log.run).source.split("<svg")[1:]))


def test_a_log_too_long_to_keep_whole_gives_the_same_figures(log):
    log.start(2).steps(35_000).recover(30_000, "in_place", 2).steps(35_000)
    for line in log.lines:
        line["loss"] = line["step"]
    found = log.status()
    assert (found["goodput"], found["loss"]) == (0.7, 70_001)
    losses, rates = Page(log.run).paths("line")
    points = [tuple(map(float, pair)) for pair in re.findall(r"([\d.]+) ([\d.]+)", losses)]
    # The loss is the step, on axes that end at 70,001 and 80,000.
    assert len(points) > 800
    assert all(abs((192 - y) / 180 * 80_000 - (x - 56) / 944 * 70_001) < 120 for x, y in points)
    assert rates.count("M") == 2 and len(set(re.findall(r" ([\d.]+)", rates))) == 1
