"""Resolves a pack name to a `PackSpec`, and a `PackSpec` to a loaded pack or its calibrator.

No pack imports this module. It imports each implementation on first use, so resolving a name loads no model library.
"""

import functools
from collections.abc import Sequence
from os.path import expanduser, isdir
from pathlib import Path
from typing import NamedTuple

from streamer.errors import PackError
from streamer.packs.calibration import SFACE_CALIBRATION_PATH, Calibrator, PretrainedCalibrator
from streamer.packs.classic import CLASSIC_VERSION, DESCRIPTORS
from streamer.packs.download import (
    SFACE,
    YUNET,
    ModelFile,
    ModelsUnavailableError,
    ProgressCallback,
    get_download_path,
    require_model,
)
from streamer.packs.interface import CPU_PROVIDER, Detector, Embedder, Pack, PackSpec

SFACE_PACK_MODELS = (YUNET, SFACE)


class PackInfo(NamedTuple):
    """One row of `castlist packs list`. The field names are the keys of its JSON output."""

    name: str
    available: bool  # Usable without a download.
    licence: str
    note: str


def resolve_pack(
    name: str,
    models_directory: Path | None,
    cache_directory: Path,
    providers: Sequence[str] = (CPU_PROVIDER,),
    descriptor: str | None = None,
    progress: ProgressCallback | None = None,
) -> PackSpec:
    """Locate and verify the files of a pack, downloading them if necessary.

    Args:
        name: "sface", "classic", the name of a directory in `models_directory`, or the path of a directory.
        models_directory: Directory of model files, or None to use the cache and the hub.
        cache_directory: Writable directory for downloads and optimized models.
        providers: ONNX Runtime execution providers.
        descriptor: Descriptor of the classic pack, or None for its default.
        progress: Receives download progress.

    Returns:
        A spec whose `name` resolves to the same pack from any working directory.

    Raises:
        ModelsUnavailableError: `name` is "sface", `models_directory` is None and the download failed.
        PackError: Any other failure.
    """
    cache_directory = cache_directory.absolute()
    match name.strip().lower():
        case "classic":
            selected = (descriptor or DESCRIPTORS[0]).strip().lower()
            if selected not in DESCRIPTORS:
                raise PackError(f"the classic pack has no descriptor {descriptor!r}; it has {', '.join(DESCRIPTORS)}")
            identity = f"classic-{selected}-{CLASSIC_VERSION}"
            return PackSpec("classic", identity, (), cache_directory, descriptor=selected)
        case "sface":
            files = _resolve_sface_files(models_directory, cache_directory, progress)
            return PackSpec("sface", f"sface-{SFACE.sha256[:12]}", files, cache_directory, tuple(providers))
        case _:
            return _resolve_custom_pack(name, models_directory, cache_directory, tuple(providers), progress)


@functools.cache
def load_pack(spec: PackSpec) -> Pack:
    """Load the detector and embedder of `spec`, once per process."""
    if spec.name == "classic":
        from streamer.packs.classic.pack import create_pack

        return create_pack(spec)
    return Pack(_load_yunet(spec), _load_sface(spec) if spec.name == "sface" else _load_custom_embedder(spec))


def create_calibrator(spec: PackSpec) -> Calibrator:
    """Return the calibrator of `spec`. It reads none of `spec.files`."""
    if spec.descriptor:
        from streamer.packs.classic.calibration import ClassicCalibrator

        return ClassicCalibrator(spec.descriptor)
    if spec.name == "sface":
        return PretrainedCalibrator(SFACE_CALIBRATION_PATH)
    from streamer.packs.custom_calibration import CustomCalibrator

    return CustomCalibrator()


def list_packs(models_directory: Path | None, cache_directory: Path) -> list[PackInfo]:
    """List the built-in packs and the custom packs in `models_directory`. Nothing is downloaded."""
    if models_directory:
        has_sface = all(model.matches_file(models_directory / model.name) for model in SFACE_PACK_MODELS)
    else:
        has_sface = is_sface_cached(cache_directory)
    packs = [
        PackInfo("sface", has_sface, "MIT (YuNet), Apache-2.0 (SFace)", "Neural networks, 11 MB: the fewest questions"),
        PackInfo("classic", True, "MIT, with OpenCV's cascades (BSD-style)", "No download, but many more questions"),
    ]
    for directory in sorted(models_directory.glob("*/")) if models_directory else []:
        if any(directory.glob("*.onnx", case_sensitive=False)):
            packs.append(_inspect_custom_pack(directory, models_directory, cache_directory))
    return packs


def is_sface_cached(cache_directory: Path) -> bool:
    """Return True if sface resolves without a download when no models directory is set."""
    return all(find_cached_model(model, cache_directory) for model in SFACE_PACK_MODELS)


