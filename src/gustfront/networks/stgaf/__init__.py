"""STGAF-Net, the wind network. docs/stgaf.md says how we read its paper."""
