"""A stream serves each record once, in batches that do not depend on who reads them."""

import gzip
import itertools
import json
import random
import tracemalloc

import numpy as np
import pytest
import torch
from driver import events
from launch import EXAMPLES, SCRIPTS, launch

import covey
from covey import _lanes, _shards


def write(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def write_shards(folder, counts, draw, suffixes=(".txt", ".gz")):
    """Returns the paths and the lines, each of which begins with its own number."""
    numbers = itertools.count()
    shards = [[f"{next(numbers)} {'é' * draw.randrange(30)}" for _ in range(n)] for n in counts]
    paths = []
    for number, (lines, suffix) in enumerate(zip(shards, itertools.cycle(suffixes))):
        end = draw.choice(["\n", "\r\n", "\n\n"])
        text = draw.choice(["", "\ufeff"]) + end.join(lines) + draw.choice(["", end])
        paths.append(write(folder / f"{number}{suffix}", text.encode()))
    return paths, [line for lines in shards for line in lines]


def epoch_of(stream):
    return [list(step) for step in stream.steps()]


def records_in(steps):
    return [record for step in steps for batch in step for record in batch]


def read_numbers(path, start):
    return np.load(path, mmap_mode="r")[start:].tolist()


@pytest.fixture(autouse=True)
def process_as_it_was(monkeypatch):
    """A stream sets PyTorch's threads, and some tests leave a step unfinished."""
    monkeypatch.setattr(covey.init(), "_step", None)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def random_stream(tmp_path, monkeypatch):
    """From a seed: a function that makes the stream anew, and the records that it should serve."""

    def make(seed):
        draw = random.Random(seed)
        monkeypatch.setattr(_lanes, "LEAST_BLOCK_BYTES", draw.choice([5, 64, 4096]))
        counts = [draw.choice([0, 1, 2, 9, 40]) for _ in range(draw.randrange(5))] + [3]
        draw.shuffle(counts)
        lanes = draw.choice([1, 2, 3, 8, 13])
        options = {"lanes": lanes, "buffer": draw.choice([1, 2, 5, 1000]), "seed": seed}
        options |= {"batch_size": draw.randint(lanes, 3 * lanes), "shuffle": seed % 5 > 0}
        if seed % 4 == 3:
            paths = [tmp_path / f"{number}.npy" for number in range(len(counts))]
            records = list(range(sum(counts)))
            for path, end, count in zip(paths, np.cumsum(counts), counts, strict=True):
                np.save(path, np.arange(end - count, end))
            options["reader"] = read_numbers
        else:
            suffixes = [[".txt"], [".gz"], [".txt", ".gz"]][seed % 4]
            paths, records = write_shards(tmp_path, counts, draw, suffixes)
        return lambda **more: covey.Stream(paths, **options | more), records

    return make


@pytest.mark.parametrize("seed", range(100))
def test_each_record_is_served_once_an_epoch(random_stream, seed):
    make, records = random_stream(seed)
    stream = make()
    for epoch in range(2):
        assert stream.epoch == epoch
        steps = epoch_of(stream)
        assert sorted(records_in(steps)) == sorted(records)
        assert all(step and all(step) for step in steps)


@pytest.mark.parametrize("seed", range(24))
def test_a_resume_at_any_step_gives_the_same_batches_and_draws(random_stream, seed):
    make, _ = random_stream(seed)
    drawing = {"transform": lambda record: (record, random.random())}
    unbroken = make(**drawing)
    epoch_of(unbroken)
    states, steps = [unbroken.state_dict()], []
    for step in unbroken.steps():
        steps.append(list(step))
        states.append(unbroken.state_dict())
    for done, saved in enumerate(states):
        # The second has lanes open at other positions, as after a recovery in place.
        for resumed in [make(**drawing), unbroken]:
            resumed.load_state_dict(saved)
            assert [list(step) for step in itertools.islice(resumed.steps(), 4)] == steps[done:][:4]


def test_the_batch_size_may_change_on_a_resume(tmp_path):
    paths, lines = write_shards(tmp_path, [50, 70], random.Random(0))
    first, second = covey.Stream(paths, 8), covey.Stream(paths, 21)
    before = [list(step) for step in itertools.islice(first.steps(), 4)]
    second.load_state_dict(first.state_dict())
    assert sorted(records_in(before + epoch_of(second))) == sorted(lines)


@pytest.mark.parametrize("suffix", [".txt", ".gz"])
@pytest.mark.parametrize("counts", [[4000], [1400, 1300, 1300], [3700, 0, 100, 200]])
def test_few_or_unequal_shards_fill_all_lanes_for_most_of_an_epoch(tmp_path, counts, suffix):
    paths, _ = write_shards(tmp_path, counts, random.Random(0), [suffix])
    sizes = [len(records_in([step])) for step in epoch_of(covey.Stream(paths, 40))]
    assert max(sizes) == 40
    assert sizes.count(40) >= 75


def test_the_order_of_shards_and_of_records_depends_on_seed_and_epoch(tmp_path):
    paths, lines = write_shards(tmp_path, [5] * 12, random.Random(0))
    for shards, buffer in [(paths, 1), (paths[:1], 5)]:
        streams = [covey.Stream(shards, 1, lanes=1, buffer=buffer, seed=seed) for seed in (0, 1)]
        orders = {tuple(records_in(epoch_of(stream))) for stream in streams * 2}
        assert len(orders) == 4
    assert records_in(epoch_of(covey.Stream(paths, 7, lanes=1, shuffle=False))) == lines


def test_a_records_draws_depend_on_the_epoch_and_not_on_its_batch(tmp_path):
    paths, lines = write_shards(tmp_path, [20, 20], random.Random(0))

    def transform(line):
        return line, (random.random(), np.random.rand(), torch.rand(1).item())

    one = covey.Stream(paths, 3, lanes=1, transform=transform)
    other = covey.Stream(paths, 16, buffer=2, transform=transform)
    first, same, second = (dict(records_in(epoch_of(stream))) for stream in (one, other, one))
    assert first == same
    assert len({*first.values(), *second.values()}) == 2 * len(lines)


def test_memory_and_the_state_do_not_grow_with_the_shards(tmp_path):
    path = write(tmp_path / "large.gz", (b"x" * 9999 + b"\n") * 3000)
    stream = covey.Stream([path], 20, lanes=2, buffer=25)
    tracemalloc.start()
    records = sum(len(batch) for step in stream.steps() for batch in step)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert records == 3000
    assert peak < path.stat().st_size + 3e6
    many = covey.Stream([path] * 1000, 20, lanes=2)
    assert len(repr(many.state_dict())) < 400


def test_a_resume_in_plain_text_reads_nothing_before_its_buffer(tmp_path):
    path = write(tmp_path / "a.txt", b"".join(b"%04d\n" % number for number in range(1000)))
    first, second = (covey.Stream([path], 10, lanes=1, buffer=50, shuffle=False) for _ in range(2))
    list(itertools.islice(first.steps(), 92))
    path.write_bytes(b"\xff" * 4499 + path.read_bytes()[4499:])
    second.load_state_dict(first.state_dict())
    assert records_in(epoch_of(second)) == [f"{number:04}" for number in range(920, 1000)]


def test_a_resume_asks_a_reader_to_start_at_its_buffer(tmp_path):
    starts = []

    def reader(_, start):
        starts.append(start)
        return range(start, 1000)

    path = write(tmp_path / "a.bin", b"any")
    first, second = (covey.Stream([path], 10, lanes=1, buffer=50, reader=reader) for _ in range(2))
    list(itertools.islice(first.steps(), 92))
    second.load_state_dict(first.state_dict())
    assert len(records_in(epoch_of(second))) == 80
    assert starts == [0, 900]


@pytest.mark.parametrize("name", ["a.txt", "a.gz"])
def test_text_is_read_as_editors_save_it(tmp_path, name):
    path = write(tmp_path / name, "\ufeffa\r\n\r\n b\u2028c\t\n \t\nd\re\nlast".encode())
    stream = covey.Stream(path, 9, lanes=1, shuffle=False)
    assert epoch_of(stream) == [[["a", " b\u2028c\t", "d\re", "last"]]]


@pytest.mark.parametrize("name", ["a.txt", "a.gz"])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"good\n" * 2000 + b"caf\xe9\n", ":2001: byte 4 of the line is not UTF-8; save"),
        ("a\nb\n".encode("utf-16-le"), r":\d: the line has a zero byte"),
        (b"a\rb\rc\r", ":1: the lines end with CR alone"),
        (b"a\n" + b"x" * (2 * _shards.MAX_LINE_BYTES), ":2: the line is over 16 MiB"),
    ],
    ids=["latin-1", "utf-16", "cr", "long"],
)
def test_text_that_would_be_misread_is_refused_with_its_line(tmp_path, name, data, message):
    stream = covey.Stream([write(tmp_path / name, data)], 3, lanes=3)
    for _ in range(2):
        with pytest.raises(covey.InputError, match=name + message):
            epoch_of(stream)


