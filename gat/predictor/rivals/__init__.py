"""The models that a sceptic would use instead of a network. scikit-learn fits them, and they are kept as plain arrays.

So a saved one runs no code from its file, and predicts the same under any later scikit-learn.
"""
