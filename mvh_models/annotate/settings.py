"""The settings of `mvh calibrate` and `mvh annotate`."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from mvh_models.config import Axis, BodySettings, Count, Folder, Natural, NonNegative, Positive, Settings, Side
from mvh_models.families.surfels.settings import CloudSettings, SurfelSettings
from mvh_models.io.pretrained import Location

Step = Literal["align", "pictures", "keypoints", "triangulate", "fit", "masks", "normals", "depth", "overlay"]
STEPS: tuple[Step, ...] = get_args(Step)
Skeleton = Literal["body_25", "body_25b", "halpe_26", "coco_17", "coco_18"]
Squares = Annotated[int, Field(ge=3, le=40)]
USUAL = SurfelSettings()


class BoardSettings(Settings):
    columns: Squares
    """Squares across the board."""
    rows: Squares
    """Squares down it."""
    square: Annotated[float, Field(ge=0.005, le=0.5)]
    """The side of a square in metres, as measured on the print."""
    marker: Annotated[float, Field(ge=0.3, le=0.95)] = 0.75
    """The side of a marker as a share of a square's."""
    dictionary: str = "4X4_1000"
    """OpenCV's name for the markers."""


class CalibrateSettings(Settings):
    videos: Folder
    """A folder with one video of the moving board from each camera."""
    board: BoardSettings
    out: Folder = "outputs/calibration"
    """The result folder. Earlier results are moved aside."""
    offsets: tuple[int, ...] = ()
    """For each video, its frame at one and the same moment; by default they start together."""
    frames: Annotated[int, Field(ge=10, le=1000)] = 200
    """Most moments to use, spread evenly."""
    floor: Natural | None = None
    """A frame of the video that starts last, with the board on the floor; by default one is looked for."""


class Estimators(Settings):
    detector: Location = "PekingU/rtdetr_v2_r50vd"
    """Finds people, without keypoints=: a transformers object detector, or a checkpoint of `detector`."""
    pose: Location = "usyd-community/vitpose-plus-base"
    """Finds their keypoints: a ViTPose model with COCO's 17, or a checkpoint of `landmarks`."""
    segmenter: Location = "facebook/sam2.1-hiera-tiny"
    """Makes the masks: a SAM or SAM 2 model."""
    second_segmenter: Location | None = None
    """Adds what a mask lacks: a Sapiens2 segmenter. By default the first is asked again, for the missing part."""
    normals: Location | None = None
    """A Sapiens2 normal estimator, whose licence forbids biometric use. By default the fitted body gives them."""


class DepthSettings(Settings):
    count: Annotated[int, Field(ge=100, le=5_000_000)] = USUAL.net.count
    """Surfels in a frame."""
    size: Side = USUAL.size
    """Most pixels along the longer side of the person."""
    steps: Count = 600
    """Of one view each."""
    normal_prior: NonNegative = USUAL.normal_prior
    """Weight of the normal maps."""
    start: Literal["auto", "body", "hull", "previous"] = "auto"
    """As model.start of `surfels`; previous goes on from the frame before, for half the steps, and suits every=1."""

    def model(self) -> SurfelSettings:
        net, start = CloudSettings(count=self.count), "auto" if self.start == "previous" else self.start
        return SurfelSettings(net=net, size=self.size, start=start, normal_prior=self.normal_prior)


class AnnotateSettings(Settings):
    videos: Folder
    """A folder with one video from each camera."""
    calibration: Folder
    """calibration.json from `mvh calibrate`, EasyMocap's intri.yml, or Pose2Sim's TOML file."""
    out: Folder
    """The capture to write. The same command continues it."""
    keypoints: Folder | None = None
    """A folder with one folder of OpenPose files for each camera; without it, keypoints are estimated."""
    skeleton: Skeleton | None = None
    """The kind of those keypoints, where it cannot be told from them."""
    every: Count = 1
    """Keep every so many frames."""
    offsets: tuple[int, ...] = ()
    """For each video, its frame at one and the same moment; by default they are estimated."""
    search: Annotated[Positive, Field(le=60)] = 2
    """Seconds by which the videos' starts may differ, for that estimate."""
    up: Axis | None = None
    """The world's up axis; by default the one along which the performer stands."""
    caption: str | None = None
    """What the person looks like and wears."""
    actions: Folder | None = None
    """A CSV file of first frame, last frame and action. Frames count as in the video that starts last."""
    a_pose: Natural | None = None
    """The frame in which the person holds the A-pose, counted likewise."""
    prior: str = "dspp"
    """The pose prior of the fit: a dspp checkpoint, a VPoser folder, or none."""
    depth: bool = False
    """Also make depth maps, which takes about half a minute a frame on a CPU."""
    until: Step = "overlay"
    """Stop after this step: align, pictures, keypoints, triangulate, fit, masks, normals, depth or overlay."""
    only: Step | None = None
    """Run this one step."""
    estimators: Estimators = Estimators()
    surfels: DepthSettings = DepthSettings()
    body: BodySettings = BodySettings()
