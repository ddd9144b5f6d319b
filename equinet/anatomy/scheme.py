"""Landmark schemes: the points of each view, and the regions that they outline."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from equinet.anatomy.definitions import load_definition, parse_string, parse_strings
from equinet.anatomy.pose import VIEWS, Pose, View
from equinet.geometry.affine import build_flip_matrix, fit_similarity, transform_points
from equinet.geometry.arrays import FloatArray, IntArray, is_finite_point

type MirrorPairs = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Region:
    """One ear, eye, nostril or other area of the face.

    Attributes:
        name: The identifier within a view, such as "left_ear".
        part: The type of region, such as "ear".
        points: The region's contour, as indices into `Scheme.point_names`.
        corners: The indices of the points at the ends of its long axis, if the scheme defines them.
    """

    name: str
    part: str
    points: tuple[int, ...]
    corners: tuple[int, ...] = ()


@dataclass(frozen=True)
class LandmarkLayout:
    """The landmarks and regions of one pose. All indices refer to `Scheme.point_names`.

    Attributes:
        points: The points that are defined in this pose.
        evaluated_points: The points that are included in the landmark error.
        outline: The points that outline the head.
        regions: The regions that are defined in this pose.
    """

    points: tuple[int, ...]
    evaluated_points: tuple[int, ...]
    outline: tuple[int, ...]
    regions: tuple[Region, ...]

    def get_part_regions(self, part: str) -> tuple[Region, ...]:
        """Return the regions of `part`, such as both ears for "ear", in the scheme's order."""
        return tuple(region for region in self.regions if region.part == part)

    def remap_indices(self, permutation: IntArray) -> LandmarkLayout:
        """Return the layout with each point index `i` replaced by `permutation[i]`."""

        def remap_points(points: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(int(permutation[point]) for point in points)

        return LandmarkLayout(
            points=remap_points(self.points),
            evaluated_points=remap_points(self.evaluated_points),
            outline=remap_points(self.outline),
            regions=tuple(
                replace(r, points=remap_points(r.points), corners=remap_points(r.corners))
                for r in self.regions
            ),
        )


class LayoutsByView(dict[View, LandmarkLayout]):
    """The layouts of the views that a scheme defines. Any other view has an empty layout."""

    def __missing__(self, view: View) -> LandmarkLayout:
        return LandmarkLayout((), (), (), ())


@dataclass(frozen=True)
class Scheme:
    """A landmark scheme. Landmark arrays have the shape (len(point_names), 2) in every view.

    Attributes:
        name: The identifier of the scheme.
        point_names: The name of each point, in array order.
        min_crop_sizes: The minimum side length of each part's crop, in eye-nostril distances.
        has_shared_points: Whether a point name denotes the same anatomical location in every view.
        views: The layout of each view, for a head that faces left.
        mirror_pairs: For each view, the pairs of point indices that a horizontal flip swaps.
        unpaired_views: The views whose `mirror_pairs` must be completed by `derive_mirror_pairs`.
        definition: The YAML content that the scheme was parsed from.
    """

    name: str
    point_names: tuple[str, ...]
    min_crop_sizes: dict[str, float]
    has_shared_points: bool
    views: LayoutsByView
    mirror_pairs: dict[View, MirrorPairs]
    unpaired_views: tuple[View, ...]
    definition: dict[str, Any] = field(compare=False, repr=False)

    @classmethod
    def load(cls, name: str, base_directory: Path = Path()) -> Scheme:
        """Load a built-in scheme by name, or a YAML file by path relative to `base_directory`."""
        return load_definition("scheme", name, cls.from_definition, base_directory)

    @classmethod
    def from_definition(cls, definition: dict[str, Any]) -> Scheme:
        """Parse the content of a scheme's YAML file."""
        point_names = _parse_point_names(definition["points"])
        min_crop_sizes = _parse_min_crop_sizes(definition["parts"])
        view_entries = definition["views"]
        if not view_entries or set(view_entries) - set(VIEWS):
            raise ValueError(
                f"`views` must have one or more of {', '.join(VIEWS)} as its only keys"
            )
        layouts = LayoutsByView()
        mirror_pairs: dict[View, MirrorPairs] = {}
        for view in VIEWS:
            if view in view_entries:
                layouts[view] = _parse_layout(view, view_entries[view], point_names, min_crop_sizes)
                mirror_pairs[view] = _parse_mirror_pairs(view_entries[view], point_names)
        # Every view needs pairs, because a head of unknown pose is flipped as a frontal one.
        default_pairs = next(iter(mirror_pairs.values()))
        return cls(
            name=parse_string(definition["name"]),
            point_names=point_names,
            min_crop_sizes=min_crop_sizes,
            has_shared_points=bool(definition.get("shared", True)),
            views=layouts,
            mirror_pairs=dict.fromkeys(VIEWS, default_pairs) | mirror_pairs,
            unpaired_views=tuple(v for v in layouts if view_entries[v].get("derive_mirror")),
            definition=definition,
        )

    def get_flip_indices(self, view: View) -> IntArray:
        """Return the (points,) permutation to apply to the landmarks after a horizontal flip."""
        permutation = np.arange(len(self.point_names))
        for first, second in self.mirror_pairs[view]:
            permutation[first], permutation[second] = second, first
        return permutation

    def get_layout(self, pose: Pose) -> LandmarkLayout:
        """Return the layout of `pose`: that of its view, mirrored if the head faces right."""
        return self._layouts_by_pose[pose]

    @cached_property
    def _layouts_by_pose(self) -> dict[Pose, LandmarkLayout]:
        return {
            pose: self.views[pose.view].remap_indices(self.get_flip_indices(pose.view))
            if pose.is_facing_right
            else self.views[pose.view]
            for pose in Pose
        }

    @property
    def channel_count(self) -> int:
        """The number of heatmap channels: one per point, or per point and view if not shared."""
        return len(self.point_names) * (1 if self.has_shared_points else len(VIEWS))

    def get_channel_indices(self, view: View) -> IntArray:
        """Return the (points,) heatmap channel of each point in `view`."""
        point_count = len(self.point_names)
        offset = 0 if self.has_shared_points else VIEWS.index(view) * point_count
        return np.arange(point_count) + offset

    def derive_mirror_pairs(self, view: View, mean_shape: FloatArray) -> Scheme:
        """Return a copy of the scheme with the mirror pairs of `view` completed from data.

        Args:
            view: One of `unpaired_views`.
            mean_shape: (points, 2) mean landmarks of that view, NaN where missing.
        """
        derived_pairs = _match_mirrored_points(mean_shape, self.get_flip_indices(view))
        name_pairs = [
            [self.point_names[first], self.point_names[second]]
            for first, second in (*self.mirror_pairs[view], *derived_pairs)
        ]
        view_entries = self.definition["views"]
        entry = {**view_entries[view], "mirror": name_pairs, "derive_mirror": False}
        return self.from_definition(
            {**self.definition, "views": {**view_entries, view.value: entry}}
        )


def _match_mirrored_points(shape: FloatArray, flip_indices: IntArray) -> MirrorPairs:
    """Pair the points that `flip_indices` leaves unpaired by matching `shape` to its reflection."""
    from scipy.optimize import linear_sum_assignment

    paired_mask = flip_indices != np.arange(len(flip_indices))
    mirrored = transform_points(build_flip_matrix(0), shape)
    alignment_matrix = fit_similarity(mirrored[flip_indices][paired_mask], shape[paired_mask])
    mirrored = transform_points(alignment_matrix, mirrored)
    unpaired = np.flatnonzero(~paired_mask & is_finite_point(shape))
    distances = np.linalg.norm(shape[unpaired, None] - mirrored[None, unpaired], axis=-1)
    _, matches = linear_sum_assignment((distances + distances.T) ** 2)
    # Keep mutual matches only. A point on the midline matches itself.
    return tuple(
        (int(unpaired[i]), int(unpaired[j]))
        for i, j in enumerate(matches)
        if i < j and matches[j] == i
    )


def _parse_point_names(entry: object) -> tuple[str, ...]:
    point_names = parse_strings(entry)
    if len(set(point_names)) < len(point_names):
        duplicate_name = next(name for name in point_names if point_names.count(name) > 1)
        raise ValueError(f"{duplicate_name} is listed twice under `points`")
    return point_names


def _parse_min_crop_sizes(entry: dict[str, Any]) -> dict[str, float]:
    min_crop_sizes = {parse_string(part): float(size) for part, size in entry.items()}
    for part, size in min_crop_sizes.items():
        if not 0 <= size < np.inf:
            raise ValueError(
                f"the crop size of {part} under `parts` is {size}; it must be finite and at least 0"
            )
    return min_crop_sizes


def _parse_point_indices(entry: object, point_names: tuple[str, ...]) -> tuple[int, ...]:
    """Convert a YAML list of point names to indices into `point_names`."""
    names = parse_strings(entry)
    if unknown_names := [name for name in names if name not in point_names]:
        raise ValueError(f"{', '.join(unknown_names[:5])} not listed under `points`")
    return tuple(point_names.index(name) for name in names)


def _parse_mirror_pairs(entry: dict[str, Any], point_names: tuple[str, ...]) -> MirrorPairs:
    """Parse the `mirror` list of a view. By default, each `left_*` is paired with `right_*`."""
    default_pairs = [
        (name, f"right_{name.removeprefix('left_')}")
        for name in point_names
        if name.startswith("left_")
    ]
    name_pairs = entry.get("mirror", default_pairs)
    index_pairs = (_parse_point_indices(pair, point_names) for pair in name_pairs)
    return tuple((first, second) for first, second in index_pairs)


def _parse_layout(
    view: View,
    entry: dict[str, Any],
    point_names: tuple[str, ...],
    min_crop_sizes: dict[str, float],
) -> LandmarkLayout:
    regions = tuple(
        Region(
            name=parse_string(name),
            part=parse_string(region_entry["part"]),
            points=_parse_point_indices(region_entry["points"], point_names),
            corners=_parse_point_indices(region_entry.get("corners", []), point_names),
        )
        for name, region_entry in entry["regions"].items()
    )
    for region in regions:
        if not region.points:
            raise ValueError(f"region {region.name} of the {view} view has no points")
    parts = {region.part for region in regions}
    if not {"eye", "nostril"} <= parts:
        raise ValueError(f"the {view} view needs an eye and a nostril region, to align a head")
    if unknown_parts := parts - set(min_crop_sizes):
        raise ValueError(f"{', '.join(sorted(unknown_parts))} not listed under `parts`")
    view_point_names = entry.get("points", point_names)
    return LandmarkLayout(
        points=_parse_point_indices(view_point_names, point_names),
        evaluated_points=_parse_point_indices(entry.get("scored", view_point_names), point_names),
        outline=_parse_point_indices(entry.get("outline", view_point_names), point_names),
        regions=regions,
    )
