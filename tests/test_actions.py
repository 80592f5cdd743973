import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import settings_of
from torch.nn.functional import batch_norm

import mvh_models
from mvh_models.action.captured import captured_clips, ring_of
from mvh_models.action.dataset import Groups, Trial
from mvh_models.action.layers import Norm
from mvh_models.action.layouts import parse_layout
from mvh_models.action.performers import SPLITS, performed_clips
from mvh_models.action.preparation import as_stream, completed, prepared
from mvh_models.action.refinement import RefinedGraph
from mvh_models.annotate.labels import read_actions
from mvh_models.data.action_labels import read_outfit_actions
from mvh_models.data.discovery import open_captures
from mvh_models.data.openpose import PLACES
from mvh_models.errors import UserError
from mvh_models.families.fr_head.family import Head
from mvh_models.geometry.batch import stack
from mvh_models.zoo.registry import build_family

NAMES = ["ctr_gcn", "infogcn", "fr_head"]
NW_UCLA = {"model.net.layout": "nw_ucla", "model.net.dimensions": 3, "model.net.classes": 10, "model.net.frames": 52}
CHAIN = ["model=ctr_gcn", "preset=test", "model.net.layout=-1,0,1", "model.net.dimensions=3", "model.clips=clips"]


def performed(action, view=1):
    """By someone whom no model trains on, in pixels."""
    clip = next(clip for clip in performed_clips(SPLITS["test"][:1], 2) if clip.action == action)
    return 500 + 900 * clip.load(view)


def write_openpose(folder, points, skeleton="body_25", absent=(), first=0):
    """With a smaller bystander, who is listed first in every other frame."""
    Path(folder).mkdir(parents=True)
    for frame, pose in enumerate(points):
        people = [np.insert(each, 2, 0.9, 1)[PLACES[skeleton]] for each in (pose, 0.4 * points[0] + [900, 0])]
        listed = [{"pose_keypoints_2d": p.ravel().tolist()} for p in people[frame in absent :][:: (-1) ** frame]]
        Path(folder, f"take2_{first + frame:012d}_keypoints.json").write_text(json.dumps({"people": listed}))


def write_clips(labels=("nod", "sway"), folder="clips"):
    """Three joints in a chain, whose last swings along the label's own axis."""
    Path(folder).mkdir()
    rng = np.random.default_rng(0)
    for axis, label in enumerate(labels):
        for take in range(6):
            points = rng.normal(0, 0.02, (1 + 5 * take if take < 5 else 20, 3, 3)) + np.outer(range(3), [0, 1, 0])
            points[:, 2, 2 * (axis % 2)] += np.linspace(1, 2, len(points))
            content = {"skeletons": points.tolist(), "label": label}
            Path(folder, f"a{axis}_e{take}_v0{1 + take // 2}.json").write_text(json.dumps(content))


@pytest.mark.parametrize(("name", "size"), list(zip(NAMES, [1_426_892, 1_533_722, 1_934_197], strict=True)))
def test_paper_has_the_published_size(name, size):
    with torch.device("meta"):
        family = build_family(settings_of(name, "paper", **NW_UCLA).model)
    assert sum(parameter.numel() for parameter in family.parameters()) == size


def test_the_refined_graph_follows_the_papers_equations():
    torch.manual_seed(0)
    graph, x = RefinedGraph([0, 0, 1, 1], 16, 8).requires_grad_(False), torch.randn(16, 1, 2, 5, 4)
    assert graph.topology[2, :, 1].tolist() == [0, 0, 0.5, 0.5]
    for parameter in graph.parameters():
        parameter.normal_(0, 0.3)
    projected = torch.einsum("rc,cntv->ntvr", graph.relate, x[:, 0]) + graph.relate_bias
    q, k = projected.mean(1).view(2, 4, 2, 3, -1).unbind(2)
    refined = torch.einsum("scr,nuvsr->nuvsc", graph.refine, torch.tanh(q[:, :, None] - k[:, None]))
    graphs = graph.alpha * (refined + graph.refine_bias[..., 0]) + graph.topology.permute(1, 2, 0)[..., None]
    values = (torch.einsum("oc,cntv->ntvo", graph.values, x[:, 0]) + graph.values_bias).view(2, 5, 4, 3, 8)
    torch.testing.assert_close(graph(x)[:, 0], torch.einsum("nuvsc,ntvsc->cntu", graphs, values))


