"""The names of masks, however their owner spells them."""

from collections.abc import Mapping
from typing import Any

from gat.errors import InputError

SPELLINGS = {
    "train": ("train", "training"),
    "validation": ("validation", "val", "valid", "dev"),
    "test": ("test", "testing"),
}


def standard_name(name: str) -> str:
    """Returns "train", "validation" or "test" for a name such as "Test" or "val_mask", and any other name as it is."""
    word = str(name).strip().lower().removesuffix("mask").rstrip("_- ")
    return next((standard for standard, spellings in SPELLINGS.items() if word in spellings), name)


def with_standard_names(masks: Mapping[str, Any]) -> dict[str, Any]:
    """Renames each mask to its standard name, unless another mask has exactly that name."""
    renamed = {}
    for name, mask in masks.items():
        standard = name if standard_name(name) in masks else standard_name(name)
        if standard in renamed:
            raise InputError(f"Two of the masks {list(masks)} could be the {standard!r} mask. Name one {standard!r}.")
        renamed[standard] = mask
    return renamed
