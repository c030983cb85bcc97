"""The fields for which other libraries have no fixed place, such as coordinates and a graph's own label.

An attribute with a usual name fills such a field.
On the way out, notes say which attribute holds which field, so that nothing is guessed on the way back.
"""

from collections.abc import Container, Iterator, Sequence
from typing import Any

from gat.data.graph_data import GraphData
from gat.interop.arrays import Arrays, as_mask, as_numpy, dense, is_numeric

Groups = dict[str, Arrays]  # the attributes of each "node", "edge" and "graph"
Note = tuple[str, str, str, Any]  # a level, an attribute, the field that it holds, and its key in that field or None
Notes = Sequence[Sequence[Any]]

MASKS = {"train": ("train_mask",), "validation": ("val_mask", "valid_mask"), "test": ("test_mask",)}
TYPE_NAMES = "gat_node_type_names"
USUAL = {
    "positions": ("node", ("positions", "random_walk_pe", "laplacian_eigenvector_pe", "PE")),
    "coordinates": ("node", ("pos", "coordinates")),
    "edge_labels": ("edge", ("edge_label", "edge_labels", "y", "label", "labels")),
    "graph_features": ("graph", ("graph_features", "graph_attr")),
    "graph_labels": ("graph", ("y", "label", "labels", "graph_label", "graph_labels")),
}


def take_usual(groups: Groups, num_graphs: int, filled: Container[str]) -> Arrays:
    """Removes the attributes that have a field's usual name, and returns those fields, unless they are `filled`."""
    fields: Arrays = {"edge_masks": {}}
    for field, (level, names) in USUAL.items():
        for name in (name for name in names if name in groups[level] and field not in filled):
            array = dense(as_numpy(groups[level][name]))
            fits = array.ndim == 2 if level == "node" else level == "edge" or num_graphs in (1, *array.shape[:1])
            if fits and is_numeric(array):
                fields[field] = array if array.ndim else array[()]
                del groups[level][name]
                break
    for ours, names in MASKS.items():
        for name in (*names, *(f"edge_{name}" for name in names)):
            if name in groups["edge"] and is_numeric(groups["edge"][name]) and "edge_masks" not in filled:
                fields["edge_masks"][ours] = as_mask(name, groups["edge"].pop(name))
    return fields


def take_noted(groups: Groups, notes: Notes, kept: Container[Any]) -> Arrays:
    """Returns the fields that `add` wrote. Their attributes leave `groups`, unless they are `kept`."""
    fields: Arrays = {}
    for level, name, field, key, *_ in notes:
        if name in groups[level]:
            value = groups[level][name] if name in kept else groups[level].pop(name)
            value = as_mask(name, value) if field.endswith("masks") else value
            fields[field] = value if key is None else fields.get(field, {}) | {key: value}
    return fields


def add(groups: Groups, data: GraphData, label: str) -> list[Note]:
    """Puts these fields among the attributes, and returns a note for each. `label` is the library's word for one."""
    notes = []
    for level, name, field, key, value in _parts(data, label):
        name, array = unused(name, groups[level]), dense(as_numpy(value))
        groups[level][name] = array if array.ndim else array.item()
        notes.append((level, name, field, key))
    return notes


def unused(name: Any, taken: Container[Any]) -> Any:
    while name in taken:
        name = f"{name}_"
    return name


def _parts(data: GraphData, label: str) -> Iterator[tuple[str, str, str, Any, Any]]:
    """Yields each array that is to be written, after its level, its attribute's name, its field and its key."""
    for level, field in (("node", "masks"), ("edge", "edge_masks")):
        for key, mask in getattr(data, field).items():
            if level == "edge" or key not in MASKS:
                yield level, MASKS[key][0] if key in MASKS else f"{key}_mask", field, key, mask
    fields: dict[str, Any] = {"labels": ("node", (label,))} if isinstance(data.labels, dict) else {}
    fields["node_types"] = "node", ("node_type",)  # never guessed from that name, but read by its note
    for field, (level, names) in (fields | USUAL).items():
        value = getattr(data, field)
        name = label if field.endswith("labels") else names[0]
        if isinstance(value, dict):
            yield from ((level, f"{name}_{key}", field, key, each) for key, each in value.items())
        elif value is not None:
            yield level, name, field, None, value
