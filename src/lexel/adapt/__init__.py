"""Moving a pretrained model onto a new vocabulary. Importing this loads no model library."""

from lexel.adapt.gate import Check, Report
from lexel.adapt.run import adapt

__all__ = ["Check", "Report", "adapt"]
