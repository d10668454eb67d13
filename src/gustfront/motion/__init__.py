"""Optical flow and semi-Lagrangian advection, without torch."""

from gustfront.motion.advection import Displacement, Motion
from gustfront.motion.flow import estimate_motion

__all__ = ["Displacement", "Motion", "estimate_motion"]
