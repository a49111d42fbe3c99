"""Global registration with Open3D: removes large planes such as tables, and matches the model to the rest.

Matching is RANSAC on FPFH features (Rusu et al., 2009), in each cluster of points on its own.
"""

from functools import cache
from typing import Any

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.depth.support import tolerance_at
from pose_eval_ros.geometry.model import ObjectModel

INSTALL = "Install it with: pip install 'pose_eval_ros[registration]'"
VOXEL = 0.04  # These lengths are in diameters.
MAX_PLANES, MIN_PLANE_AREA = 5, 3.0
MAX_CLUSTERS, MIN_CLUSTER_POINTS, MAX_CLUSTER_POINTS = 8, 30, 5000
RANSAC_ROUNDS = 20_000


@cache
def problem() -> str:
    """Why Open3D cannot be used, or "". It may be installed and still lack a system library."""
    try:
        import open3d  # noqa: F401
    except (ImportError, OSError) as error:
        return f"Searching the whole image needs Open3D, which fails to load: {error}. {INSTALL}"
    return ""


def available() -> bool:
    return not problem()


class Registration:
    def __init__(self, model: ObjectModel, surface: np.ndarray) -> None:
        """`surface` has rows of a point and its outward normal, from every side of the model."""
        if problem():
            raise InputError(problem())
        import open3d

        open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
        self._open3d: Any = open3d
        self._diameter_m, self._voxel_m = model.diameter_m, VOXEL * model.diameter_m
        cloud = self._cloud(surface[:, :3])
        cloud.normals = open3d.utility.Vector3dVector(surface[:, 3:].copy())
        self._model = cloud.voxel_down_sample(self._voxel_m).normalize_normals()
        self._features = self._describe(self._model)

    def propose(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns those of the (N, 3) measured points that are on no large plane, and (K, 4, 4) candidate poses."""
        self._open3d.utility.random.seed(0)
        cloud = self._without_planes(self._cloud(points).voxel_down_sample(self._voxel_m))
        matches = [self._match(cluster) for cluster in self._clusters(cloud)]
        proposals = [match.transformation for match in matches if match.fitness]
        return np.array(cloud.points), np.reshape(proposals, (-1, 4, 4))

    def _without_planes(self, cloud: Any) -> Any:
        for _ in range(MAX_PLANES):
            if len(cloud.points) < MIN_CLUSTER_POINTS:
                break
            points = np.asarray(cloud.points)
            _, inliers = cloud.segment_plane(tolerance_at(float(np.median(points[:, 2]))), 3, 100)
            if len(inliers) * VOXEL**2 < MIN_PLANE_AREA:
                break
            cloud = cloud.select_by_index(inliers, invert=True)
        return cloud

    def _clusters(self, cloud: Any) -> list[Any]:
        if len(cloud.points) < MIN_CLUSTER_POINTS:
            return []
        labels = np.asarray(cloud.cluster_dbscan(2 * self._voxel_m, 3))
        sizes = np.bincount(labels[labels >= 0])
        largest = [label for label in np.argsort(-sizes) if MIN_CLUSTER_POINTS <= sizes[label] <= MAX_CLUSTER_POINTS]
        return [cloud.select_by_index(np.flatnonzero(labels == label)) for label in largest[:MAX_CLUSTERS]]

    def _match(self, cluster: Any) -> Any:
        library, reach_m = self._open3d.pipelines.registration, 1.5 * self._voxel_m
        cluster.estimate_normals(self._open3d.geometry.KDTreeSearchParamHybrid(2.5 * self._voxel_m, 30))
        cluster.orient_normals_towards_camera_location()
        checks = [
            library.CorrespondenceCheckerBasedOnEdgeLength(0.9),
            library.CorrespondenceCheckerBasedOnDistance(reach_m),
        ]
        # Match from the measured points to the model, since only they all have a counterpart.
        match = library.registration_ransac_based_on_feature_matching(
            *(cluster, self._model, self._describe(cluster), self._features, False, reach_m),
            checkers=checks,
            criteria=library.RANSACConvergenceCriteria(RANSAC_ROUNDS, 0.999),
        )
        match.transformation = np.linalg.inv(match.transformation)
        return match

    def _describe(self, cloud: Any) -> Any:
        neighbours = self._open3d.geometry.KDTreeSearchParamHybrid(5 * self._voxel_m, 100)
        return self._open3d.pipelines.registration.compute_fpfh_feature(cloud, neighbours)

    def _cloud(self, points: np.ndarray) -> Any:
        return self._open3d.geometry.PointCloud(self._open3d.utility.Vector3dVector(np.array(points, float)))