def test_a_group_is_normalised_as_a_batch_and_its_moments_move_only_after_the_step():
    torch.manual_seed(0)
    norm, x = Norm(3).requires_grad_(False), torch.randn(3, 1, 4, 5, 6) * 2 + 1
    for parameter in norm.parameters():
        parameter.normal_()
    moments, biased = norm.moments.clone(), (x + norm.shift.view(3, 1, 1, 1, 1))[:, 0].transpose(0, 1)
    for training in (True, False):
        expected = batch_norm(biased, *moments, norm.weight, norm.bias, training)
        torch.testing.assert_close(norm.train(training)(x)[:, 0].transpose(0, 1), expected)
        if training:
            assert not norm.moments[0].any()
            norm.follow(norm.seen)
    torch.testing.assert_close(norm.moments, moments)


def test_prototypes_follow_only_clips_that_were_classified_rightly():
    head, features = Head(8, 3, 4, 8, classes=3), torch.arange(24.0).view(1, 3, 8)
    before = head.prototypes.clone()
    head.contrast(features, torch.tensor([[0, 0, 1]]), torch.eye(3)[None, [0, 2, 2]])
    head.follow(head.seen)
    torch.testing.assert_close(head.prototypes, torch.cat([0.9 * before[:1] + 0.1 * features[0, :1], before[1:]]))


def test_streams_and_their_ensemble(people):
    points, layout = torch.tensor([[[0.0], [1], [3]], [[1], [3], [7]]]), parse_layout("-1,0,1")
    expected = {"bone": [0, 1, 2, 0, 2, 4], "joint_motion": [1, 2, 4, 0, 0, 0], "bone_motion": [0, 1, 2, 0, 0, 0]}
    assert {name: as_stream(points, name, layout).flatten().tolist() for name in expected} == expected
    family = build_family(settings_of("ctr_gcn", **{"model.net.streams": "bone_motion,joint"}).model)
    groups = family.training_set(people.train)
    assert len(family.loss(stack([groups.draw(0, np.random.default_rng(0), "")[1]]), 0).terms) == 2
    trial = Trial.of(groups.clips[0], family.settings.net)
    logits = family.eval().logits(trial.points)
    torch.testing.assert_close(logits[""], 0.6 * logits["joint"] + 0.4 * logits["bone_motion"])
    assert {"top1", "top5", "joint/top1", "bone_motion/top5"} < set(family.evaluate(trial, None).scores)


def test_place_size_and_gaps_make_no_difference():
    net, points = settings_of("ctr_gcn").model.net, performed("wave")
    torch.testing.assert_close(prepared([3 * points - 70], net), prepared([points], net), atol=1e-5, rtol=0)
    holed = points.copy()
    holed[:10, 4] = holed[:, [0, 15]] = np.nan
    filled = completed(holed, net.tree, "")
    np.testing.assert_allclose(filled[0, 4] - points[0, 3], points[10, 4] - points[10, 3], atol=1e-3)
    np.testing.assert_array_equal(filled[:, 15], points[:, 1])
    holed[:, 1] = holed[5] = np.nan
    assert np.isfinite(completed(holed, net.tree, "")).all()


@pytest.mark.parametrize(("views", "expected"), [(1, {0}), (2, {0, 4}), (8, set(range(8)))])
def test_training_sees_only_its_views(views, expected):
    seen, points = set(), performed("wave")
    clips = [replace(clip, load=lambda view: seen.add(view) or points) for clip in performed_clips(range(1), 2)]
    settings = settings_of("ctr_gcn", **{"model.views": views, "model.group": 64}).model
    Groups(clips, settings, 0).draw(0, np.random.default_rng(0), "")
    assert seen == expected


