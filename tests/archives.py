"""Tiny datasets in the published file formats."""

import collections
import csv
import hashlib
import io
import json
import pickle
import zipfile

import numpy as np
import scipy.sparse

from gat.datasets import qm9
from tests.helpers import normal, random_edges


def write_ppi(path, leave_out=None, training_graphs=6):
    """Two graphs each to validate and test on. A label is the sign of a feature, so it can be learned."""
    with zipfile.ZipFile(path, "w") as archive:
        first = 1
        for split, sizes in (("train", [12] * training_graphs), ("valid", [9, 11]), ("test", [8, 12])):
            x, starts = normal(sum(sizes), 5), np.cumsum([0, *sizes])
            edges = np.concatenate([random_edges(size, 20) + start for size, start in zip(sizes, starts, strict=False)])
            links = [{"source": a, "target": b} for a, b in edges.tolist()]
            files = {f"{split}_graph.json": json.dumps({"nodes": [{"id": i} for i in range(len(x))], "links": links})}
            owners, first = np.repeat(np.arange(len(sizes)) + first, sizes), first + len(sizes)
            for name, array in (("feats", x), ("labels", (x[:, :3] > 0).astype(int)), ("graph_id", owners)):
                np.save(stream := io.BytesIO(), array)
                files[f"{split}_{name}.npy"] = stream.getvalue()
            for name in files.keys() - {leave_out}:
                archive.writestr(name, files[name])
    return path


def write_planetoid(folder, dataset="cora"):
    """A graph of 520 nodes, each with its number as a feature. Like CiteSeer, it has an unsorted test index
    with a gap, at node 515. Returns the checksums."""
    known, test = np.arange(512), np.array([519, 512, 517, 513, 518, 514, 516])

    def features(nodes):
        return scipy.sparse.csr_matrix(np.stack([nodes + 1, nodes % 3 == 0], axis=1).astype("float32"))

    graph = collections.defaultdict(list, {node: [(node + 1) % 520] * 2 + [node] for node in range(520)})
    parts = {"allx": features(known), "x": features(known[:9]), "tx": features(test), "graph": graph}
    parts |= {name: np.eye(3)[nodes % 3] for name, nodes in (("ally", known), ("ty", test), ("y", known[:9]))}
    files = {f"ind.{dataset}.{name}": _python2_pickle(part) for name, part in parts.items()}
    files[f"ind.{dataset}.test.index"] = "".join(f"{node}\n" for node in test).encode()
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def _python2_pickle(value):
    content = pickle.dumps(value, protocol=3)  # the last that names each class in plain lines
    content = b"\x80\x02" + content[2:]  # Python maps old names only under an old protocol
    return content.replace(b"scipy.sparse._csr\n", b"scipy.sparse.csr\n").replace(b"builtins\n", b"__builtin__\n")


def write_drugood(path, smiles, encoding="utf-8"):
    records = [{"smiles": each, "cls_label": number % 2, "domain_id": number} for number, each in enumerate(smiles)]
    path.write_text(json.dumps({"split": dict.fromkeys(("train", "ood_val", "ood_test"), records)}), encoding)
    return path


def write_qm9(path):
    """Chains of 1 to 5 carbons. Row r has the value r + t / 100 for its t-th target."""
    with path.open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["Elements", "XYZ_Ang", *(column for column, _ in qm9.TARGETS.values())])
        for row in range(40):
            size = row % 5 + 1
            writer.writerow([["C"] * size, [[1.5 * i, 0, 0] for i in range(size)], *(row + np.arange(15) / 100)])
    return path


def write_tu(folder, parts):
    folder.mkdir()
    for part, text in parts.items():
        (folder / f"SET_{part}.txt").write_bytes(text.encode())
    return folder


def write_heterophilous(path, classes=2, **changes):
    """60 nodes and three splits. The first feature hints at the class. An array that is changed to None is left out."""
    random = np.random.default_rng(0)
    labels, parts = np.arange(60) % classes, np.array([random.permutation(60) % 3 for _ in range(3)])
    arrays = {"node_features": random.normal(size=(60, 3)) + np.outer(labels, [1, 0, 0]), "node_labels": labels}
    arrays["edges"] = random.integers(60, size=(100, 2))
    arrays |= {f"{name}_masks": parts == number for number, name in enumerate(("train", "val", "test"))}
    np.savez(path, **{name: array for name, array in (arrays | changes).items() if array is not None})
    return path


def write_hgb(path, several_labels=False):
    """40 films with features, 25 of them to train on, and 5 actors without."""
    random = np.random.default_rng(0)
    films = [f"{i}\tfilm\t0\t" + ",".join(map(str, np.eye(3)[i % 3] + random.normal(size=3))) for i in range(40)]
    labels = [f"{i}\tfilm\t0\t{i % 3}" + ",3" * (several_labels and i % 2) for i in range(40)]
    files = {"node.dat": films + [f"{i}\tactor\t1" for i in range(40, 45)]}
    files["link.dat"] = [f"{i}\t{40 + i % 5}\t0\t1.0" for i in range(40)]
    with zipfile.ZipFile(path, "w") as archive:
        for name, lines in (files | {"label.dat": labels[:25], "label.dat.test": labels[25:]}).items():
            archive.writestr(name, "\n".join(lines))
    return path
