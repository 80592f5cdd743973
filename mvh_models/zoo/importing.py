"""A file of another project's as a model folder, made once and kept in the cache."""

from pathlib import Path

from filelock import FileLock

from mvh_models.io.atomic import atomic, remove_partials
from mvh_models.io.state_dicts import conversion_folder, load_strictly
from mvh_models.zoo.folder import save_model
from mvh_models.zoo.registry import Entry, build_family

NOT_OURS = {"command": "", "step": 0, "steps": 0, "data": "", "procedural_only": True}


def imported_folder(entry: Entry, path: Path) -> Path:
    target = conversion_folder(path) / "imported"
    with FileLock(target.parent / "lock"):
        if not target.is_dir():
            settings, tensors = entry.read_foreign(path)
            family = build_family(settings)
            load_strictly(family, tensors, path)
            remove_partials(target.parent)
            with atomic(target) as partial:
                save_model(partial, settings, family.state_dict(), NOT_OURS)
    return target
