"""`gat.Predictor`: a model of the user's own tables.

Each kind of job has a module in three folders. `inputs/` turns encoded tables into the network's inputs, and both of
the others call it. `jobs/` reads the training tables, splits them and trains. `loaded/` predicts from later tables.
"""
