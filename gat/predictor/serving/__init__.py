"""The model that a folder serves: choosing it, how sure it is, how far it leads, and why it predicts as it does."""
