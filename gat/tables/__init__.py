"""From users' edge and node tables to arrays. Private but for `gat.datasets.load_tables`. It imports no Keras."""
