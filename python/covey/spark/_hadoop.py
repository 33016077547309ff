"""A checkpoint folder on any of Hadoop's file systems, behind a local one."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

from pyspark import SparkContext

_PARTIAL = "partial"


def _is_stored(name: str) -> bool:
    return name.startswith(("step-", "piece-")) and name.endswith((".json", ".data"))


def _is_manifest(name: str) -> bool:
    return name.endswith(".json")


class Folder:
    """`local` is the folder itself if that is the driver's own, and else a temporary copy."""

    def __init__(self, context: SparkContext, path: str) -> None:
        java: Any = context._jvm
        self._path = java.org.apache.hadoop.fs.Path
        self._files = self._path(path).getFileSystem(context._jsc.hadoopConfiguration())
        place = self._files.makeQualified(self._path(path)).toUri()
        self._remote: Any = None
        if place.getScheme() == "file":
            self.local = Path(place.getPath())
            return
        self.local = Path(tempfile.mkdtemp(prefix="covey-spark-"))
        weakref.finalize(self, shutil.rmtree, self.local, ignore_errors=True)
        self._remote = self._path(self._path(place), "checkpoints")
        self._files.mkdirs(self._remote)
        (self.local / "checkpoints").mkdir()
        for status in self._files.listStatus(self._remote):
            if _is_stored(name := status.getPath().getName()):
                self._files.copyToLocalFile(False, status.getPath(), self._near(name), True)
        self._copied = self._listing()

    def _near(self, name: str) -> Any:
        return self._path("file", None, str(self.local / "checkpoints" / name))

    def _listing(self) -> dict[str, int]:
        files = (self.local / "checkpoints").iterdir()
        return {file.name: file.stat().st_mtime_ns for file in files if _is_stored(file.name)}

    def publish(self) -> None:
        """A manifest comes after the files that it lists, and goes before them."""
        if self._remote is None:
            return
        present, partial = self._listing(), self._path(self._remote, _PARTIAL)
        for name in sorted(present, key=_is_manifest):
            if self._copied.get(name) == present[name]:
                continue
            target = self._path(self._remote, name)
            self._files.copyFromLocalFile(False, True, self._near(name), partial)
            self._files.delete(target, False)
            if not self._files.rename(partial, target):
                raise OSError(f"{target.toString()}: cannot rename a file to it")
            self._copied[name] = present[name]
        for name in sorted(self._copied.keys() - present.keys(), key=_is_manifest, reverse=True):
            self._files.delete(self._path(self._remote, name), False)
            del self._copied[name]
