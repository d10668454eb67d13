"""STFFT, the spatiotemporal feature fusion transformer. Equation numbers are the paper's."""
