"""The papers' experiments, a module for each. They are private: the command line is their interface."""
