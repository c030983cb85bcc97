"""Training, with a module for each job. `base.py` says what a job must offer."""
