"""drift: ordered probabilities of rain, from statistics read upstream of each pixel.

Only `network` imports torch, which training needs and a forecast does not.
"""
