"""`gat train`, `gat predict` and `gat explain`: a model of the user's own tables."""