def test_a_line_may_be_as_long_as_the_limit(tmp_path):
    path = write(tmp_path / "a.txt", b"x" * (_shards.MAX_LINE_BYTES - 1) + b"\nb\n")
    lengths = records_in(epoch_of(covey.Stream([path], 2, lanes=2, transform=len)))
    assert sorted(lengths) == [1, _shards.MAX_LINE_BYTES - 1]


def test_shards_that_are_missing_damaged_or_empty_are_named(tmp_path):
    with pytest.raises(covey.ArgumentError, match="the list of shards is empty"):
        covey.Stream(tmp_path.glob("*"), 8)
    with pytest.raises(covey.InputError, match="absent: No such file"):
        covey.Stream([tmp_path / "absent"], 8)
    with pytest.raises(covey.InputError, match="is not a regular file"):
        covey.Stream([tmp_path], 8)
    for data in [gzip.compress(b"line\n" * 99)[:-9], b"not packed\n"]:
        (tmp_path / "a.gz").write_bytes(data)
        with pytest.raises(covey.InputError, match=r"a\.gz cannot be read"):
            epoch_of(covey.Stream([tmp_path / "a.gz"], 8))
    for data in [b"", b"\n\n"]:
        with pytest.raises(covey.InputError, match="the stream has no records"):
            epoch_of(covey.Stream([write(tmp_path / "a.txt", data)], 8))
    stream = covey.Stream([write(tmp_path / "a.txt", b"a\n")], 8)
    write(tmp_path / "a.txt", b"a\nb\n")
    with pytest.raises(covey.InputError, match="had 2 bytes and now has 4"):
        epoch_of(stream)
    with pytest.raises(covey.ArgumentError, match="each of the 8 lanes needs a record"):
        covey.Stream([tmp_path / "a.txt"], 7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": int}, r"a\.txt:3: transform raised ValueError"),
        ({"collate": lambda lines: [*map(int, lines)]}, r"a\.txt:1: collate raised ValueError"),
        (
            {"reader": lambda path, start: map(int, path.read_text().split()[start:])},
            r"a\.txt: record 2: the reader raised ValueError",
        ),
    ],
)
def test_an_error_in_a_users_function_names_the_record(tmp_path, options, message):
    path = write(tmp_path / "a.txt", b"1\n2\nthree\n")
    with pytest.raises(covey.InputError, match=message) as caught:
        epoch_of(covey.Stream([path], 3, lanes=1, shuffle=False, **options))
    assert type(caught.value.__cause__) is ValueError


