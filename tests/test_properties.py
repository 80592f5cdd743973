"""What must hold for any camera, rotation or file. Crops have theirs in test_sampling.py."""

import csv
from contextlib import suppress

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from mvh_models.config import parse_words, read_yaml
from mvh_models.data.action_labels import read_outfit_actions
from mvh_models.errors import UserError
from mvh_models.geometry.camera import Camera, intrinsics, look_at, nearest_point
from mvh_models.geometry.surfels import Surfels
from mvh_models.io.bvh import read_bvh
from mvh_models.io.images import read_mask
from mvh_models.io.opencv_yaml import read_opencv_yaml
from mvh_models.io.ply import read_gaussians, read_surfels, write_gaussians
from mvh_models.io.tables import read_rows

pytestmark = pytest.mark.parametrize("seed", range(6))


def tensor(values):
    return torch.tensor(np.asarray(values), dtype=torch.float32)


def any_camera(rng):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.random(rng=rng).as_matrix(), rng.normal(0, 3, 3)
    width, height = rng.integers(16, 2000, 2).tolist()
    K = intrinsics(rng.uniform(0.5, 3) * width, *rng.uniform(0.3, 0.7, 2) * (width, height))
    return Camera(K, tensor(pose), width, height)


def any_surfels(rng, count=20):
    means, rotations, sheen = (tensor(rng.normal(size=(count, *shape))) for shape in ((3,), (4,), (3, 3)))
    scales, opacities, colours = (tensor(rng.uniform(0.01, 0.9, (count, *shape))) for shape in ((2,), (), (3,)))
    return Surfels(means, rotations, scales, opacities, colours, 0.1 * sheen)


def bvh_text(order, angles):
    channels = " ".join(f"{axis}rotation" for axis in order)
    rows = "\n".join(" ".join(map(str, row)) for row in angles)
    joints = f"ROOT Hips\n{{\nOFFSET 0 0 0\nCHANNELS 3 {channels}\nEnd Site\n{{\nOFFSET 1 2 3\n}}\n}}"
    return f"HIERARCHY\n{joints}\nMOTION\nFrames: {len(angles)}\nFrame Time: 0.04\n{rows}\n"


