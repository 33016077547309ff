"""Lists the public surface, one name a line. As a program, it prints public_names.txt."""

import importlib
import inspect
import re

from driver import ROOT, covey
from pyspark.ml.param import Param

MODULES = ["", ".dgl", ".horovod", ".horovod.elastic", ".pyg", ".spark", ".torch", ".xgboost"]
HANDED_OUT = ["covey_graph_info", "covey_node_type", "covey_edge_type", "covey_booster_info"]
HANDED_OUT += ["covey_sampled_nodes", "covey_sampled_edges", "covey_sampled_pairs"]
COMMANDS = [
    "check",
    "import",
    "generate graph",
    "generate table",
    "partition",
    "train sage",
    "train linear",
]
COMMANDS += ["train gat", "train lightgcn"]
COMMANDS += ["train gcn", "train boost", "predict", "status", "resize", "report", "run", "export"]
COMMANDS += ["join"]


def members_of(kind, name, body):
    """A line each, with its place, so that more can follow them. A closed struct has its count."""
    members = [text.strip() for text in body.split("," if kind == "enum" else ";") if text.strip()]
    yield from (f"{name} {place}: {member}" for place, member in enumerate(members))
    if kind == "struct" and members[0] != "size_t size" and name not in HANDED_OUT:
        yield f"{name} has {len(members)} fields"


def c_names():
    for path in sorted((ROOT / "include" / "covey").glob("*.h")):
        text = re.sub(r"(?s)/\*.*?\*/|\\\n", " ", path.read_text())
        for macro in re.findall(r"(?m)^#define (COVEY_\w+ .*)", text):
            yield " ".join(macro.split())
        text = " ".join(re.sub(r"(?m)^#.*", "", text).split())
        bodies = r"typedef (enum|struct) (\w+) \{(.*?)\} \2;"
        for found in re.findall(bodies, text):
            yield from members_of(*found)
        yield from filter(None, map(str.strip, re.sub(bodies, "", text).split(";")))


def function_lines(name, function):
    """Parameters after the star are given by name."""
    found = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    if found and found[0].name.startswith("_"):
        yield name
        return
    placed = [p.name for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    named = [p.name for p in found if p.kind == p.KEYWORD_ONLY]
    yield f"{name}({', '.join([*placed, *(['*', *named] if named else [])])})"
    for parameter in found:
        if isinstance(parameter.default, bool | int | float | str):
            yield f"{name} has {parameter.name}={parameter.default!r}"


def names_of(name, value):
    if inspect.isfunction(value) and not value.__module__.startswith("xgboost"):
        yield from function_lines(name, value)
    elif not inspect.isclass(value):
        yield name
    else:
        own = [
            vars(kind) for kind in reversed(value.__mro__) if kind.__module__.startswith("covey")
        ]
        members = {key: member for found in own for key, member in found.items()}
        yield from names_of(name, members.get("__init__"))
        # A loader passes its other arguments on to its base class.
        if name.endswith("Loader"):
            base = inspect.signature(value.__base__.__init__).parameters.values()
            yield from (
                f"{name} has {p.name}={p.default!r}" for p in base if p.default is not p.empty
            )
        # Spark's getters and setters follow from its parameters.
        members |= {key: None for key in dir(value) if isinstance(getattr(value, key, None), Param)}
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
            r"(?m)^ +(--?[a-zH][a-z-]*)", covey(*command.split(), "--help").stdout
        ):
            yield f"covey {command} {flag}"


def public_names():
    return list(dict.fromkeys([*c_names(), *python_names(), *flags()]))


if __name__ == "__main__":
    print(*public_names(), sep="\n")
