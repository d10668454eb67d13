import torch

from gustfront.networks.warp import warp


def test_a_cell_moves_east_and_south_and_nothing_wraps_around():
    field = torch.zeros(1, 1, 6, 9)
    field[..., 1, 2], field[..., 5, 8] = 1, 7
    moved = warp(field, torch.tensor([3.0, 2.0]).view(1, 2, 1, 1).expand(1, 2, 6, 9))
    expected = torch.zeros_like(field)
    expected[..., 3, 5] = 1
    torch.testing.assert_close(moved, expected)
