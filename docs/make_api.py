"""Writes `api.md` from the signatures and docstrings: `python docs/make_api.py`. A test holds the two together."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gat

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

What this page lists is public, and keeps working in later releases, as do the commands and their flags.
All else may change. Layers, models, losses, metrics and optimizers also have Keras's usual methods and arguments.
Bad input raises a `ValueError`. The page is built from the docstrings by `python docs/make_api.py`."""
MEMBERS = {
    "Graph": "from_edges senders receivers num_nodes num_receivers num_edges",
    "GraphData": "with_self_loops",
    "SparseFeatures": "from_matrix shape",
    "GraphBatches": "set_epoch in_order",
    "SampledBatches": "set_epoch",
    "LinkBatches": "held_out of_pairs",
    "PairGAT": "predict rank_links embed",
    "NeighbourLists": "from_edges open num_nodes num_edges",
    "MultiHeadGraphAttention": "choose_implementation",
    "CIGA": "subgraph",
    "CitationGraph": "to_data",
    "LabelledGraph": "to_data",
    "GraphCollection": "to_data",
    "GraphModel": "fit evaluate predict build_for predict_by_layer stages export",
}
MADE_BY_A_METHOD = ("Graph", "SparseFeatures", "NeighbourLists")


def signature(name: str, thing: Any) -> str:
    given = inspect.signature(thing)
    bare = [each.replace(annotation=each.empty) for each in given.parameters.values() if each.name != "self"]
    text = name + str(given.replace(parameters=bare, return_annotation=given.empty))
    return textwrap.fill(text, 120, subsequent_indent="    ", break_on_hyphens=False)


def fields(record: type) -> str:
    """Each field in order, with the comment on its line."""
    lines = re.findall(r"^    ([a-z]\w*): [^#\n]*(?:# (.*))?$", inspect.getsource(record), re.MULTILINE)
    return "\n".join(f"{name:<16}{comment}".rstrip() for name, comment in lines)


def paragraphs(thing: Any) -> Iterator[str]:
    """A docstring as Markdown: its argument lists become bullets, and its examples code."""
    for block in filter(None, inspect.cleandoc(thing.__doc__ or "").split("\n\n")):
        heading, _, body = block.partition("\n")
        if block.startswith(">>>"):
            yield f"```pycon\n{block}\n```"
        elif block.startswith("    "):
            yield f"```text\n{textwrap.dedent(block)}\n```"
        elif heading == "Returns:":
            yield " ".join(block.split())
        elif heading.endswith(":") and body.startswith("    "):
            entries = (" ".join(each.split()).partition(": ") for each in re.split(r"\n(?=    \S)", body))
            yield f"{heading}\n\n" + "\n".join(f"- `{name}`: {text}" for name, _, text in entries)
        else:
            yield block


def entry(path: str, thing: Any) -> Iterator[str]:
    name = path.rpartition(".")[2]
    yield f"### `{path}`"
    if name not in MADE_BY_A_METHOD:
        is_record = hasattr(thing, "_fields") or dataclasses.is_dataclass(thing)
        yield f"```text\n{fields(thing) if is_record else signature(name, thing)}\n```"
    if not (thing.__doc__ or "").startswith(f"{name}("):  # a named tuple's own
        yield from paragraphs(thing)
    members = {each: getattr(thing, each) for each in MEMBERS.get(name, "").split()}
    if properties := [f"`{each}`" for each, member in members.items() if isinstance(member, property)]:
        yield f"Properties: {', '.join(properties)}."
    for each, member in members.items():
        if callable(member):
            yield f"#### `{name}.{each}`\n\n```text\n{signature(each, member)}\n```"
            yield from paragraphs(member)


def page() -> str:
    modules = [name for name in gat.__all__ if name.islower()]
    parts = [INTRODUCTION, " · ".join(f"[`gat.{name}`](#gat{name})" for name in modules), "## `gat`"]
    for name in sorted(set(gat.__all__) - set(modules)):
        parts += entry(f"gat.{name}", getattr(gat, name))
    for name in modules:
        parts.append(f"## `gat.{name}`")
        for each in sorted((module := getattr(gat, name)).__all__):
            parts += entry(f"gat.{name}.{each}", getattr(module, each))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