def fetch_model(model: ModelFile, cache_directory: Path, progress: ProgressCallback | None) -> Path:
    """Return a verified copy of `model` from a cache, or else download it. Raise ModelsUnavailableError on failure."""
    if path := find_cached_model(model, cache_directory):
        return path
    from streamer.packs.hub import download_model

    path = get_download_path(model, cache_directory)
    download_model(model, path, progress)
    return path


def find_cached_model(model: ModelFile, cache_directory: Path) -> Path | None:
    """Return a verified copy of `model` from castlist's cache or the hub client's, or None."""
    if model.matches_file(path := get_download_path(model, cache_directory)):
        return path
    from streamer.packs.hub import find_in_client_cache

    return find_in_client_cache(model)


def _resolve_sface_files(
    models_directory: Path | None, cache_directory: Path, progress: ProgressCallback | None
) -> tuple[Path, ...]:
    if models_directory:
        return tuple(require_model(model, models_directory) for model in SFACE_PACK_MODELS)
    try:
        return tuple(fetch_model(model, cache_directory, progress) for model in SFACE_PACK_MODELS)
    except ModelsUnavailableError as error:
        sources = " and ".join(f"{model.name} from {model.page_url}" for model in SFACE_PACK_MODELS)
        raise ModelsUnavailableError(f"{error}. Put {sources} in a folder, and set CASTLIST_MODELS to it") from error


def _resolve_custom_pack(
    name: str,
    models_directory: Path | None,
    cache_directory: Path,
    providers: tuple[str, ...],
    progress: ProgressCallback | None,
) -> PackSpec:
    from streamer.packs.custom_config import read_pack_directory

    # Unlike their pathlib equivalents, these os.path functions accept any string without raising.
    if models_directory and name.strip() and Path(name).name == name and isdir(models_directory / name):  # noqa: PTH112
        directory = models_directory.absolute() / name
    elif name.strip() and isdir(expanduser(name)):  # noqa: PTH112
        directory = Path(name).expanduser().resolve()
        name = str(directory)
    else:
        raise PackError(f"there is no pack named {name!r}: choose sface, classic, or a folder with your own embedder")
    pack_files = read_pack_directory(directory)
    try:
        detector_path = _find_local_yunet(directory, models_directory) or fetch_model(YUNET, cache_directory, progress)
    except ModelsUnavailableError as error:
        raise PackError(
            f"your own embedder needs the YuNet detector, which could not be downloaded: "
            f"get {YUNET.name} from {YUNET.page_url} and put it in {directory}"
        ) from error
    files = (detector_path, pack_files.model_path, pack_files.config_path)
    return PackSpec(name, pack_files.compute_identity(), files, cache_directory, providers)


def _inspect_custom_pack(directory: Path, models_directory: Path | None, cache_directory: Path) -> PackInfo:
    from streamer.packs.custom_config import UNKNOWN_LICENCE, read_pack_directory

    try:
        pack_files = read_pack_directory(directory)
        detector_path = _find_local_yunet(directory, models_directory) or find_cached_model(YUNET, cache_directory)
    except PackError as error:
        return PackInfo(directory.name, False, UNKNOWN_LICENCE, str(error))
    note = f"Your own embedder, {pack_files.model_path.name}"
    return PackInfo(directory.name, detector_path is not None, pack_files.config.licence, note)


def _find_local_yunet(*directories: Path | None) -> Path | None:
    for directory in directories:
        if directory and (directory / YUNET.name).exists():
            return require_model(YUNET, directory)
    return None


def _load_yunet(spec: PackSpec) -> Detector:
    from streamer.packs.session import cache_model, create_session
    from streamer.packs.yunet import YuNetDetector

    def build_model() -> bytes:
        from streamer.packs.graph_optimization import optimize_yunet

        return optimize_yunet(spec.files[0])

    model_path = cache_model(spec.cache_directory / "networks" / "yunet-2.onnx", build_model)
    return YuNetDetector(create_session(model_path, spec.providers))


def _load_sface(spec: PackSpec) -> Embedder:
    from streamer.packs.session import cache_model, create_session
    from streamer.packs.sface import SFaceEmbedder

    # Accelerators have no kernels for the 8-bit layers, and do not need them.
    quantize = spec.providers[0] == CPU_PROVIDER

    def build_model() -> bytes:
        from streamer.packs.graph_optimization import optimize_sface

        return optimize_sface(spec.files[1], quantize)

    file_name = f"sface-2-{'bytes' if quantize else 'floats'}.onnx"
    model_path = cache_model(spec.cache_directory / "networks" / file_name, build_model)
    return SFaceEmbedder(create_session(model_path, spec.providers))


def _load_custom_embedder(spec: PackSpec) -> Embedder:
    from streamer.packs.custom import CustomEmbedder
    from streamer.packs.custom_config import read_config

    _, model_path, config_path = spec.files
    return CustomEmbedder(model_path, read_config(config_path), spec.providers)
