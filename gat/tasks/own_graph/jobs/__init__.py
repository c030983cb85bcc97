"""The jobs of `gat train`. `own_graph/job.py` says what each module here offers."""
