"""`mvh download`."""

from contextlib import suppress

from mvh_models.engine.recipe import resolve
from mvh_models.errors import UserError
from mvh_models.io.index import Source, read_index
from mvh_models.zoo.downloads import needs_of_name, needs_of_run

POSITIONAL = "name"


def describe(typed: dict[str, str]) -> str:
    return (
        f"  {'NAME':<36} {', '.join(read_index())}, or a model's Hugging Face id or folder.\n"
        f"  {'model=NAME [training settings]':<36} Instead of a name: every weight that this training command needs."
    )


def _for_training(typed: dict[str, str]) -> list[Source]:
    sources = needs_of_run(resolve(typed)[0].settings)
    if "data.root" in typed and "preset" not in typed:
        # The default is paper beside a GPU, which the machine that downloads may lack. A begun run keeps its own.
        with suppress(UserError):
            sources += needs_of_run(resolve(typed | {"preset": "paper"})[0].settings)
    return sources


def run(typed: dict[str, str]) -> int:
    if not typed or typed.get("name") == "":
        raise UserError(f"Say what to download: a name ({', '.join(read_index())}), or model=NAME and its settings.")
    if "name" in typed and len(typed) > 1:
        raise UserError("Give a name or training settings, not both. For a run: mvh download model=NAME key=value ...")
    sources = needs_of_name(typed["name"]) if "name" in typed else _for_training(typed)
    for index, source in enumerate(sources):
        if source not in sources[:index]:
            folder = source.fetch(recheck=True)
            print(folder if str(folder) == source.location else f"{source.location}: {folder}", flush=True)
    if not sources:
        print("This run needs no download.")
    return 0