def test_a_resume_refuses_other_shards_or_settings_and_accepts_a_moved_folder(tmp_path):
    paths, _ = write_shards(tmp_path / "old", [9, 9], random.Random(0), [".txt"])

    def sync(shards, **options):
        covey.State(folder=tmp_path / "run", stream=covey.Stream(shards, 8, **options)).sync()

    def save(state):
        next(state.stream.steps())
        state.commit()

    covey.run(save)(covey.State(folder=tmp_path / "run", stream=covey.Stream(paths, 8)))
    for change in [{"lanes": 4}, {"buffer": 9}, {"seed": 1}, {"shuffle": False}, {"reader": max}]:
        with pytest.raises(covey.MismatchError, match=f"{next(iter(change))} was "):
            sync(paths, **change)
    moved = sorted((tmp_path / "old").rename(tmp_path / "new").iterdir())
    stream = covey.Stream(moved, 8)
    covey.run(lambda _: None)(covey.State(folder=tmp_path / "run", stream=stream))
    assert stream.state_dict()["step"] == 1
    longer = write(tmp_path / "1.txt", moved[1].read_bytes() + b"more")
    for shards in [moved[:1], moved[::-1], [moved[0], longer]]:
        with pytest.raises(covey.MismatchError, match="the shards differ in their names, order or"):
            sync(shards)


