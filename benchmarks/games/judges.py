"""Opponents of known strength, and a search of every line of tic-tac-toe."""

from typing import Any

import numpy as np

_TRIPLES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
_FOURS = np.array(
    [
        [(row + i * down) * 7 + column + i * right for i in range(4)]
        for row in range(6)
        for column in range(7)
        for down, right in ((0, 1), (1, 0), (1, 1), (1, -1))
        if 0 <= row + 3 * down < 6 and 0 <= column + 3 * right < 7
    ]
)
_THROUGH = [[tuple(x) for x in _FOURS.tolist() if cell in x] for cell in range(42)]


def lost_lines(policy: Any, board: tuple[int, ...] = (0,) * 9, is_due: bool = True) -> int:
    """The games that the policy, whose marks are 1, can be made to lose from here."""
    totals = {sum(board[cell] for cell in triple) for triple in _TRIPLES}
    if totals & {3, -3} or all(board):
        return int(-3 in totals)
    cells, moves = np.array(board), [cell for cell in range(9) if not board[cell]]
    if is_due:
        planes = np.stack([cells == 1, cells == -1], axis=1).reshape(3, 3, 2).astype(np.int8)
        moves = [policy({"observation": planes, "action_mask": (cells == 0).astype(np.int8)})]
    boards = ((*board[:cell], 1 if is_due else -1, *board[cell + 1 :]) for cell in moves)
    return sum(lost_lines(policy, after, not is_due) for after in boards)


class Minimax:
    """For Connect Four. It knows only wins and losses within `depth` moves, and else draws lots."""

    def __init__(self, depth: int) -> None:
        self._depth, self._rng = depth, np.random.default_rng(0)

    def __call__(self, observation: Any) -> int:
        planes = observation["observation"].astype(int)
        board = (planes[..., 0] - planes[..., 1]).ravel().tolist()
        values = {cell % 7: _value(board, cell, 1, self._depth) for cell in _open_cells(board)}
        return int(self._rng.choice([x for x in values if values[x] == max(values.values())]))


class WinOrBlock(Minimax):
    """It takes a win, or else stops one, or else draws lots."""

    def __init__(self) -> None:
        super().__init__(1)

    def __call__(self, observation: Any) -> int:
        planes = observation["observation"].astype(int)
        board = (planes[..., 0] - planes[..., 1]).ravel().tolist()
        cells = _open_cells(board)
        urgent = ([x for x in cells if _wins(board, x, side)] for side in (1, -1))
        return int(self._rng.choice(next(filter(None, urgent), cells)) % 7)


def _open_cells(board: list[int]) -> list[int]:
    columns = (range(35 + column, -1, -7) for column in range(7) if not board[column])
    return [next(cell for cell in column if not board[cell]) for column in columns]


def _wins(board: list[int], cell: int, side: int) -> bool:
    return any(
        board[a] + board[b] + board[c] + board[d] == 3 * side for a, b, c, d in _THROUGH[cell]
    )


def _value(board: list[int], cell: int, side: int, depth: int) -> int:
    """Of that move, for the side that makes it. A sooner win counts more."""
    if _wins(board, cell, side):
        return depth
    board[cell] = side
    replies = _open_cells(board) if depth > 1 else []
    value = -max((_value(board, reply, -side, depth - 1) for reply in replies), default=0)
    board[cell] = 0
    return value
