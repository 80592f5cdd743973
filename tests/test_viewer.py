"""Every connection here is to a server that the test started on loopback."""

import http.client
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from mvh_models.config import BodySettings
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.io.ply import write_gaussians
from mvh_models.viewer.page import open_page


def opened(path):
    return open_page(Path(path), "127.0.0.1", 0, None, BodySettings())


def layers(page):
    return {layer for layer, _ in page.nodes.values()}


def red_column(path):
    count, random = 20_000, torch.Generator().manual_seed(0)
    means = torch.rand(count, 3, generator=random) * torch.tensor([0.3, 0.3, 1.8])
    red = torch.tensor([1.0, 0, 0]).expand(count, 3)
    write_gaussians(
        path, Gaussians(means, torch.ones(count, 4), torch.full((count, 3), 0.0005), torch.ones(count), red)
    )
    return path


def test_a_capture_shows_its_cameras_body_and_depth_at_the_chosen_time(people):
    capture = people.train[0]
    with opened(capture.folder) as page:
        assert layers(page) == {"cameras", "body", "keypoints", "depth"}
        np.testing.assert_allclose(page.nodes["/camera3"][1].position, capture.poses[3].inverse()[:3, 3], atol=1e-5)
        before = page.nodes["/shape0"][1].vertices.copy()
        page.frame.value = 1
        assert capture.frames[1] in page.notes.value
        assert np.abs(page.nodes["/shape0"][1].vertices - before).max() > 0.01
        page.switches["depth"].value = False
        assert [layer for layer, node in page.nodes.values() if not node.visible] == ["depth"]


def test_a_run_shows_its_newest_result_and_follows_it(finished_run, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run")
    with opened(run) as page:
        assert page.item.value == "gaussians.ply" and layers(page) == {"gaussians"}
        assert page.server.initial_camera.up.tolist() == [0, 0, -1]
        Image.new("RGB", (8, 6), "red").save(run / "previews/step-0000100.jpg")
        page.refresh()
        assert page.item.value == "step-0000100.jpg" and page.picture.image.shape == (6, 8, 3) and not layers(page)


def test_a_dataset_with_a_picture_beside_it_is_a_dataset_and_a_rewritten_file_is_read_again(rig, tmp_path):
    Image.new("RGB", (8, 6)).save(tmp_path / "sheet.png")
    with opened(tmp_path) as page:
        assert layers(page) == {"cameras"}
    with opened(red_column(tmp_path / "a.ply")) as page:
        (tmp_path / "a.ply").write_text("ply")
        page.refresh()
        assert not layers(page) and "a.ply" in page.notes.value


def test_what_cannot_be_shown_is_refused_by_name(mvh, tmp_path):
    Path("empty").mkdir()
    Path("cut.ply").write_bytes(red_column(tmp_path / "a.ply").read_bytes()[:-9])
    Path("a=b.glb").write_text("no")
    for path, words in {
        "absent": "there is no",
        "empty": "Nor is it",
        "cut.ply": "cut short",
        "a=b.glb": "as a mesh",
    }.items():
        assert words in mvh("view", path, status=2)


def test_only_its_own_page_is_served(tmp_path):
    with opened(red_column(tmp_path / "a.ply")) as page:
        port = page.server.get_port()

        def status(**headers):
            connection = http.client.HTTPConnection("127.0.0.1", port)
            upgrade = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
            connection.request("GET", "/", headers=upgrade | {"Sec-WebSocket-Key": "A" * 22 + "=="} | headers)
            found = connection.getresponse().status
            connection.close()
            return found

        assert status(Origin=f"http://127.0.0.1:{port}") == 101
        assert status(Origin="http://other.invalid") == 403
        assert status(Origin=f"http://other.invalid:{port}", Host=f"other.invalid:{port}") == 403


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_draws_the_gaussians_upright_and_asks_no_other_host(tmp_path):
    from playwright.sync_api import sync_playwright

    flags = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]
    with opened(red_column(tmp_path / "a.ply")) as page, sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page(
            viewport={"width": 900, "height": 400}
        )
        address, elsewhere = f"http://127.0.0.1:{page.server.get_port()}", []
        tab.route(
            lambda url: not url.startswith(address), lambda route: (elsewhere.append(route.request.url), route.abort())
        )
        tab.goto(address)
        for _ in range(60):
            tab.wait_for_timeout(500)
            pixels = np.array(Image.open(io.BytesIO(tab.screenshot(timeout=120_000))).convert("RGB"), int)
            if (red := pixels[..., 0] - pixels[..., 1] > 120).sum() > 3000:
                break
    assert red.any(1).sum() > 3 * red.any(0).sum() > 0
    assert not elsewhere
