"""Just enough drawing for tasks on a plane."""

import numpy as np

Colour = tuple[int, int, int]


class Canvas:
    """A square RGB image of [-extent, extent]², with y upwards."""

    def __init__(self, extent: float, pixels: int = 256) -> None:
        centres = ((np.arange(pixels) + 0.5) / pixels * 2 - 1) * extent
        self.x, self.y = np.meshgrid(centres, -centres)
        self.image = np.full((pixels, pixels, 3), 248, np.uint8)

    def distance_to(self, point: np.ndarray) -> np.ndarray:
        return np.hypot(self.x - point[0], self.y - point[1])

    def paint(self, where: np.ndarray, colour: Colour) -> None:
        self.image[where] = colour

    def disc(self, centre: np.ndarray, radius: float, colour: Colour) -> None:
        self.paint(self.distance_to(centre) <= radius, colour)
