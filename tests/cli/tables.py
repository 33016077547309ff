"""Small tables, and the commands that read them."""

import csv
import json

from driver import covey, rows_of
from safetensors import safe_open


def write(path, header, rows, **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        lines = [header.split(","), *rows] if header else rows
        csv.writer(file, lineterminator="\n", **dialect).writerows(lines)
    return path


class Fit:
    """A short run of `train linear` or `train boost`, in a new folder."""

    def __init__(self, folder, table, *flags, kind="linear", code=0, **options):
        self.run = folder / f"run{len(list(folder.glob('run*')))}"
        length = ["--steps", 60] if kind == "linear" else ["--rounds", 4]
        words = ["train", kind, table, *length, "--threads", 1, "--out", self.run, *flags]
        self.messages = covey(*words, code=code, **options).stderr
        self.path = self.run / ("model.safetensors" if kind == "linear" else "model.json")

    @property
    def model(self):
        return self.path.read_bytes()

    @property
    def schema(self):
        if self.path.suffix == ".json":
            return json.loads(json.loads(self.model)["learner"]["attributes"]["covey_data"])
        with safe_open(self.path, "numpy") as file:
            return json.loads(file.metadata()["data"])

    @property
    def features(self):
        return {field["name"]: field for field in self.schema["features"]}

    def predict(self, table, *flags, **options):
        return rows_of(covey("predict", self.run, table, *flags, **options))


def manifest_of(folder, *flags, **options):
    """Imports a graph. Its manifest has the checksum of every array."""
    covey("import", *flags, "--out", folder / "graph", **options)
    return json.loads((folder / "graph" / "graph.json").read_text())
