import pytest

from jcxr.io.masks import read_mask


@pytest.fixture
def imported(tmp_path, jcxr_cli):
    """Imports `tmp_path/source`, checks the result, and gives its masks by `structure/id`."""

    def call(layout, *flags, source="source", status=0):
        folder = tmp_path / f"set{len(list(tmp_path.glob('set*')))}"
        result = jcxr_cli("import", layout, tmp_path / source, folder, *flags)
        assert result.status == status, result.err
        assert folder.exists() == (status < 2)
        if status < 2:
            assert jcxr_cli("check", folder).out.endswith("No faults.\n")
        root = folder / "masks"
        paths = {str(path.relative_to(root))[:-4]: path for path in root.rglob("*.png")}
        result.masks = {name: read_mask(str(path)).tolist() for name, path in paths.items()}
        result.folder = folder
        return result

    return call
