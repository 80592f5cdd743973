"""What every family must do, at its `test` preset: on a GPU if one is seen."""

from functools import cache, partialmethod
from itertools import count

import numpy as np
import pytest
import torch
from helpers import MEASURED, assert_same_weights, finish, launch, log_of, settings_of

import mvh_models
from mvh_models.cli import main
from mvh_models.config import dump
from mvh_models.engine.datasets import open_splits
from mvh_models.engine.machine import best_device
from mvh_models.engine.optimization import StageOptimizer
from mvh_models.gan.chance import Chance
from mvh_models.geometry.batch import map_tensors, stack, to_device
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.zoo.downloads import is_at_hand
from mvh_models.zoo.folder import save_model
from mvh_models.zoo.registry import FAMILIES, build_family

pytestmark = pytest.mark.parametrize("name", FAMILIES)
DEVICE = best_device()
ON_GPU = DEVICE.type == "cuda"
cpu_only = pytest.mark.skipif(ON_GPU, reason="it is about the CPU")
SERIES = """from mvh_models.cli import main
for name, words in {}.items():
    print("%s ended with %d" % (name, main(words)), flush=True)
"""


def command(name, out):
    # With one thread and one sample at a time, two ranks round as a lone process does.
    return [
        "train",
        f"model={name}",
        "preset=test",
        "train.batch_size=3",
        "train.micro_batch=1",
        "train.threads=1",
        "train.save_every=2",
        f"out={out}",
    ]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A family's run in one process, unbroken."""

    @cache
    def run(name):
        out = tmp_path_factory.mktemp(name)
        assert main(command(name, out)) == 0
        return out

    return run


@pytest.fixture(scope="module")
def shared(request, tmp_path_factory):
    """Every chosen family's run, finished by two ranks. They start once, as starting takes longer than a run."""
    folder = tmp_path_factory.mktemp("shared")
    names = [item.callspec.params["name"] for item in request.session.items if "shared" in item.fixturenames]
    for name in names:
        assert main([*command(name, folder / name), "train.max_hours=1e-9"]) == 0
    series = {name: command(name, folder / name) for name in names}
    (folder / "series.py").write_text(SERIES.format(series))
    return folder, finish(launch(folder / "series.py", ranks=2))


def family_and_batches(name, device=DEVICE, **changes):
    settings = settings_of(name, **changes)
    torch.manual_seed(0)
    family = build_family(settings.model).to(device)
    if name == "dust3r" and settings.data.depth == "none":
        pytest.skip("it is refused without depth, as test_dust3r.py checks")
    dataset = family.training_set(open_splits(settings.data).train)

    def batch(stage):
        return stack([dataset.draw(index, np.random.default_rng(index), stage.name)[1] for index in range(2)])

    return family, [(stage, to_device(batch(stage), device)) for stage in family.stages(100)]


@pytest.mark.parametrize("depth", [None, "none"])
def test_the_loss_falls_and_reaches_every_parameter(name, depth):
    _, batches = family_and_batches(name, **{"data.depth": depth})
    for stage, batch in batches:
        optimizers = stage.optimizers()
        for phase in stage.phases:
            optimizer, losses = optimizers[phase.optimizer], []
            for step in range(20):
                optimizer.zero_grad()
                losses.append(sum(phase.loss(batch, step).terms.values()))
                losses[-1].backward()
                assert all(p.grad is not None for group in optimizer.param_groups for p in group["params"])
                optimizer.step()
            assert losses[-1] < 0.97 * losses[0]


def outcomes(batches, parts=1):
    """Each phase's terms and gradient, accumulated over the parts of its batch."""
    for stage, batch in batches:
        for phase in stage.phases:
            pieces = [map_tensors(batch, lambda x, part=part: x.chunk(parts)[part]) for part in range(parts)]
            found = [phase.loss(piece, 0).terms for piece in pieces]
            terms = {key: sum(each[key] for each in found).cpu() / parts for key in found[0]}
            parameters = [p for group in stage.optimizers()[phase.optimizer].param_groups for p in group["params"]]
            yield terms, torch.cat([g.flatten() for g in torch.autograd.grad(sum(terms.values()), parameters)]).cpu()


def assert_same_outcomes(first, second):
    for (expected, wanted), (terms, gradient) in zip(first, second, strict=True):
        torch.testing.assert_close(terms, expected, rtol=1e-3, atol=1e-5)
        assert (gradient - wanted).norm() <= 0.01 * wanted.norm()


@cpu_only
def test_accumulating_gives_the_whole_batchs_losses_and_gradients(name):
    assert_same_outcomes(*(outcomes(family_and_batches(name)[1], parts) for parts in (1, 2)))


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
def test_the_gpu_gives_the_cpus_losses_and_gradients(name, monkeypatch):
    monkeypatch.setattr(Chance, "__init__", partialmethod(Chance.__init__, portable=True))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    assert_same_outcomes(*(outcomes(family_and_batches(name, device)[1]) for device in ("cpu", DEVICE)))


