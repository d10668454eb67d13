"""DustNet, the physics-informed network for dust, one part to a file."""
