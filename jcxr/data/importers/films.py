"""Finds the film that an annotation names, although the name may come from another machine."""

import collections
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from jcxr.errors import InputError
from jcxr.io import volume
from jcxr.io.files import find_pictures, picture_id, require_folder

# Folders that say what kind of file they hold, and nothing of whose it is.
_GENERIC_FOLDER = re.compile(
    r"\.{0,2}|(image|img|film|picture|jpegimage|dicom|png|jpe?g|nifti|nrrd|volume|json"
    r"|label|mask|seg|segmentation|annotation)s?"
)
_URL = re.compile(r"[a-z][a-z0-9+.-]+://[^/]*([^?#]*)")  # The group is its path.
# Label Studio's URL of a local file, its folders of uploads, and its name for an upload. The
# groups of the last are a prefix, of eight hexadecimal digits or a UUID, and the original name.
_LOCAL_FILE_URL = re.compile(r"local-files/?\?(?:.*&)?d=([^&]*)")
_UPLOAD_FOLDER = re.compile(r"(.*/)?upload(/\d+)?|images/\d+")
_UPLOAD_NAME = re.compile(r"([0-9a-f]{8}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?)(?:-|__)(.+)")


class FilmNotFoundError(InputError):
    """Reports that no film has a name, or that those that have it lie in the wrong folders."""


class _FilmCandidate(NamedTuple):
    """Holds a film's path, with the folder and file name that an annotation may mean it by."""

    path: Path
    folder: str
    file_name: str


class FilmFinder:
    """Indexes the films below a folder, to find them by the names that annotations give them.

    Args:
        folder: the folder to search, with all its subfolders.
        skip: tells which pictures to leave out, such as masks that lie among the films.

    Attributes:
        folder: the folder that was searched.
        paths: all the films that were found.
    """

    def __init__(self, folder: Path, skip: Callable[[Path], bool] = lambda path: False) -> None:
        require_folder(folder)
        self.folder = folder
        pictures = (folder / name for name in find_pictures(folder))
        self.paths = [path for path in pictures if not skip(path)]
        self._by_stem = collections.defaultdict(list)
        self._by_uploaded_stem = collections.defaultdict(list)
        self._subfolders: set[str] = set()
        for path in self.paths:
            name = stem(_normalise(path.name))
            self._by_stem[name].append(path)
            self._by_uploaded_stem[_as_uploaded(name)].append(path)
            self._subfolders.update(self._folders_of(path))
        self._common_folder = os.path.commonpath([path.parent for path in self.paths] or [folder])

    def id(self, path: Path) -> str:
        """Returns a film's id: its path below the films' common folder, with no extension."""
        return stem(Path(os.path.relpath(path, self._common_folder)).as_posix())

    def find(self, name: str, *, among_uploads: bool = False) -> Path:
        """Finds the one film that `name` may mean, and whose folders it does not contradict.

        Of several such films, the one that shares most folders with `name` wins, and then the one
        that has its extension too.

        Args:
            name: a file name, a POSIX or Windows path, or a URL.
            among_uploads: whether other names of the source are of Label Studio's uploads. It
                puts eight hexadecimal digits before an uploaded file's name. Eight decimal ones
                may be a date or a patient's number, so they are a prefix only among uploads.

        Raises:
            FilmNotFoundError: if no film fits.
            InputError: if several fit equally well.
        """
        candidates = self._candidates(name, among_uploads)
        ranks: dict[Path, tuple[int, bool]] = {}
        for path, folder, file_name in candidates:
            if not self._contradicts(folder, path):
                rank = (_count_shared_folders(folder, path), _normalise(path.name) == file_name)
                ranks[path] = max(rank, ranks.get(path, rank))
        if not ranks:
            hint = f" {candidates[0].path} lies in another folder." if candidates else ""
            raise FilmNotFoundError(
                f"There is no film {name} in {self.folder}.{hint} Add it, or give its folder as "
                "--images."
            )
        best_rank = max(ranks.values())
        best = [path for path, rank in ranks.items() if rank == best_rank]
        if len(best) > 1:
            raise InputError(f"{name} may be {best[0]} or {best[1]}. Give --images.")
        return best[0]

    def _candidates(self, name: str, among_uploads: bool) -> list[_FilmCandidate]:
        """Lists the films with the stem of `name`, or else with its stem less an upload prefix."""
        spellings = [posixpath.split(spelling) for spelling in _spellings(name)]
        candidates = []
        for folder, file_name in spellings:
            for path in self._by_stem.get(stem(file_name), ()):
                candidates.append(_FilmCandidate(path, folder, file_name))
        if candidates:
            return candidates
        folder, file_name = spellings[-1]
        upload = _UPLOAD_NAME.fullmatch(file_name)
        if not upload:
            return []
        prefix, original_name = upload.groups()
        if _UPLOAD_FOLDER.fullmatch(folder):
            folder = ""  # It is Label Studio's own, and says nothing of the film.
        elif prefix.isdigit() and not among_uploads:
            return []
        paths = self._by_uploaded_stem.get(_as_uploaded(stem(original_name)), ())
        return [_FilmCandidate(path, folder, original_name) for path in paths]

    def _folders_of(self, path: Path) -> list[str]:
        """Lists the specific folders between `self.folder` and the film at `path`."""
        return _specific_folders(_normalise(path.relative_to(self.folder).parent.as_posix()))

    def _contradicts(self, folder: str, path: Path) -> bool:
        """Tells whether an annotation's `folder` says that it is not of the film at `path`.

        From the file upwards, both must name the same folders until one of them runs out. Further
        folders in the annotation are another machine's, unless they name a different one here.
        """
        annotated = _specific_folders(folder)
        actual = self._folders_of(path)
        if any(a != b for a, b in zip(annotated[::-1], actual[::-1], strict=False)):
            return True
        if len(annotated) <= len(actual):
            return False
        further = annotated[: len(annotated) - len(actual)]
        root = Path(os.path.abspath(self.folder))
        root_folders = _specific_folders(_normalise(root.as_posix()))
        if root_folders and further[-1] == root_folders[-1]:
            return False
        if self._subfolders.intersection(further).difference(actual):
            return True
        return _is_sibling(further[-1], root, path)


