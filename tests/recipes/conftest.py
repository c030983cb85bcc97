from tests.runs.pictures import drawn

__all__ = ["drawn"]
