"""The types that the rest of the library passes around. They are checked once, on the host."""
