"""For each word of some sentences: the word that it depends on, from spaCy, and its vector, from a language model."""

import numpy as np
import rich.progress
from rich.console import Console

from gat.errors import InputError, import_extra

BATCH = 32


def heads(sentences: list[list[str]], parser: str) -> np.ndarray:
    """Returns the place of each word's head in its sentence, which is parsed as one tree. A root heads itself."""
    spacy = import_extra("spacy", "text", "Parsing sentences")
    try:
        pipeline = spacy.load(parser, exclude=["tagger", "attribute_ruler", "lemmatizer", "ner"])
    except OSError:
        raise InputError(f"spaCy has no pipeline {parser}. Run: python -m spacy download {parser}") from None
    documents = (
        spacy.tokens.Doc(pipeline.vocab, each, sent_starts=[True] + [False] * (len(each) - 1)) for each in sentences
    )
    return np.array([word.head.i for document in pipeline.pipe(documents) for word in document], np.int32)


def vectors(sentences: list[list[str]], encoder: str) -> np.ndarray:
    """Returns a vector for each word, in half precision: the mean of the last layer's states over its pieces."""
    torch, transformers = (import_extra(name, "text", "Encoding words") for name in ("torch", "transformers"))
    transformers.logging.set_verbosity_error()
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
        model = transformers.AutoModel.from_pretrained(encoder, use_safetensors=True).eval()
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0][:200]
        raise InputError(f"Could not load the model {encoder}: {cause} Check the name and the network.") from None

    # Sentences of like length go together, so that little of a batch is padding.
    pieces = tokenizer(sentences, is_split_into_words=True, truncation=True)["input_ids"]
    order, found = np.argsort(list(map(len, pieces)), kind="stable"), {}
    for first in rich.progress.track(range(0, len(order), BATCH), "Encoding words", console=Console(stderr=True)):
        rows = order[first : first + BATCH]
        options = {"is_split_into_words": True, "truncation": True, "padding": True, "return_tensors": "pt"}
        batch = tokenizer([sentences[row] for row in rows], **options)
        with torch.inference_mode():
            states = model(**batch).last_hidden_state.float().numpy()
        for place, row in enumerate(rows):
            owned = np.arange(len(sentences[row]))[:, None] == np.array(batch.word_ids(place), float)
            found[row] = (owned @ states[place] / np.maximum(owned.sum(axis=1, keepdims=True), 1)).astype(np.float16)
    return np.vstack([found[row] for row in range(len(sentences))])