@cpu_only
@pytest.mark.parametrize("depth", [None, "none"])
def test_no_tensor_lands_on_the_default_device(name, depth):
    _, batches = family_and_batches(name, **{"data.depth": depth})
    for stage, batch in batches:
        for phase in stage.phases:
            expected = phase.loss(batch, 0).terms
            with torch.device("meta"):
                terms = phase.loss(batch, 0).terms
                sum(terms.values()).backward()
            torch.testing.assert_close(terms, expected)


def test_bf16_stays_near_fp32(name):
    for stage, batch in family_and_batches(name)[1]:
        expected = stage.phases[0].loss(batch, 0).terms
        with torch.autocast(DEVICE.type, torch.bfloat16):
            torch.testing.assert_close(stage.phases[0].loss(batch, 0).terms, expected, rtol=0.03, atol=1e-3)


def test_saving_and_loading_keep_predictions(name, tmp_path):
    family, settings = family_and_batches(name)[0].eval(), settings_of(name)
    training = {"command": "", "step": 0, "steps": 0, "data": "", "procedural_only": True}
    save_model(tmp_path, settings.model, family.state_dict(), training)
    sample = family.cases(open_splits(settings.data).test, settings.eval, 1)[0].load()
    with torch.no_grad():
        models, scorer = (family, mvh_models.load(tmp_path, DEVICE)), ImageScorer(False, DEVICE)
        before, after = (model.evaluate(to_device(sample, DEVICE), scorer) for model in models)
    assert before.scores == (pytest.approx(after.scores, rel=1e-3) if ON_GPU else after.scores)


@pytest.mark.xdist_group("runs")
@pytest.mark.parametrize("crash_at", [2, 5, 7])
def test_resuming_is_exact(name, crash_at, mvh, monkeypatch, whole):
    real_step, calls = StageOptimizer.step, count(1)

    def crash_once(*arguments):
        if next(calls) == crash_at + 1:
            raise KeyboardInterrupt
        return real_step(*arguments)

    unbroken = whole(name)
    monkeypatch.setattr(StageOptimizer, "step", crash_once)
    mvh(*command(name, "broken"), status=130)
    assert f"Resuming after step {crash_at // 2 * 2} " in mvh(*command(name, "broken"), f"train.workers={crash_at % 3}")
    expected, found = ([row | MEASURED for row in log_of(run)] for run in (unbroken, "broken"))
    if ON_GPU:  # Its sums have no fixed order.
        losses = [[row[key] for row in log for key in row if key.endswith("loss")] for log in (found, expected)]
        assert losses[0] == pytest.approx(losses[1], rel=0.05, abs=0.01)
    else:
        assert_same_weights(unbroken, "broken")
        assert found == expected


@cpu_only
@pytest.mark.xdist_group("runs")
def test_two_ranks_match_one(name, whole, shared):
    """Three samples are shared unevenly, and the run changes its number of ranks after the first step."""
    folder, printed = shared
    assert f"{name} ended with 0" in printed and "2 x CPU" in printed, printed
    assert_same_weights(whole(name), folder / name, atol=1e-6)
    for one, two in zip(log_of(whole(name)), log_of(folder / name), strict=True):
        ignored = MEASURED | {"stage": 0}
        assert two | ignored == pytest.approx(one | ignored, rel=1e-3, abs=1e-5)


def test_the_bundled_checkpoint_infers_with_no_other_setting(name, mvh, tmp_path):
    if FAMILIES[name].checkpoint() is None:
        assert "no bundled checkpoint" in mvh("infer", f"model={name}", status=2)
        return
    if not is_at_hand(name):
        pytest.skip("its backbone is not downloaded")
    written = [line for line in mvh("infer", f"model={name}").splitlines() if line.startswith("outputs")]
    assert written
    assert all((tmp_path / line).stat().st_size for line in written)


@cpu_only
def test_every_preset_builds_and_paper_fits_up_to_eight_ranks(name, sd15):
    for preset in FAMILIES[name].presets():
        settings = settings_of(name, preset)
        if settings.model.borrowed():  # A small base stands in for the published one.
            borrowed = {"model.net.base": str(sd15), "model.net.weights": None, "model.net.encoder": None}
            settings = settings_of(name, preset, **{key: borrowed[key] for key in borrowed if key in dump(settings)})
        with torch.device("cpu" if settings.model.borrowed() else "meta"):
            stages = build_family(settings.model).stages(settings.train.steps)
        assert sum(stage.steps for stage in stages) == settings.train.steps
    assert settings_of(name, "paper").train.batch_size % 8 == 0
