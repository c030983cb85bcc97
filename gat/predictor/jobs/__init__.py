"""The jobs of `gat train`. `predictor/job.py` says what each module here offers."""
