"""Finds the film that an annotation names."""

import collections
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import unquote

from jcxr.errors import InputError
from jcxr.io import volume
from jcxr.io.files import find_pictures, picture_id, require_folder

# Folders that say what kind of file they hold, and nothing of whose it is.
_PLAIN_FOLDER = re.compile(
    r"\.{0,2}|(image|img|film|picture|jpegimage|dicom|png|jpe?g|nifti|nrrd|volume|json"
    r"|label|mask|seg|segmentation|annotation)s?"
)
_URL = re.compile(r"[a-z][a-z0-9+.-]+://[^/]*([^?#]*)")
_LOCAL_FILE = re.compile(r"local-files/?\?(?:.*&)?d=([^&]*)")
_UPLOAD_FOLDER = re.compile(r"(.*/)?upload(/\d+)?|images/\d+")
_UPLOAD = re.compile(r"([0-9a-f]{8}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?)(?:-|__)(.+)")


class NoFilm(InputError):
    """No film has the name, or those that have it lie in folders that the name contradicts."""


class Films:
    """Holds the films below a folder, to be found by the names that annotations give them."""

    def __init__(self, folder: Path, skip: Callable[[Path], bool] = lambda path: False) -> None:
        require_folder(folder)
        self.folder = folder
        self.paths = [path for name in find_pictures(folder) if not skip(path := folder / name)]
        self._by_stem = collections.defaultdict(list)
        self._by_uploaded_stem = collections.defaultdict(list)
        for path in self.paths:
            name = stem(_folded(path.name))
            self._by_stem[name].append(path)
            self._by_uploaded_stem[_as_uploaded(name)].append(path)
        self._subfolders = {name for path in self.paths for name in self._folders_of(path)}
        self._top = os.path.commonpath([path.parent for path in self.paths] or [folder])

    def id(self, path: Path) -> str:
        """Gives a film's id: its path below the folder that holds all the films."""
        return stem(Path(os.path.relpath(path, self._top)).as_posix())

    def find(self, name: str, *, among_uploads: bool = False) -> Path:
        """Finds the one film that `name` may mean and does not contradict.

        Label Studio puts eight hexadecimal digits before an uploaded file's name. Eight decimal
        ones may be a date or a patient's number, so they count only `among_uploads`.
        """
        spellings = [posixpath.split(spelling) for spelling in _spellings(name)]
        candidates = [
            (path, folder, file)
            for folder, file in spellings
            for path in self._by_stem.get(stem(file), ())
        ]
        folder, file = spellings[-1]
        if not candidates and (upload := _UPLOAD.fullmatch(file)):
            in_uploads = bool(_UPLOAD_FOLDER.fullmatch(folder))
            if in_uploads or among_uploads or not upload[1].isdigit():
                paths = self._by_uploaded_stem.get(_as_uploaded(stem(upload[2])), ())
                candidates = [(path, "" if in_uploads else folder, upload[2]) for path in paths]
        likeness: dict[Path, tuple[int, bool]] = {}
        for path, folder, file in candidates:
            if not self._contradicts(folder, path):
                alike = _shared_folders(folder, path), _folded(path.name) == file
                likeness[path] = max(alike, likeness.get(path, alike))
        if not likeness:
            other = f" {candidates[0][0]} lies in another folder." if candidates else ""
            raise NoFilm(
                f"There is no film {name} in {self.folder}.{other} Add it, or give its folder as "
                "--images."
            )
        best = max(likeness.values())
        found = [path for path, alike in likeness.items() if alike == best]
        if len(found) > 1:
            raise InputError(f"{name} may be {found[0]} or {found[1]}. Give --images.")
        return found[0]

    def _folders_of(self, path: Path) -> list[str]:
        return _telling(_folded(path.relative_to(self.folder).parent.as_posix()))

    def _contradicts(self, folder: str, path: Path) -> bool:
        """Tells whether an annotation's `folder` says that it is not of the film at `path`.

        From the file upwards, both must name the same folders until one of them runs out. Further
        folders in the annotation are another machine's, unless they name a different one here.
        """
        theirs, ours = _telling(folder), self._folders_of(path)
        if any(a != b for a, b in zip(theirs[::-1], ours[::-1], strict=False)):
            return True
        leading = theirs[: max(len(theirs) - len(ours), 0)]
        root = Path(os.path.abspath(self.folder))
        if not leading or leading[-1] in _telling(_folded(root.as_posix()))[-1:]:
            return False
        if self._subfolders.intersection(leading).difference(ours):
            return True
        return _is_sibling(leading[-1], root, path)


def stem(name: str) -> str:
    """Removes the extension of a picture, or of a NIfTI or NRRD file."""
    return volume.ENDING.sub("", name) if volume.is_volume(name) else picture_id(name)


def are_uploads(names: Iterable[str]) -> bool:
    """Tells whether any of `names` has a prefix that only Label Studio would give it."""
    uploads = (_UPLOAD.fullmatch(posixpath.basename(_spellings(name)[-1])) for name in names)
    return any(upload and not upload[1].isdigit() for upload in uploads)


def _folded(name: str) -> str:
    """Removes what file systems disagree on: letter case, and how accents are composed."""
    return unicodedata.normalize("NFC", name).casefold()


def _spellings(name: str) -> list[str]:
    """Lists the paths that `name` may stand for. It may be a URL, or hold a URL's escapes."""
    if url := _LOCAL_FILE.search(name) or _URL.match(name):
        name = url[1]
    return [_folded(path).replace("\\", "/") for path in (name, unquote(name))]


def _as_uploaded(name: str) -> str:
    """Spells a name as Label Studio's server stores it."""
    return re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))


def _telling(folder: str) -> list[str]:
    """Lists the parts of a folder's path that may tell one patient or series from another."""
    return [part for part in folder.split("/") if not _PLAIN_FOLDER.fullmatch(part)]


def _shared_folders(folder: str, path: Path) -> int:
    """Counts the folders, from the file upwards, that an annotation and a film agree on."""
    theirs = folder.split("/")[::-1]
    ours = [_folded(part) for part in path.absolute().parent.parts[::-1]]
    alike = [a == b for a, b in zip(theirs, ours, strict=False)]
    return [*alike, False].index(False)


def _is_sibling(name: str, root: Path, film: Path) -> bool:
    """Tells whether `name` is another folder of the series that `root` belongs to.

    It is if only a number or a last letter tells the two apart, as with `p01` and `p02`, or if
    it lies beside `root` and holds a film of the same name.
    """
    own = _folded(root.name)
    if len(own) > 1 and re.sub(r"\d+|.$", "#", name) == re.sub(r"\d+|.$", "#", own):
        return True
    try:
        siblings = [path for path in root.parent.iterdir() if _folded(path.name) == name]
        return any((sibling / film.name).exists() for sibling in siblings)
    except OSError:
        return False
