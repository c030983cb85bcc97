"""Edges with a relation each: projecting by it, and normalising within it."""

from typing import NamedTuple

from keras import ops

from gat.data.graph import Graph, Tensor, without_indices
from gat.data.sparse import SparseFeatures
from gat.kernels import bridges, operations
from gat.kernels.launch import Tensors
from gat.ops import attention, kernel_inputs
from gat.ops.edges import safe_ends
from gat.ops.projection import project

BLOCK = 128  # edges that share one copy of their relation's matrix, on the portable path


class TypedEdges(NamedTuple):
    """(E,) arrays, clipped into range."""

    senders: Tensor
    receivers: Tensor
    relations: Tensor
    targets: Tensor  # the receivers, but N for padding
    valid: Tensor  # a scalar: whether nothing had to be clipped


def typed_edges(graph: Graph, relations: Tensor, num_relations: int) -> TypedEdges:
    senders, receivers, valid = safe_ends(graph)
    relations = ops.cast(relations, "int32")
    safe = ops.minimum(ops.maximum(relations, 0), num_relations - 1)
    targets = ops.where(graph.real_edges, receivers, graph.num_nodes)
    return TypedEdges(senders, receivers, safe, targets, ops.logical_and(valid, ops.all(safe == relations)))


def products(
    x: Tensor | SparseFeatures, nodes: Tensor, relations: Tensor, matrices: Tensor, fused: bool
) -> tuple[Tensor, Tensor | None]:
    """Computes x[nodes[e]] · matrices[relations[e]] for each edge e, from (N, F) and (R, F, width).

    Returns rows, and which of them is each edge's; None if row e is edge e's.
    """
    count, features, width = matrices.shape
    num_nodes, num_edges = x.shape[0], nodes.shape[0]
    sizes_known = isinstance(num_nodes, int) and isinstance(num_edges, int)
    if sizes_known and num_nodes * count <= 2 * num_edges:  # so few pairs that it pays to project them all
        side_by_side = ops.reshape(ops.transpose(matrices, (1, 0, 2)), (features, count * width))
        table = project(x, side_by_side, count, None, False, fused)
        return ops.reshape(table, (-1, width)), nodes * count + relations

    x = x.to_dense() if isinstance(x, SparseFeatures) else x
    if not fused:
        return _in_blocks(x, nodes, relations, matrices)
    x, matrices = ops.cast(x, "float32"), ops.cast(matrices, "float32")  # PyTorch's autocast may have halved them
    inputs = {"edges": ops.stack([nodes, relations], axis=1), "x": x, "matrices": matrices}
    return bridges.active().apply(operations.RelationProducts(_products_twin), inputs)["out"], None


def looked_up(columns: Tensor, values: Tensor, nodes: Tensor, relations: Tensor, matrices: Tensor) -> Tensor:
    """Computes `products` for an x with one entry in each row, given as (N,) columns and (N, 1) values."""
    _, features, width = matrices.shape
    rows = ops.take(ops.reshape(matrices, (-1, width)), relations * features + ops.take(columns, nodes), axis=0)
    return rows * ops.take(values, nodes, axis=0)


def _products_twin(_: operations.RelationProducts, inputs: Tensors) -> Tensors:
    return {"out": by_edge(*_in_blocks(inputs["x"], inputs["edges"][:, 0], inputs["edges"][:, 1], inputs["matrices"]))}


def by_edge(rows: Tensor, index: Tensor | None) -> Tensor:
    return rows if index is None else ops.take(rows, index, axis=0)


def _in_blocks(x: Tensor, nodes: Tensor, relations: Tensor, matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Sorts the edges by relation, pads each relation to whole blocks, and multiplies block by block."""
    count, num_edges = matrices.shape[0], ops.shape(nodes)[0]
    order = _argsort(relations)
    sizes = ops.segment_sum(ops.ones_like(relations), relations, count)
    starts, blocks = ops.cumsum(sizes, dtype="int32") - sizes, (sizes + BLOCK - 1) // BLOCK
    ends = ops.cumsum(blocks, dtype="int32")
    shifts = (ends - blocks) * BLOCK - starts  # from an edge's sorted place to its padded one

    numbers = ops.arange(num_edges // BLOCK + count, dtype="int32")
    owners = ops.sum(ops.cast(ends[:-1] <= numbers[:, None], "int32"), axis=1)  # each block's relation
    places = (numbers * BLOCK - ops.take(shifts, owners))[:, None] + ops.arange(BLOCK, dtype="int32")
    sources = ops.take(ops.pad(ops.take(nodes, order), [(0, 1)]), ops.minimum(places, num_edges))
    rows = ops.matmul(ops.take(x, sources, axis=0), ops.take(matrices, owners, axis=0))
    return ops.reshape(rows, (-1, matrices.shape[2])), _argsort(order) + ops.take(shifts, relations)


def relation_groups(edges: TypedEdges, num_nodes: Tensor, num_relations: int, fused: bool) -> Tensor:
    """Gives each edge a number below E, which is equal for the edges that have one target and one relation."""
    operation = operations.RelationGroups(_groups_by_sorting, num_relations)
    inputs = {"edges": ops.stack([edges.relations, edges.targets], axis=1)}
    inputs["receiver_rows"] = kernel_inputs.rows(num_nodes + 1)
    return (bridges.active().apply(operation, inputs) if fused else operation.portable(inputs))["out"]


def equal_shares(graph: Graph, relations: Tensor, num_relations: int, gates: Tensor | None, fused: bool) -> Tensor:
    """Returns, for each edge, 1 over the number of open edges that have its receiver and its relation."""
    groups = relation_groups(typed_edges(graph, relations, num_relations), graph.num_nodes, num_relations, fused)
    is_open = ops.ones_like(groups) if gates is None else ops.cast(gates > 0, groups.dtype)
    sizes = ops.take(ops.segment_sum(is_open, groups, ops.shape(groups)[0]), groups)
    return 1 / ops.cast(ops.maximum(sizes, 1), "float32")


def _groups_by_sorting(_: operations.RelationGroups, inputs: Tensors) -> Tensors:
    pairs = inputs["edges"]
    order = _argsort(pairs[:, 0])
    order = ops.take(order, _argsort(ops.take(pairs[:, 1], order)))  # stable, so relations stay together
    keys = ops.take(pairs, order, axis=0)
    changes = ops.any(keys != ops.concatenate([keys[:1], keys[:-1]]), axis=1)
    return {"out": ops.take(ops.cumsum(ops.cast(changes, "int32"), dtype="int32"), _argsort(order))}


def softmax(scores: Tensor, groups: Tensor, count: Tensor, fused: bool, gates: Tensor | None = None) -> Tensor:
    """Returns the softmax of (E, H) scores in each group. Fused, it is attention with each edge as a sender."""
    if not fused:
        return attention.segment_softmax(scores, groups, count, gates=gates)
    keys, heads = scores[:, :, None], scores.shape[1]
    terms = attention.Terms(ops.zeros((count, heads, 1), "float32"), keys, keys, ops.ones((1, heads, 1), "float32"))
    terms = terms._replace(gates=gates)
    pairs = ops.stack([ops.arange(ops.shape(groups)[0], dtype="int32"), groups], axis=1)
    return attention.fused(terms, without_indices(pairs, ops.shape(groups)[0], count), 1.0, None, return_alpha=True)[1]


def _argsort(values: Tensor) -> Tensor:
    return ops.cast(ops.argsort(values), "int32")
