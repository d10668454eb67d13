"""drift: ordered probabilities of rain, from statistics read upstream of each pixel."""
