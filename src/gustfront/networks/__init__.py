"""Plain torch modules. Each maps `(batch, time, channel, y, x)` to `(batch, lead, 1, y, x)`."""

from gustfront.networks.stfft.network import Stfft

__all__ = ["Stfft"]
