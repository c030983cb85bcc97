"""`gat predict` and `gat explain` for a model of links. All the links in the tables carry messages."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.special

from gat.batching import LinkBatches
from gat.errors import InputError
from gat.pairs.candidates import Candidates
from gat.predictor import applying, pair_explaining, pair_inputs, stored
from gat.predictor.job import MODEL, Columns
from gat.runs.report import printable, say
from gat.tables import joining
from gat.tables.encoded import Encoded, Plan
from gat.tables.ends import end_columns, read_edges
from gat.tables.linked import Linked
from gat.tables.reading import Reading
from gat.tables.table import Column
from gat.tables.texts import TEXT, quoted

MAX_ROWS = 20_000_000  # that --top may write


class Applied(NamedTuple):
    model: Any
    batches: LinkBatches
    encoded: Encoded

    def logits(self, pairs: np.ndarray) -> np.ndarray:
        return self.model.predict(self.batches.of_pairs(pairs))[:, 0]


def predict(flags: Any, saved: dict[str, Any]) -> applying.Output:
    if (flags.pairs is None) == (flags.top is None):
        raise InputError(
            "Give either --pairs FILE, to score its pairs, or --top K, for each node's likeliest new links."
        )
    applied = _apply(flags, saved, sampled=True)
    linked = applied.encoded.linked
    if flags.pairs:
        names, pairs = _read_pairs(flags, linked)
        logits, known = np.full(len(pairs), np.nan), (pairs >= 0).all(axis=1)
        logits[known] = applied.logits(pairs[known])
    else:
        pairs, logits = _top(applied, flags.top)
        names = pair_inputs.pair_names(linked, pairs)
        if linked.nodes[1:]:  # whose ids may overlap
            types = np.array(linked.layout.types, object)[linked.node_types[pairs]]
            names |= {"source_type": types[:, 0].tolist(), "target_type": types[:, 1].tolist()}
    columns = {"source": names["source"], "target": names["target"], "score": score_texts(logits)} | names
    return applying.Output(columns, lambda: (pair_inputs.node_names(linked), applied.model.embed(applied.batches)))


def explain(flags: Any, saved: dict[str, Any]) -> None:
    applied = _apply(flags, saved, sampled=False)
    linked = applied.encoded.linked
    pair = pair_explaining.find_pair(linked, flags.pair)
    ((inputs, _),) = applied.batches.of_pairs([pair]).to_predict()
    chance = scipy.special.expit(applied.model.predict_on_batch(inputs)[0, 0])
    is_link = bool(applied.batches.visible.rows_of(np.array([pair]))[0] >= 0)
    ends = (" → " if linked.layout.directed else " – ").join(linked.names[node] for node in pair)
    say(
        printable(f"{ends}: the score is {chance:.4g}.")
        + " The tables link them, and that link is hidden here." * is_link
    )
    pair_explaining.show(flags, applied.model, inputs, pair, linked.names, applied.batches.source.data)


def score_texts(logits: np.ndarray) -> list[str]:
    """Chances, with digits enough to keep the order of those near 1."""
    return ["" if np.isnan(each) else f"{each:.12g}" for each in scipy.special.expit(logits.astype(np.float64))]


def _apply(flags: Any, saved: dict[str, Any], sampled: bool) -> Applied:
    with stored.reading_manifest(flags.folder):
        plan, time, fanout = Plan.from_dict(saved["plan"]), saved["time"], saved["fanout"]
    encoded = applying.encode_again(flags, plan)
    rows, times = np.flatnonzero((encoded.pairs >= 0).all(axis=1)), pair_inputs.times_of(encoded.linked, time)
    if (encoded.pairs[rows, 0] == encoded.pairs[rows, 1]).all():
        raise InputError("The edge tables have no link between two nodes, and new links are predicted from those.")
    data, times = pair_inputs.graph_of(encoded, rows), None if times is None else times[rows]
    batches = LinkBatches(data, directed=plan.layout.directed, times=times, fanout=fanout if sampled else None)
    return Applied(stored.load_model(flags.folder / MODEL, pair_inputs.feature_width(data)), batches, encoded)


def _top(applied: Applied, top: int) -> tuple[np.ndarray, np.ndarray]:
    linked, view = applied.encoded.linked, applied.batches.visible_view()
    links = linked.edges[0].pairs[linked.edges[0].known]
    if not len(links):
        raise InputError(f"{linked.edges[0].rows.table.path} has no edges under its header.")
    directions = view.around[1] if view.around else None
    candidates = Candidates(links, view.paths, linked.node_types, linked.layout.directed, directions)
    if (count := len(candidates.sources) * min(top, len(linked.ids))) > MAX_ROWS:
        raise InputError(f"--top {top} would write {count:,} rows, and the most is {MAX_ROWS:,}. Lower it.")
    if not candidates.are_all(top):
        applying.note(
            [
                "There are too many pairs to score all. For each node, those are scored that lie within three steps, "
                "have like features, or are the best connected. --pairs scores any others."
            ]
        )
    return candidates.best(top, applied.logits)


def _read_pairs(flags: Any, linked: Linked) -> tuple[Columns, np.ndarray]:
    """The file's own ids, and the nodes that they name, or −1."""
    given, ids = flags.tables, pa.array(linked.ids, TEXT)
    reading = Reading(header=given.header, edge_header=given.edge_header, encoding=given.encoding)
    table = read_edges(flags.pairs, reading, ids)
    sender, receiver = linked.layout.end_columns[0]
    usual = Reading(sender_column=sender, receiver_column=receiver)
    ends = end_columns(table, joining.as_usual(reading, usual, table, "sender_column", "receiver_column"), ids)
    pairs = np.stack([_nodes(end, kind, linked) for end, kind in zip(ends, linked.layout.end_types[0], strict=True)], 1)
    applying.note(table.notes)
    if (unknown := (pairs < 0).any(axis=1)).any():
        row = int(unknown.argmax())
        first = f"{quoted(ends[int(pairs[row, 0] >= 0)].cells[row].as_py())} ({table.place(row)})"
        if unknown.all():
            raise InputError(f"No pair in {flags.pairs} names two nodes of the tables: see {first}. Check its columns.")
        applying.note([f"{unknown.sum():,} pairs get no score, since the tables lack an end, such as {first}."])
    return {"source": ends[0].cells.to_pylist(), "target": ends[1].cells.to_pylist()}, pairs


def _nodes(end: Column, kind: int | None, linked: Linked) -> np.ndarray:
    span = slice(0, None) if kind is None else linked.span(kind)
    found = pc.index_in(end.cells, pa.array(linked.ids[span], TEXT)).fill_null(-1).to_numpy()
    return np.where(found < 0, -1, found + span.start)
