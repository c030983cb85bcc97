"""Graph-SST5 and Graph-Twitter (Yuan et al., 2022; Chen et al., 2022), rebuilt from their sentences."""

import re
from pathlib import Path

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.datasets import words
from gat.datasets.cache import cached, fingerprint
from gat.datasets.collection import GraphCollection
from gat.datasets.locations import Source
from gat.errors import InputError, check_choice

FILES = {
    "sst5": ("sst/train.txt", "sst/dev.txt", "sst/test.txt"),
    "twitter": ("twitter/train.raw", "twitter/test.raw"),
}
SOURCE = Source(
    "sentiment",
    lambda file: [file, Path(file).name],
    advice="Download the Stanford Sentiment Treebank's trees (Socher et al., 2013), or the tweets of Dong et al. "
    "(2014), and put them there.",
)
CLASSES = {"sst5": [0, 1, 2, 3, 4], "twitter": [-1, 0, 1]}
MAX_BYTES, MAX_WORDS = 2**26, 200

Sentence = tuple[list[str], int]  # its words and its class


def load_sentiment(
    name: str,
    folder: str | Path | None = None,
    *,
    encoder: str | Path = "google-bert/bert-base-uncased",
    parser: str | Path = "en_core_web_sm",
) -> dict[str, GraphCollection]:
    """Reads sentences as graphs, split by degree into "train", "validation" and "test". It needs the `text` extra.

    A node is a word, with its vector from BERT, and the edges are the dependency arcs, both ways. SST5 trains on the
    half with the lowest degrees and tests on the fifth with the highest; Twitter does the reverse. A tenth of all
    graphs, drawn from those between, is for validation. `graph_data["words"]` names a graph's nodes.

    These graphs follow the published description, but are not the authors' files, whose parser differs. The first call
    downloads the encoder, takes about ten minutes on one core, and caches the result.

    Args:
        name: "sst5" or "twitter".
        folder: Holds `sst/train.txt`, `dev.txt` and `test.txt`, or `twitter/train.raw` and `test.raw`.
            By default it is `sentiment/` in `GAT_DATA` or the data folder.
        encoder: A Hugging Face model's name or folder.
        parser: A spaCy pipeline's name or folder.
    """
    check_choice("name", name, FILES)
    files = [SOURCE.published(file, folder) for file in FILES[name]]
    read = _trees if name == "sst5" else _tweets
    # A sentence of one or two words has at most two edges.
    sentences = [each for file in files for each in read(file, _lines(file)) if len(each[0]) > 2]
    # Each parse is one tree, so n words have a mean degree of 2 − 2 / n.
    parts = by_degree(np.array([2 - 2 / len(each) for each, _ in sentences]), reverse=name == "twitter")
    used = [sentences[row] for rows in parts.values() for row in rows]
    texts = [each for each, _ in used]

    def compute() -> tuple[np.ndarray, np.ndarray]:
        return words.heads(texts, str(parser)), words.vectors(texts, str(encoder))

    arrays = cached(f"graph-{name}", (fingerprint(files), str(encoder), str(parser)), compute)
    ends = np.cumsum(list(map(len, texts)))[:-1]
    graphs = list(map(_graph, used, *(np.split(each, ends) for each in arrays)))
    whole = GraphCollection(graphs, CLASSES[name])
    places = np.split(np.arange(len(used)), np.cumsum(list(map(len, parts.values())))[:-1])
    return dict(zip(parts, map(whole.only, places), strict=True))


def by_degree(degrees: np.ndarray, reverse: bool) -> dict[str, np.ndarray]:
    """Returns the rows of each part. Training has the low degrees, or with `reverse` the high ones."""
    low, median, high = np.percentile(degrees, [20, 50, 80]) if len(degrees) else (0, 0, 0)
    train, test = (degrees > median, degrees <= low) if reverse else (degrees <= median, degrees > high)
    between = np.random.default_rng(0).permutation(np.flatnonzero(~train & ~test))
    validation = np.sort(between[: len(degrees) // 10])
    if not (train.any() and test.any() and len(validation)):
        raise InputError(f"{len(degrees)} sentences are too few, or too alike in length, to split. Give the whole set.")
    return {"train": np.flatnonzero(train), "validation": validation, "test": np.flatnonzero(test)}


def _lines(path: Path) -> list[tuple[int, str]]:
    """Returns the lines that are not blank, with their numbers."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB. Use the published file.")
    lines = enumerate(path.read_text(encoding="utf-8-sig", errors="replace").split("\n"), 1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def _trees(path: Path, lines: list[tuple[int, str]]) -> list[Sentence]:
    sentences = []
    for number, line in lines:
        leaves = re.findall(r"\([0-4] ([^()]+)\)", line)
        if not (re.match(r"\([0-4] ", line) and 0 < len(leaves) <= MAX_WORDS and line.count("(") == line.count(")")):
            raise InputError(
                f"{path}, line {number}, is not a tree of at most {MAX_WORDS} words, such as (3 (2 It) (4 works)). "
                "Use the published file."
            )
        plain = [each.replace("-LRB-", "(").replace("-RRB-", ")").replace("\\", "") for each in leaves]
        sentences.append(([each for each in plain if each.strip()], int(line[1])))
    return sentences


def _tweets(path: Path, lines: list[tuple[int, str]]) -> list[Sentence]:
    sentences = []
    for first in range(0, len(lines), 3):
        text, target, label, *_ = [line for _, line in lines[first : first + 3]] + ["", ""]
        tweet = text.replace("$T$", target).split()
        if label not in ("-1", "0", "1") or len(tweet) > MAX_WORDS:
            raise InputError(
                f"{path}, line {lines[first][0]}, does not start three lines: a tweet of at most {MAX_WORDS} words, "
                "its subject, and -1, 0 or 1. Use the published file."
            )
        sentences.append((tweet, int(label) + 1))
    return sentences


def _graph(sentence: Sentence, heads: np.ndarray, x: np.ndarray) -> GraphData:
    text, label = sentence
    arcs = np.column_stack([heads, np.arange(len(heads))])
    arcs = arcs[arcs[:, 0] != arcs[:, 1]]
    graph = Graph.from_edges(np.vstack([arcs, arcs[:, ::-1]]), len(text))
    return GraphData(graph, x.astype(np.float32), graph_data={"words": text}, graph_labels=np.int32(label))
