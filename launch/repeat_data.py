"""Makes a data set of links to another's training films, so that a run shows them more often.

python launch/repeat_data.py DATA OUT
"""

import sys
from pathlib import Path

from jcxr.data.folder import load_datasets, new_dataset
from jcxr.io.tables import format_table


def main(source: Path, out: Path) -> None:
    """Links the `train` films of `source`, and their masks, into the new folder `out`."""
    cases = [case for case in load_datasets([source.resolve()]) if case.split == "train"]
    with new_dataset(out) as draft:
        for case in cases:
            masks = {f"masks/{name}": path for name, path in case.masks.items()}
            for folder, file in {"images": case.image, **masks}.items():
                (draft / folder).mkdir(parents=True, exist_ok=True)
                (draft / folder / Path(str(file)).name).symlink_to(str(file))
        rows = [{"id": case.id, "split": "train", "view": case.view} for case in cases]
        (draft / "cases.csv").write_text(format_table(["id", "split", "view"], rows))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