def read_on(launcher, workers, folder, *faults, code=0):
    write_shards(folder / "shards", [60, 45, 0, 2, 13], random.Random(1))
    output = launch(
        launcher, workers, folder, SCRIPTS / "stream_steps.py", folder, 2, *faults, code=code
    )
    return json.loads(output) if output else None


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    steps = read_on("alone", 1, tmp_path_factory.mktemp("unbroken"))
    for epoch in range(2):
        served = [row[0] for number, rows in steps if number == epoch for row in rows]
        assert sorted(served) == list(range(120))
    return steps


@pytest.mark.parametrize("workers", [2, 3, 4, 5])
def test_any_number_of_workers_gets_the_same_batches(tmp_path, unbroken, workers):
    assert read_on("covey", workers, tmp_path) == unbroken


def test_survivors_take_over_the_lanes_of_killed_workers(tmp_path, unbroken):
    assert read_on("covey", 4, tmp_path, "5:0:SIGKILL", "19:1:SIGKILL") == unbroken
    assert len(list(tmp_path.glob("struck-*"))) == 2
    assert len(events(tmp_path / "run", "recover")) >= 2


def test_a_stopped_run_resumes_on_another_number_of_workers(tmp_path, unbroken):
    assert read_on("covey --no-replace", 1, tmp_path, "7:0:SIGTERM", code=75) is None
    assert read_on("covey", 3, tmp_path) == unbroken
    assert events(tmp_path / "run", "start")[-1]["step"] == 4


def test_an_error_in_one_workers_shard_reaches_all(tmp_path):
    bad = write(tmp_path / "shards" / "bad.txt", b"1000\n\xff\n")
    assert read_on("covey", 3, tmp_path) is None
    messages = [path.read_text().partition(";")[0] for path in tmp_path.glob("error-*")]
    assert messages == 3 * [f"{bad}:2: byte 1 of the line is not UTF-8"]


OPENS = """
import sys, covey
from pathlib import Path
folder, opened = Path(sys.argv[1]), []
reader = lambda path, start: opened.append(path.stem) or range(start, 9)
shards = sorted(folder.glob("*.bin"))
for step in covey.Stream(shards, 4, lanes=4, shuffle=False, reader=reader).steps():
    list(step)
(folder / f"opened-{covey.init().rank}").write_text("".join(opened))
try:
    next(covey.Stream(shards[covey.init().rank :], 8, reader=reader).steps())
except covey.ArgumentError as error:
    (folder / f"error-{covey.init().rank}").write_text(str(error))
"""


def test_workers_open_only_the_shards_of_their_lanes_and_must_list_the_same(tmp_path):
    for name in "abcd":
        write(tmp_path / f"{name}.bin", b"any")
    launch("covey", 2, tmp_path, "-c", OPENS, tmp_path)
    assert [(tmp_path / f"opened-{rank}").read_text() for rank in (0, 1)] == ["ab", "cd"]
    for rank in (0, 1):
        assert "workers 0 and 1 differ" in (tmp_path / f"error-{rank}").read_text()


def write_tiny_gpt2(folder, words):
    """Its weights are random, and its tokenizer knows the given words."""
    import tokenizers
    import transformers

    vocabulary = {word: number for number, word in enumerate(["<end>", *words])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<end>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>")
    wrapped.save_pretrained(folder)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 128}
    config = transformers.GPT2Config(
        vocab_size=len(vocabulary), bos_token_id=0, eos_token_id=0, **sizes
    )
    torch.manual_seed(0)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)


def test_the_example_trains_a_language_model_to_the_same_bits_on_one_and_three_workers(tmp_path):
    draw = random.Random(0)
    write_tiny_gpt2(tmp_path / "model", "abcdef")
    lines = [" ".join("abcdef"[: draw.randint(1, 6)]) + "\n" for _ in range(50)]
    shards = {"0.txt": lines[:30], "1.gz": lines[30:]}
    paths = [write(tmp_path / name, "".join(part).encode()) for name, part in shards.items()]
    words = [EXAMPLES / "finetune_gpt2.py", *paths, "--model", tmp_path / "model", "--epochs", 3]
    words += ["--batch", 10, "--lanes", 5]
    alone = launch("alone", 1, tmp_path, *words, "--save", tmp_path / "1", HF_HUB_OFFLINE="1")
    three = launch("covey", 3, tmp_path, *words, "--save", tmp_path / "3", HF_HUB_OFFLINE="1")
    before, *after = (
        (tmp_path / n / "model.safetensors").read_bytes() for n in ["model", "1", "3"]
    )
    assert before != after[0] == after[1]
    assert alone.split()[-2:] == three.split()[-2:]
