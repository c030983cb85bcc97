"""The benchmark datasets as `dgl.data` parses them, for `--source dgl`.

DGL is handed files that we have found and checked, since it would unpickle whatever it downloads.
"""

import contextlib
import importlib
import io
import json
import os
import tempfile
import warnings
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import scipy.sparse

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.datasets import planetoid, ppi
from gat.datasets.edges import undirected
from gat.errors import InputError

CLASSES = {"cora": "CoraGraphDataset", "citeseer": "CiteseerGraphDataset", "pubmed": "PubmedGraphDataset"}
MASKS = {"train": "train_mask", "validation": "val_mask", "test": "test_mask"}


def import_dgl(purpose: str) -> Any:
    os.environ.setdefault("DGLBACKEND", "pytorch")
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            return importlib.import_module("dgl")
    except (ImportError, OSError) as error:
        raise InputError(
            f'{purpose} needs DGL, which did not import ({error}). In the project folder: pip install ".[dgl]"'
        ) from None


def load_planetoid(name: str, folder: Path | None) -> GraphData:
    """Returns the same graph as our own reader, except that each row of features sums to 1."""
    dgl, prefix = import_dgl("--source dgl"), "cora_v2" if name == "cora" else name
    files = {f"ind.{prefix}.{part}": planetoid.read_part(name, part, folder) for part in ("x", *planetoid.PARTS)}
    (graph,) = _parse(getattr(dgl.data, CLASSES[name]), files)
    nodes = {key: dgl.backend.asnumpy(value) for key, value in graph.ndata.items()}
    masks = {part: nodes[name].astype(bool) for part, name in MASKS.items()}
    # DGL gives class 0 to the nodes of CiteSeer that have neither features nor a label.
    has_label = nodes["feat"].any(axis=1) | np.any(list(masks.values()), axis=0)
    labels = np.where(has_label, nodes["label"], -1).astype(np.int32)
    return GraphData(_graph(dgl, graph), scipy.sparse.csr_array(nodes["feat"]), labels, masks=masks)


def load_ppi(path: Path | None) -> dict[str, list[GraphData]]:
    dgl, path = import_dgl("--source dgl"), ppi.SOURCE.locate(path)
    sizes = {split: [len(graph.labels) for graph in graphs] for split, graphs in ppi.load_ppi(path).items()}
    splits = {}
    with zipfile.ZipFile(path) as archive:
        members = {PurePosixPath(name).name: name for name in archive.namelist()}
        for split, mode in ppi.SPLITS.items():
            files = {f"{mode}_{part}": archive.read(members[f"{mode}_{part}"]) for part in ppi.PARTS}
            links = json.loads(files[f"{mode}_graph.json"])
            files[f"{mode}_graph.json"] = json.dumps(links | {"edges": links["links"]}).encode()  # NetworkX 3.6's key
            try:
                graphs = _parse(dgl.data.PPIDataset, files, mode=mode)
            except (KeyError, dgl.DGLError):
                graphs = []
            if [graph.num_nodes() for graph in graphs] != sizes[split]:
                raise InputError(
                    f"DGL reads only the published layout of 24 graphs, which {path} lacks. Drop --source."
                )
            arrays = [[dgl.backend.asnumpy(graph.ndata[key]) for key in ("feat", "label")] for graph in graphs]
            splits[split] = [
                GraphData(_graph(dgl, graph), x, y.astype(np.uint8))
                for graph, (x, y) in zip(graphs, arrays, strict=True)
            ]
    return splits


def _parse(dataset: Any, files: dict[str, bytes], **options: Any) -> list[Any]:
    class Supplied(dataset):
        def download(self) -> None:
            Path(self.raw_path).mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                (Path(self.raw_path) / name).write_bytes(content)

    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of old pickles, and of dividing CiteSeer's empty rows by zero
        parsed = Supplied(raw_dir=scratch, verbose=False, **options)
        return [parsed[index] for index in range(len(parsed))]


def _graph(dgl: Any, graph: Any) -> Graph:
    edges = np.stack([dgl.backend.asnumpy(end) for end in graph.edges()], axis=1)
    return Graph.from_edges(undirected(edges, graph.num_nodes()), graph.num_nodes())
