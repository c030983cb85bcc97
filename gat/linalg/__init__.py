"""A graph as a sparse matrix, and the spectrum of its Laplacian. Private."""