@pytest.mark.parametrize(
    "text",
    [
        "Actions, take 2\n\nOutfit,First,Last,Action\n0042,5,1000,Wave\n,,,\n0042,1005,1100,wave\n",
        "\ufeffoutfit;first;last;action\r\n42;5,00;1.000;Wave;left hand\r\n42; 1005 ;1100;WAVE\r\n",
        '42\t5.0\t"1,000"\tWave\n42\t1005\t1100\tWave',
    ],
)
def test_labels_read_however_a_spreadsheet_saves_them(text, tmp_path):
    (path := tmp_path / "labels.csv").write_text(text, encoding="utf-8", newline="")
    assert read_outfit_actions(path, "model.labels") == {"42": [(5, 1000, "Wave"), (1005, 1100, "Wave")]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,9,5,x", "Line 1"),
        ("a,-1,5,x", "Line 1"),
        ("a,1,5", "Line 1"),
        ("a,1,5,x\nA,5,9,y", "overlaps"),
        ("", "no rows"),
    ],
)
def test_bad_labels_are_refused(text, message, tmp_path):
    (path := tmp_path / "labels.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_outfit_actions(path, "model.labels")


def test_captures_give_takes_or_the_frames_of_a_table(people, tmp_path):
    capture = people.train[0]
    assert ring_of(capture) in ([*range(0, 16, 2)], [0, *range(14, 0, -2)])
    takes = captured_clips([capture], None, 3)
    assert [clip.action for clip in takes] == [capture.action(frame) for frame in capture.frames]
    assert takes[0].load(0)[0, 0, 1] > takes[0].load(0)[0, 11, 1] + 1
    (table := tmp_path / "labels.csv").write_text(f"{capture.name},30,60,wave\nother,0,99,bow")
    (clip,) = captured_clips(people.train, str(table), 2)
    expected = capture.keypoints2d("0050", capture.cameras[ring_of(capture)[3]])
    np.testing.assert_array_equal(clip.load(3)[0][expected[:, 2] > 0], expected[expected[:, 2] > 0, :2])


def test_a_table_need_not_cover_the_validation_outfits(people, mvh):
    for capture in (*people.train[:1], *people.validation, *people.test[:1]):
        shutil.copytree(capture.folder, Path("outfits", capture.split, capture.name))
    command = ["train", "model=fr_head", "preset=test", "data.root=outfits"]
    rows = [f"{people.train[0].name},25,25,wave", f"{people.train[0].name},50,50,bow"]
    Path("labels.csv").write_text("\n".join(rows))
    assert f"covers no frame of {people.test[0].name}" in mvh(*command, "model.labels=labels.csv", status=2)
    Path("labels.csv").write_text("\n".join([*rows, f"{people.test[0].name},0,99,never learnt"]))
    assert "2 clips of 2 actions" in mvh(*command, "model.labels=labels.csv", "train.steps=4", "out=run")
    assert json.loads(Path("run/metrics.json").read_text())["scores"] == {"top1": 0, "top5": 0}
    assert "two or more outfits" in mvh(*command[:-1], f"data.root=outfits/train/{people.train[0].name}", status=2)


def test_outfits_of_one_folder_name_have_their_own_labels_and_are_not_mirrored(people, tmp_path):
    for person in ("alice", "bob"):
        shutil.copytree(people.train[0].folder, tmp_path / person / "take1")
    (table := tmp_path / "labels.csv").write_text("alice/take1,0,99,left arm\nbob/take1,0,99,right arm")
    groups = build_family(settings_of("ctr_gcn", "demo", **{"model.labels": str(table)}).model).training_set(
        open_captures(tmp_path)
    )
    assert [(clip.name, clip.action) for clip in groups.clips] == [
        ("alice/take1/0025", "left arm"),
        ("bob/take1/0025", "right arm"),
    ]
    assert groups.settings.augment.mirror is False
    assert build_family(settings_of("ctr_gcn", "demo").model).training_set(people.train).settings.augment.mirror is True


def test_clip_files_train_score_and_fine_tune(mvh):
    write_clips()
    mvh("train", *CHAIN, "model.rate=0.03", "train.steps=40", "train.validate_every=40", "eval.samples=9", "out=run")
    document = json.loads(Path("run/metrics.json").read_text())
    assert document["scores"]["top1"] == 1
    assert [row["name"][-3:] for row in document["samples"]] == ["v03"] * 4
    assert "on 4 held-out" in mvh("evaluate", "checkpoint=run")
    mvh("infer", "checkpoint=run", "input=clips/a1_e5_v03.json", "out=labelled")
    assert read_actions(Path("labelled/actions.csv")) == [(0, 19, "sway")]
    assert "takes 3D skeletons" in mvh("infer", "checkpoint=run", "input=clips", status=2)

    write_clips(("sway", "turn é"), "others")
    mvh("train", *CHAIN[:-1], "model.clips=others", "init=run", "train.steps=1", "model.rate=1e-9", "out=tuned")
    before, after = mvh_models.load("run"), mvh_models.load("tuned")
    assert after.actions == ("sway", "turn é")
    torch.testing.assert_close(*(m.streams["joint"].classifier.weight[row] for m, row in ((before, 1), (after, 0))))


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("model.net.layout=-1,2,1", "loop"),
        ("model.net.layout=nw_ucla", "takes (frames, 20, 3)"),
        ("model.test_clips=*_v09", "holds out none"),
        ("model.clips=nowhere", "not a folder with"),
        ("model.views=3", "1, 2, 4 or 8"),
        ("model.net.classes=2", "has 3 actions"),
        ("model.augment.mirror=true", "twins"),
    ],
)
def test_bad_training_settings_are_refused(word, message, mvh):
    write_clips("abc")
    others = [other for other in CHAIN if other.split("=")[0] != word.split("=")[0]]
    assert message in mvh("train", *others, word, status=2)


