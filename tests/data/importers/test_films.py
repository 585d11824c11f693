import json

import pytest

from jcxr import InputError
from jcxr.data.importers.films import FilmFinder, has_upload_prefix
from tests.support import box, picture, save

UUID = "0b1c2d3e-1111-2222-3333-444455556666"


def films_in(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return FilmFinder(folder)


@pytest.mark.parametrize(
    ("name", "film"),
    [
        ("a.png", "a.png"),
        ("images/A.JPG", "a.png"),
        ("C:\\Users\\kim\\export\\a.png", "a.png"),
        ("/home/kim/export/p1/chest.png", "p1/chest.png"),
        ("p2/images/chest.png", "p2/chest.png"),
        ("images/only.png", "p2/only.png"),
        ("cafe\u0301.png", "caf\u00e9.png"),
        ("images/1a2b3c4d-a.png", "a.png"),
        ("images\\1/1a2b3c4d__only.png", "p2/only.png"),
        (f"/data/upload/3/{UUID}-only.png", "p2/only.png"),
        ("..\\..\\media\\upload\\4\\12345678-a.png", "a.png"),
        ("/data/upload/3/1a2b3c4d-my_film_2.png", "my film (2).png"),
        ("/data/local-files/?d=scans%5Cp1%5Cchest.png", "p1/chest.png"),
        ("http://localhost:8080/data/local-files/?d=p2/chest.png", "p2/chest.png"),
        ("https://example.org/p1/chest.png?signature=a/b.png", "p1/chest.png"),
        ("s3://bucket/my%20film%20(2).png", "my film (2).png"),
        ("100%25.png", "100%25.png"),
        ("deadbeef-b.png", "deadbeef-b.png"),
    ],
)
def test_a_name_finds_its_film(name, film, tmp_path):
    names = "a.png", "b.png", "deadbeef-b.png", "100%25.png", "my film (2).png", "caf\u00e9.png"
    films = films_in(tmp_path, *names, "p1/chest.png", "p2/chest.png", "p2/only.png")
    assert films.find(name) == tmp_path / film


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("p1/only.png", "lies in another folder"),
        ("/home/kim/p3/only.png", "lies in another folder"),
        ("p1/2020/deep.png", "lies in another folder"),
        ("p1/a.png", "lies in another folder"),
        ("p1/1a2b3c4d-only.png", "lies in another folder"),
        ("/data/local-files/?d=p1%2Fonly.png", "lies in another folder"),
        ("20200131-a.png", "There is no film"),
        ("chest.png", "may be"),
        ("/data/upload/1/1a2b3c4d-chest.png", "may be"),
    ],
)
def test_a_name_that_is_contradicted_or_ambiguous_finds_none(name, message, tmp_path):
    names = "a.png", "p1/chest.png", "p2/chest.png", "p2/only.png", "p2/2020/deep.png"
    with pytest.raises(InputError, match=message):
        films_in(tmp_path, *names).find(name)


@pytest.mark.parametrize(("own", "other"), [("p01", "p02"), ("caseA", "caseB"), ("kim", "lopez")])
def test_the_films_own_folder_may_contradict_a_name(own, other, tmp_path):
    films_in(tmp_path, "lopez/chest.png")
    films = films_in(tmp_path / own, "chest.png")
    assert films.find(f"/elsewhere/{own}/chest.png") == tmp_path / own / "chest.png"
    with pytest.raises(InputError, match="lies in another folder"):
        films.find(f"{other}/chest.png")


def test_eight_decimal_digits_are_a_prefix_only_among_uploads(tmp_path):
    assert has_upload_prefix(["images/12345678-a.png", "images/1a2b3c4d-b.png"])
    assert not has_upload_prefix(["images/12345678-a.png", "b.png"])
    assert films_in(tmp_path, "a.png").find("12345678-a.png", among_uploads=True).name == "a.png"


@pytest.mark.parametrize("layout", ["via", "coco", "labelme", "cvat", "labelmap"])
def test_no_layout_puts_labels_on_another_patients_film(layout, imported, tmp_path):
    save(tmp_path / "films/lopez/chest.png", picture(0))
    save(tmp_path / "source/kim/chest.png", box(2, 9, 2, 9))
    name = "kim/chest.png"
    shape = {"label": "nodule", "points": [[2, 2], [9, 2], [9, 9]]}
    documents = {
        "via": {"x": {"filename": name, "regions": []}},
        "coco": {"images": [{"id": 1, "file_name": name}], "categories": [], "annotations": []},
        "labelme": {"imagePath": "chest.png", "shapes": [shape]},
    }
    (tmp_path / "source/kim/chest.json").write_text(json.dumps(documents.get(layout)))
    (tmp_path / "source/x.xml").write_text(f'<annotations><image name="{name}"/></annotations>')
    result = imported(layout, "--images", tmp_path / "films", status=2)
    assert "There is no film kim/chest" in result.err
