"""`mvh models`."""

from mvh_models.config import Settings, build
from mvh_models.errors import UserError
from mvh_models.io.index import Listing, read_index
from mvh_models.zoo.checkpoint import WEIGHTS, find_checkpoint
from mvh_models.zoo.registry import FAMILIES


def describe(typed: dict[str, str]) -> str:
    return "  It takes no settings, and uses no network."


def _family(name: str) -> str:
    try:
        entry = FAMILIES[name]
    except UserError as error:
        return str(error)
    return entry.summary + ("" if entry.checkpoint() else " No checkpoint is bundled.")


def _weights(name: str, listing: Listing) -> list[str]:
    size, sources = listing.size, listing.sources.values()
    if sources:
        state = "downloaded" if all(source.is_cached() for source in sources) else f"get it with `mvh download {name}`"
    elif origins := (checkpoint := find_checkpoint(name)).settings.origins():
        state = f"fetched on first use, or by `mvh download {name}`, from {', '.join(origins)}"
    else:
        size, state = (checkpoint.folder / WEIGHTS).stat().st_size, "bundled"
    return [
        listing.summary,
        f"{f'{size / 1e6:.1f} MB' if size else 'Size not measured'}, {state}",
        *(f"Source: {source.location} at {source.revision or 'main'}" for source in sources),
        f"Licence: {listing.licence}",
        f"Trained on: {listing.training_data}",
        *([] if listing.opened else ["Untested: the real files have not been opened with this code."]),
    ]


def run(typed: dict[str, str]) -> int:
    build(Settings, typed)
    width = max(map(len, [*FAMILIES, *read_index()])) + 2
    print("Models, for model=NAME:")
    for name in FAMILIES:
        print(f"  {name:<{width}}{_family(name)}")
    print("\nWeights:")
    for name, listing in read_index().items():
        print(f"  {name:<{width}}" + f"\n  {'':<{width}}".join(_weights(name, listing)))
    return 0
