"""Portraits at a fixed scale in metres, with their masks and true cameras."""

from torch import Tensor

from mvh_models.data.view import View
from mvh_models.families.get3d.settings import ShapeSettings
from mvh_models.gan.cameras import camera_labels
from mvh_models.gan.networks import Labels
from mvh_models.gan.portraits import Sitting
from mvh_models.geometry.camera import Camera, intrinsics, look_at


class MetricSitting(Sitting):
    net: ShapeSettings
    without_fit = "Add SMPL(-X) fits."

    def _labels(self, azimuths: Tensor, elevations: Tensor, distances: Tensor) -> Labels:
        return camera_labels(azimuths, elevations, distances, distances / self.net.extent)

    def camera(self, view: View) -> Camera:
        (width, height), position, centre = self.size, view.camera.position, self.subject.centre
        lens = intrinsics(height * float((position - centre).norm()) / self.net.extent, width / 2, height / 2)
        return Camera(lens, look_at(position, centre, self.capture.up), width, height)
