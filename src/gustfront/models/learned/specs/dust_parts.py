"""The variables that explain a dust forecast: each one's label and unit, in DustNet's order."""

PART_LABELS = {
    "background": ("Background", "1"),
    "memory": ("Memory adjustment", "1"),
    "source": ("Source", "1"),
    "transport": ("Transport", "1"),
    "deposition": ("Deposition", "1"),
    "refinement": ("Blending and refinement", "1"),
}
"""They add up to the forecast."""

PHYSICS_LABELS = {
    "friction_ratio": ("Friction velocity divided by its threshold", "1"),
    "threshold_margin": ("Friction velocity minus its threshold", "m s-1"),
    "emission_gate": ("Emission gate", "1"),
    "event_gate": ("Local event gate", "1"),
    "source_support": ("Source support", "1"),
    "transport_support": ("Transport support", "1"),
    "event_flux": ("Event flux, as AOD per step", "1"),
    "drag_partition": ("Drag partition", "1"),
}
