import gzip

import numpy as np
import pytest

from tests.support import box, picture, save

SHAPE = 32, 40
NODULE, MASS = box(4, 9, 25, 33, SHAPE), box(6, 20, 22, 28, SHAPE)
# A picture whose pixels are 0.5 mm apart, as Slicer records it: in RAS, then its extent.
REFERENCE = (
    "Segmentation_ConversionParameters:=Smoothing factor|0.5|Some text.&Reference image geometry|"
    "-0.5;0;0;0;0;-0.5;0;0;0;0;1;0;0;0;0;1;0;39;0;31;0;0;|More text.&"
)
OFFSET = "Segmentation_ReferenceImageExtentOffset:=24 4 0"


def segment(index, name, layer, value):
    fields = {"ID": f"Segment_{index}", "Name": name, "Layer": layer, "LabelValue": value}
    return [f"Segment{index}_{key}:={field}" for key, field in fields.items()]


@pytest.fixture
def annotate(tmp_path):
    """Writes layers (H, W) as Slicer does. `start` is the column and row that they are cut at."""
    save(tmp_path / "source/a.png", picture(0, SHAPE))

    def write(layers, *lines, start=(0, 0), space="left-posterior-superior", step=0.5, name="a"):
        height, width = layers[0].shape
        extra = len(layers) > 1
        header = [
            "NRRD0004",
            "type: unsigned char",
            f"dimension: {3 + extra}",
            f"space: {space}",
            f"sizes: {f'{len(layers)} ' * extra}{width} {height} 1",
            f"space directions: {'none ' * extra}({step},0,0) (0,{step},0) (0,0,1)",
            f"kinds: {'list ' * extra}domain domain domain",
            "encoding: gzip",
            f"space origin: ({step * start[0]},{step * start[1]},0)",
            *lines,
        ]
        pixels = gzip.compress(np.uint8(np.dstack(layers)).tobytes())
        path = tmp_path / f"source/{name}.seg.nrrd"
        path.write_bytes("\n".join([*header, "", ""]).encode() + pixels)
        return path

    return write


@pytest.mark.parametrize("layout", ["slicer", "nifti"])
def test_segments_keep_their_names_and_may_overlap(layout, annotate, imported):
    names = [*segment(0, "Nódulo", 0, 3), *segment(1, "Big mass", 1, 3), *segment(2, "Scar", 0, 1)]
    annotate([3 * NODULE, 3 * MASS], *names, REFERENCE)
    expected = {"nódulo/a": NODULE, "big_mass/a": MASS, "scar/a": MASS & False}
    assert imported(layout).masks == {name: mask.tolist() for name, mask in expected.items()}


def test_older_files_have_a_layer_for_each_segment(annotate, imported):
    annotate([NODULE, MASS], "Segment0_Name:=nodule", "Segment1_Name:=mass", name="Segmentation")
    assert imported("slicer").masks == {"nodule/a": NODULE.tolist(), "mass/a": MASS.tolist()}


@pytest.mark.parametrize(
    ("line", "space", "step"),
    [
        (REFERENCE, "left-posterior-superior", 0.5),
        (REFERENCE, "right-anterior-superior", -0.5),
        (OFFSET, "left-posterior-superior", 0.5),
    ],
    ids=["LPS", "RAS", "offset alone"],
)
@pytest.mark.parametrize("rows", [5, 1])
def test_a_cropped_segmentation_is_put_back(line, space, step, rows, annotate, imported):
    lines = *segment(0, "Segment_1", 0, 1), line
    annotate([NODULE[4 : 4 + rows, 24:34]], *lines, start=(24, 4), space=space, step=step)
    expected = box(4, 4 + rows, 25, 33, SHAPE)
    assert imported("slicer", "--labels", "1=nodule").masks == {"nodule/a": expected.tolist()}


def test_a_single_voxel_means_that_nothing_is_marked(annotate, imported):
    annotate([np.zeros((1, 1))], *segment(0, "nodule", 0, 1), step=1)
    assert imported("slicer").masks == {"nodule/a": (NODULE & False).tolist()}


@pytest.mark.parametrize(
    ("layers", "lines", "options", "message"),
    [
        ([2 * NODULE], [], {}, "The label 2 has no name"),
        ([NODULE], [REFERENCE], {"start": (20, 0)}, "marked outside its film"),
        ([NODULE[:20]], [REFERENCE, OFFSET], {}, "origin and its offset disagree"),
        ([NODULE[:20]], [], {}, "its mask is 40x20"),
        ([NODULE[:20]], [REFERENCE], {"step": 0.25}, "its mask is 40x20"),
        ([NODULE], ["Segmentation_SourceRepresentation:=Fractional labelmap"], {}, "fractional"),
        ([NODULE], ["data file: other.raw"], {}, "pixels in another file"),
    ],
)
def test_a_file_that_cannot_be_right(layers, lines, options, message, annotate, imported):
    annotate(layers, *segment(0, "nodule", 0, 1), *lines, **options)
    assert message in imported("slicer", status=2).err


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        (b"90000 90000 1", "past the limit"),
        (b"40 32 7", "holds 7 frames"),
        (b"4 3 1", "more pixels than its header says"),
    ],
)
def test_sizes_are_checked_before_pixels_are_decoded(sizes, message, annotate, imported):
    path = annotate([NODULE], *segment(0, "nodule", 0, 1))
    path.write_bytes(path.read_bytes().replace(b"40 32 1", sizes))
    assert message in imported("slicer", status=2).err