def opencv_text(matrix):
    storage = cv2.FileStorage("x.yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("K_01", matrix)
    return storage.releaseAndGetString()


def test_projection_undoes_unprojection_and_follows_resizing_and_windows(seed):
    camera = any_camera(rng := np.random.default_rng(seed))
    pixels, depth = tensor(rng.random((50, 2)) * (camera.width, camera.height)), tensor(rng.uniform(0.5, 9, 50))
    points = camera.unproject(pixels, depth)
    torch.testing.assert_close(camera.project(points), (pixels, depth), atol=0.02, rtol=1e-4)
    changed = camera.window(7, -3, 100, 50).resized(50, 100).project(points)[0]
    torch.testing.assert_close(changed, (pixels - tensor([7, -3])) * tensor([0.5, 2]), atol=0.04, rtol=1e-4)
    pose = camera.world_to_camera.double().numpy()
    theirs = cv2.projectPoints(
        points.double().numpy(), pose[:3, :3].copy(), pose[:3, 3].copy(), camera.K.double().numpy(), None
    )
    np.testing.assert_allclose(theirs[0][:, 0], pixels, atol=0.05)


def test_cameras_that_look_at_a_point_are_rotations_and_find_it_again(seed):
    rng = np.random.default_rng(seed)
    target, up = tensor(rng.normal(size=3)), tensor(Rotation.random(rng=rng).as_matrix()[0])
    positions = torch.cat([target + tensor(rng.normal(0, 3, (4, 3))), (target + up)[None]])
    poses = torch.stack([look_at(position, target, up) for position in positions])
    torch.testing.assert_close(poses[:, :3, :3] @ poses[:, :3, :3].mT, torch.eye(3).expand(5, 3, 3))
    assert (poses.det() > 0).all() and (poses[:4, 1, :3] @ up < 0).all()
    torch.testing.assert_close(nearest_point(positions, poses[:, 2, :3]), target, atol=1e-4, rtol=0)


def test_moved_surfels_turn_their_axes_and_survive_a_file(seed, tmp_path):
    surfels = any_surfels(rng := np.random.default_rng(seed))
    turn = tensor(Rotation.random(rng=rng).as_matrix())
    moved = surfels.moved(turn, torch.tensor(2.0), torch.ones(3))
    torch.testing.assert_close(moved.axes(), turn @ surfels.axes())
    write_gaussians(tmp_path / "a.ply", moved)
    read = read_surfels(tmp_path / "a.ply")
    for part in (lambda s: s.means, lambda s: s.scales, lambda s: s.colours, lambda s: s.sheen, Surfels.axes):
        torch.testing.assert_close(part(read), part(moved))


def test_bvh_angles_are_intrinsic_in_any_order(seed, tmp_path):
    rng = np.random.default_rng(seed)
    order, angles = "".join(rng.permutation(list("XYZ"))), rng.uniform(-360, 360, (4, 3))
    (tmp_path / "a.bvh").write_text(bvh_text(order, angles), newline="\r\n" if seed % 2 else "\n")
    expected = Rotation.from_euler(order, angles, degrees=True).apply([1, 2, 3])
    np.testing.assert_allclose(read_bvh(tmp_path / "a.bvh").positions[1:, 1], expected, atol=1e-9)


def test_what_other_programs_write_is_read_back(seed, tmp_path):
    rng, path = np.random.default_rng(seed), tmp_path / "file"
    matrix = rng.normal(size=(3, 3)) * 10.0 ** rng.integers(-9, 9, (3, 3))
    path.write_text(opencv_text(matrix))
    np.testing.assert_allclose(read_opencv_yaml(path)["K_01"], matrix.ravel())
    rows = [["".join(rng.choice(list('aé"=1 漢'), 5)).strip() for _ in range(4)] for _ in range(5)]
    with path.open("w", newline="", encoding="utf-8-sig" if seed % 2 else "utf-8") as stream:
        csv.writer(stream, delimiter=",;\t"[seed % 3]).writerows(rows)
    assert read_rows(path, "labels") == rows
    mask = np.zeros((40, 50), bool)
    top, left = rng.integers(0, 25, 2)
    mask[top : top + 20, left : left + 30] = rng.random(mask[top : top + 20, left : left + 30].shape) < 0.7
    Image.fromarray(mask.view(np.uint8) * 255).save(tmp_path / "mask.png")
    assert (read_mask(tmp_path / "mask.png") == mask).all()
    value = "".join(rng.choice(list("=${}%, \\'é"), 12))
    assert parse_words([f"prompt={value}"]) == {"prompt": value}


def test_a_damaged_file_is_read_or_refused_with_a_message(seed, tmp_path):
    rng, path = np.random.default_rng(seed), tmp_path / "file"
    write_gaussians(path, any_surfels(rng, 2))
    originals = {
        read_gaussians: path.read_bytes(),
        read_surfels: path.read_bytes(),
        read_bvh: bvh_text("ZXY", np.ones((2, 3))).encode(),
        read_opencv_yaml: opencv_text(np.eye(3)).encode(),
        read_yaml: b"a: &a {b: [1, 2], c: 2001-12-14}\nd: {<<: *a, e: !!float 1}\n",
        lambda path: read_rows(path, "labels"): b'a,"b c",1\r\n2,3,4\n',
    }
    refused = 0
    for read, original in originals.items():
        for _ in range(60):
            start = int(rng.integers(len(original)))
            inserted = bytes(rng.choice(list(original + b"\0\xff"), rng.integers(3)).astype(np.uint8))
            path.write_bytes(original[:start] + inserted + original[start + rng.choice([0, 1, 4, 9999]) :])
            refused += 1
            with suppress(UserError):
                read(path)
                refused -= 1
    assert 60 < refused < 350


def test_action_labels_are_found_by_their_headings_and_need_their_outfit(seed, tmp_path):
    rows = np.array([["Outfit", "First frame", "Last frame", "Action", ""], ["100001", "5", "9", '"sit\ndown"', ""]])
    path, rows = tmp_path / "labels.csv", rows[:, np.random.default_rng(seed).permutation(5)]
    path.write_text(text := "\n".join(map(",".join, rows)))
    assert read_outfit_actions(path, "labels") == {"100001": [(5, 9, "sit down")]}
    path.write_text(text.replace("100001", ["", "1.00E+05", "#N/A"][seed % 3]))
    with pytest.raises(UserError, match="Write out its name"):
        read_outfit_actions(path, "labels")