def test_the_bundled_recogniser_knows_unseen_performers():
    model = mvh_models.load("ctr_gcn")
    trials = [Trial.of(clip, model.settings.net) for clip in performed_clips(SPLITS["test"][:1], 2)]
    assert np.mean([model.evaluate(trial, None).scores["top1"] for trial in trials]) >= 0.9


@pytest.mark.parametrize("skeleton", ["body_25", "coco_17"])
def test_a_folder_of_openpose_files_is_labelled(skeleton, mvh):
    wave, squat = (
        points[np.linspace(0, len(points) - 1, 60).astype(int)] for points in map(performed, ["wave", "squat"])
    )
    squat = (squat - squat[0].mean(0)) * wave[-1, :, 1].std() / squat[0, :, 1].std() + wave[-1].mean(0)
    write_openpose("my take", np.vstack([wave, squat]), skeleton, absent=(0, 30, 31), first=7)
    mvh("infer", "model=ctr_gcn", "input=my take", "window=60", "out=found")
    assert read_actions(Path("found/actions.csv")) == [(7, 66, "wave"), (67, 126, "squat")]


def test_bad_recordings_are_refused(mvh):
    def refusal(path):
        return mvh("infer", "model=ctr_gcn", f"input={path}", status=2)

    write_openpose("rig/cam1", performed("wave")[:2])
    assert "one camera" in refusal("rig")
    assert "give their folder" in refusal(next(Path("rig/cam1").iterdir()))
    Path("rig/cam1/take2_2.json").write_text('{"people": [')
    assert "take2_2.json" in refusal("rig/cam1")
    Path("rig/cam1/take2_999999.json").write_text("{}")
    assert "at most" in refusal("rig/cam1")
    Path("empty").mkdir()
    assert "one JSON file a frame" in refusal("empty")
    Path("empty/0.json").write_text('{"people": []}')
    assert "nobody" in refusal("empty")
