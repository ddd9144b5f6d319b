"""The five head poses and the three views that group them."""

from enum import StrEnum


class View(StrEnum):
    """A pose without its left or right direction."""

    FRONTAL = "frontal"
    TILTED = "tilted"
    PROFILE = "profile"

    @property
    def canonical_pose(self) -> Pose:
        """The pose of this view in which the muzzle points left."""
        return Pose.FRONTAL if self is View.FRONTAL else Pose(f"{self}_left")


class Pose(StrEnum):
    """The muzzle's direction in the image. A `*_left` pose shows the animal's left side."""

    PROFILE_LEFT = "profile_left"
    TILTED_LEFT = "tilted_left"
    FRONTAL = "frontal"
    TILTED_RIGHT = "tilted_right"
    PROFILE_RIGHT = "profile_right"

    @property
    def view(self) -> View:
        return View(self.partition("_")[0])

    @property
    def is_facing_right(self) -> bool:
        return self.endswith("_right")

    @property
    def mirrored_pose(self) -> Pose:
        """The pose after a horizontal flip of the image."""
        return POSES[-1 - POSES.index(self)]


POSES = tuple(Pose)
"""Ordered from left to right, so a horizontal flip reverses a vector of class scores."""
VIEWS = tuple(View)