def stem(name: str) -> str:
    """Removes the extension of a picture, or of a NIfTI or NRRD file."""
    return volume.EXTENSION.sub("", name) if volume.is_volume(name) else picture_id(name)


def has_upload_prefix(names: Iterable[str]) -> bool:
    """Tells whether any of `names` has a prefix that only Label Studio would give it."""
    for name in names:
        upload = _UPLOAD_NAME.fullmatch(posixpath.basename(_spellings(name)[-1]))
        if upload and not upload[1].isdigit():
            return True
    return False


def _normalise(name: str) -> str:
    """Removes what file systems disagree on: letter case, and how accents are composed."""
    return unicodedata.normalize("NFC", name).casefold()


def _spellings(name: str) -> list[str]:
    """Lists the normalised paths that a name or URL may mean: as written, and percent-decoded."""
    if url := _LOCAL_FILE_URL.search(name) or _URL.match(name):
        name = url[1]
    return [_normalise(path).replace("\\", "/") for path in (name, unquote(name))]


def _as_uploaded(name: str) -> str:
    """Spells a name as Label Studio's server stores it."""
    return re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))


def _specific_folders(folder: str) -> list[str]:
    """Lists the parts of a folder's path that may tell one patient or series from another."""
    return [part for part in folder.split("/") if not _GENERIC_FOLDER.fullmatch(part)]


def _count_shared_folders(folder: str, path: Path) -> int:
    """Counts the folders, from the file upwards, that an annotation and a film agree on."""
    count = 0
    actual_parts = path.absolute().parent.parts
    for annotated, actual in zip(folder.split("/")[::-1], actual_parts[::-1], strict=False):
        if annotated != _normalise(actual):
            break
        count += 1
    return count


def _is_sibling(name: str, root: Path, film: Path) -> bool:
    """Tells whether `name` is another folder of the series that `root` belongs to.

    It is if only a number or a last letter tells the two apart, as with `p01` and `p02`, or if
    it lies beside `root` and holds a film of the same name.
    """
    root_name = _normalise(root.name)
    if len(root_name) > 1 and re.sub(r"\d+|.$", "#", name) == re.sub(r"\d+|.$", "#", root_name):
        return True
    try:
        siblings = [path for path in root.parent.iterdir() if _normalise(path.name) == name]
        return any((sibling / film.name).exists() for sibling in siblings)
    except OSError:
        return False
