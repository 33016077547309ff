"""Reads a stored graph with NumPy alone, so that a peer works on the very same data."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class StoredGraph:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.manifest = json.loads((self.folder / "graph.json").read_text())

    def pieces(self, name: str) -> list[Array]:
        parts = range(self.manifest["parts"])
        return [np.load(self.folder / f"part-{part:04d}" / f"{name}.npy") for part in parts]

    def common(self, name: str) -> Array:
        array: Array = np.load(self.folder / "common" / f"{name}.npy")
        return array

    def node_array(self, name: str, node_type: int = 0) -> Array:
        """An array with a row per node, in order of id."""
        order = np.argsort(np.concatenate(self.pieces(f"nodes{node_type}.ids")))
        rows: Array = np.concatenate(self.pieces(f"nodes{node_type}.{name}"))[order]
        return rows

    def ends(self, edge_type: int) -> tuple[int, int]:
        """The node types of its sources and its targets."""
        entry = self.manifest["edge_types"][edge_type]
        if "reverse_of" in entry:
            return self.ends(entry["reverse_of"])[::-1]
        return entry["source"], entry["target"]

    def lists(self, edge_type: int = 0, direction: str = "in") -> dict[str, Array]:
        """Compressed lists in order of node id: offsets, neighbors, ids and what else there is."""
        entry = self.manifest["edge_types"][edge_type]
        if "reverse_of" in entry:
            return self.lists(entry["reverse_of"], "out" if direction == "in" else "in")
        node_type = entry["target" if direction == "in" else "source"]
        prefix = f"edges{edge_type}.{'in' if entry['symmetric'] else direction}"
        ids = np.concatenate(self.pieces(f"nodes{node_type}.ids"))
        degrees = np.concatenate([np.diff(piece) for piece in self.pieces(f"{prefix}.offsets")])
        order = np.argsort(np.repeat(ids, degrees), kind="stable")
        lists = {
            name: np.concatenate(self.pieces(f"{prefix}.{name}"))[order]
            for name in ["neighbors", "ids", "times", "weights"]
            if f"{prefix}.{name}" in self.manifest["arrays"]
        }
        lists["neighbors"] = (lists["neighbors"] >> np.uint64(32)).astype(np.int64)
        lists["offsets"] = np.concatenate([[0], np.cumsum(degrees[np.argsort(ids)])])
        return lists
