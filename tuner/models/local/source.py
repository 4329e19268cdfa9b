"""Where a model's files are, and which content they hold."""

import hashlib
import json
import re
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.core.errors import InputError, TunerError
from tuner.core.hashing import digest, hash_file

_WANTED = ["*.json", "*.safetensors", "*.jinja", "*.model", "*.txt"]
_UNWANTED = ["[!0-9]*/*", "consolidated*"]
"""Of the folders, only the numbered ones are needed: sentence-transformers keeps an encoder's pooling there."""
_MODULES = "modules.json"
_ENCODER_CLASS = re.compile(
    r"\w+For(MaskedLM|PreTraining|QuestionAnswering|(Sequence|Token)Classification)|(?!\w*(LM|Head))\w+Model"
)
_CONFIGS = ("config.json", "generation_config.json", "model.safetensors.index.json")
_SAMPLES = 8192
_SAMPLE_BYTES = 4096


@dataclass(frozen=True)
class Source:
    """The folder that holds a model's files, with its name and revision."""

    name: str
    """The hub name, or a folder's own name without the path to it."""
    revision: str
    folder: Path
    from_hub: bool


def locate(name: str, revision: str | None, *, weights: bool = True) -> Source:
    """Find a model's files.

    A hub model is downloaded once and its cached commit kept, so it cannot move under a run. Without `weights`, its
    config is all that is downloaded.
    """
    path = Path(name).expanduser()
    if (path / "config.json").is_file():
        folder = path.resolve()
        return Source(folder.name, _fingerprint(folder, _files(folder)), folder, from_hub=False)
    if path.is_dir() or path.is_absolute() or name.startswith((".", "~")):
        problem = "has no config.json" if path.is_dir() else "does not exist"
        raise InputError(f"The model folder '{name}' {problem}.", "Name a folder that `save_pretrained` wrote.")
    folder = _cached(name, revision) or _download(name, revision, _WANTED if weights else ["config.json", _MODULES])
    return Source(name, folder.name, folder, from_hub=True)


def holds_encoder(source: Source) -> bool:
    """Whether the model is a text encoder, which embeds a text and cannot write one."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        config = json.loads((source.folder / "config.json").read_bytes())
        classes = [] if config.get("is_encoder_decoder") else config.get("architectures") or []
        return (source.folder / _MODULES).is_file() or any(map(_ENCODER_CLASS.fullmatch, classes))
    return False


def fingerprints(source: Source) -> tuple[str, str]:
    """Hash the model, and its tokenizer with the chat template."""
    files = _files(source.folder)
    model = {file for file in files if file.name.endswith((".safetensors", ".bin")) or file.name in _CONFIGS}
    weights = source.revision if source.from_hub else _fingerprint(source.folder, model)
    return weights, _fingerprint(source.folder, files - model)


def template_text(source: Source) -> str:
    """Return the text of a model's chat templates, without loading its tokenizer."""
    if (own := source.folder / "chat_template.jinja").is_file():
        return own.read_text(encoding="utf-8", errors="replace")
    for name in ("tokenizer_config.json", "chat_template.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            return str(json.loads((source.folder / name).read_bytes())["chat_template"])
    return ""


def _cached(name: str, revision: str | None) -> Path | None:
    with suppress(OSError, ValueError):
        folder = _snapshot(name, revision, _WANTED, offline=True)
        if _is_whole(folder):
            return folder
    return None


def _is_whole(folder: Path) -> bool:
    """Whether a snapshot has all its files, which it lacks after an interrupted download."""
    index = folder / "model.safetensors.index.json"
    weights = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else ["model.safetensors"]
    modules = json.loads((folder / _MODULES).read_bytes()) if (folder / _MODULES).exists() else []
    parts = [f"{module['path']}/config.json" for module in modules if module["type"].endswith(("Pooling", "Dense"))]
    return all((folder / file).exists() for file in {"config.json", "tokenizer_config.json", *weights, *parts})


def _download(name: str, revision: str | None, wanted: list[str]) -> Path:
    from huggingface_hub import errors
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with nullcontext() if wanted is _WANTED else disable_progress_bars():  # A config comes at once.
            return _snapshot(name, revision, wanted, offline=False)
    except errors.GatedRepoError as error:
        raise InputError(f"The model '{name}' is gated.", "Accept its terms on the hub and set HF_TOKEN.") from error
    except errors.RevisionNotFoundError as error:
        raise InputError(f"The model '{name}' has no revision '{revision}'.", "Correct `revision:`.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            f"'{name}' is neither a folder nor a model on the Hugging Face hub.",
            "Check the name, and set HF_TOKEN if the model is private.",
        ) from error
    except Exception as error:  # The hub client lets its HTTP library's own errors through.
        reason = str(error).strip().partition("\n")[0]
        raise TunerError(
            f"The model '{name}' is not on this machine and could not be downloaded ({reason}).",
            "Check its name and the network, or name a folder that holds it.",
        ) from error


def _snapshot(name: str, revision: str | None, wanted: list[str], *, offline: bool) -> Path:
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(
            name, revision=revision, allow_patterns=wanted, ignore_patterns=_UNWANTED, local_files_only=offline
        )
    )


def _files(folder: Path) -> set[Path]:
    patterns = [*_WANTED, "*.bin", "[0-9]_*/*"]
    files = {file for pattern in patterns for file in folder.glob(pattern) if file.is_file()}
    return {file for file in files if not file.name.startswith(".")}


def _fingerprint(folder: Path, files: set[Path]) -> str:
    return digest({file.relative_to(folder).as_posix(): sample_hash(file) for file in files})


def sample_hash(path: Path) -> str:
    """Hash a large file by samples: all of it would slow every command, and a training moves bytes throughout."""
    size = path.stat().st_size
    if size <= _SAMPLES * _SAMPLE_BYTES:
        return hash_file(path)
    hasher = hashlib.sha256(str(size).encode())
    with path.open("rb", buffering=0) as file:
        for sample in range(_SAMPLES):
            file.seek(sample * (size - _SAMPLE_BYTES) // (_SAMPLES - 1))
            hasher.update(file.read(_SAMPLE_BYTES))
    return hasher.hexdigest()
