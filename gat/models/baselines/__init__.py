"""What CIGA is compared with. Private: `gat ciga --method` is their interface."""

from gat.models.baselines.asap import ASAP
from gat.models.baselines.gib import GIB
from gat.models.baselines.interventions import DIR
from gat.models.baselines.penalised import Penalised

__all__ = ["ASAP", "DIR", "GIB", "Penalised"]
