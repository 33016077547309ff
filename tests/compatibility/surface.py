"""Lists the public surface, one name a line. As a program, it prints public_names.txt."""

import importlib
import inspect
import re

from driver import ROOT, covey

MODULES = ["", ".dgl", ".horovod", ".horovod.elastic", ".pyg", ".spark", ".torch", ".xgboost"]
COMMANDS = ["import", "generate graph", "generate table", "partition", "train sage", "train linear"]
COMMANDS += ["train boost", "predict", "status", "resize", "report", "run"]


def c_names():
    text = "".join(path.read_text() for path in (ROOT / "include" / "covey").glob("*.h"))
    names = set(re.findall(r"\b(?:covey|COVEY)_\w+", re.sub(r"(?s)/\*.*?\*/", "", text)))
    return sorted(name for name in names if not name.endswith("_H"))


def parameters_of(function):
    """Those after the star are given by name."""
    found = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    placed = [p.name for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    named = [p.name for p in found if p.kind == p.KEYWORD_ONLY and not p.name.startswith("_")]
    return ", ".join([*placed, *(["*", *named] if named else [])])


def names_of(name, value):
    if inspect.isfunction(value):
        yield f"{name}({parameters_of(value)})"
    elif not inspect.isclass(value):
        yield name
    else:
        members = {}
        for kind in reversed(value.__mro__):
            if kind.__module__.startswith("covey"):
                members |= vars(kind)
        yield from names_of(name, members.get("__init__"))
        for key in sorted(key for key in members if not re.match("_|[gs]et[A-Z]", key)):
            yield from names_of(f"{name}.{key}", members[key])


def python_names():
    for suffix in MODULES:
        module = importlib.import_module(f"covey{suffix}")
        for name in module.__all__:
            yield from names_of(f"{module.__name__}.{name}", getattr(module, name))


def flags():
    for command in COMMANDS:
        yield f"covey {command}"
        for flag in re.findall(
            r"(?m)^ +(--?[a-z][a-z-]*)", covey(*command.split(), "--help").stdout
        ):
            yield f"covey {command} {flag}"


def public_names():
    return list(dict.fromkeys([*c_names(), *python_names(), *flags()]))


if __name__ == "__main__":
    print(*public_names(), sep="\n")
