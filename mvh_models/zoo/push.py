"""Uploading a model folder to the user's Hugging Face repository."""

from pathlib import Path

from huggingface_hub import HfApi

from mvh_models.errors import UserError


def _push(api: HfApi, folder: Path, repository: str, public: bool) -> str:
    url = api.create_repo(repository, private=not public, exist_ok=True)
    # A repository that was already there keeps its visibility, whatever was asked for.
    found = api.model_info(repository)
    if not found.private and not public:
        raise UserError(f"{repository} is public, so nothing was pushed. Choose another push=, or add public=true.")
    if taken := [file.rfilename for file in found.siblings or () if (folder / file.rfilename).exists()]:
        raise UserError(f"{repository} already has {', '.join(taken)}, so nothing was pushed. Choose another push=.")
    api.upload_folder(repo_id=repository, folder_path=folder, commit_message="Add the model", parent_commit=found.sha)
    return f"{url} ({'private' if found.private else 'public'})"


def push(folder: Path, repository: str, public: bool = False) -> str:
    """Add the folder's files in one commit, replacing none. Returns the address and who can see it."""
    try:
        return _push(HfApi(), folder, repository, public)
    except UserError:
        raise
    except Exception as error:  # The Hub client lets the errors of its transports through as they are.
        raise UserError(
            f"Hugging Face did not take push={repository} ({type(error).__name__}). "
            "Check the name and your network, and `hf auth login` with a token that may write."
        ) from error
