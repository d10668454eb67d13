"""Plain torch modules. Each maps a history of frames to `(batch, lead, 1, y, x)`."""

from gustfront.networks.drift.network import Drift
from gustfront.networks.dustnet.network import DustNet
from gustfront.networks.stfft.network import Stfft
from gustfront.networks.stgaf.network import StgafNet

__all__ = ["Drift", "DustNet", "Stfft", "StgafNet"]
