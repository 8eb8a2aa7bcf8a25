"""Image folders, VOC and COCO."""

import json
import shutil

import numpy as np
import pytest
from models import toy_data
from PIL import Image

from headrace.errors import ProgramError
from headrace.models.catalogue import MODELS
from headrace.models.data import images, parts
from headrace.models.data.boxes import read_scenes
from headrace.models.metrics import area_under_roc, mean_average_precision


def pixels(path):
    return np.asarray(images.read_pictures([path], 512)[0].image())


def test_images_are_read_as_a_viewer_shows_them(tmp_path):
    Image.fromarray(np.array([[0, 0x8000]], "uint16")).save(tmp_path / "deep.png")
    assert pixels(tmp_path / "deep.png").tolist() == [[[0] * 3, [128] * 3]]
    Image.fromarray(np.array([[[9, 9, 9, 0], [9, 9, 9, 255]]], "uint8")).save(tmp_path / "clear.png")
    assert pixels(tmp_path / "clear.png").tolist() == [[[255] * 3, [9] * 3]]
    Image.fromarray(np.array([[0.8]], "float32")).save(tmp_path / "float.tif")
    with pytest.raises(ProgramError, match="32-bit values have no known range"):
        pixels(tmp_path / "float.tif")
    (exif := Image.Exif())[0x0112] = 6
    Image.new("CMYK", (8, 4)).save(tmp_path / "turned.jpg", exif=exif)
    assert pixels(tmp_path / "turned.jpg").shape == (8, 4, 3)


def test_images_that_are_not_kept_are_decoded_again(tmp_path, monkeypatch):
    files = images.image_files(toy_data.stripes(tmp_path, 2))
    kept = images.read_pictures(files, 8)
    monkeypatch.setattr(images, "_KEPT_PIXELS", 2 * 8 * 8)
    dropped = images.read_pictures(files, 8)
    assert [each.kept is None for each in dropped] == [False] * 2 + [True] * 4
    assert [each.image().tobytes() for each in dropped] == [each.image().tobytes() for each in kept]


def test_a_folder_may_hold_other_things(tmp_path):
    folder = toy_data.stripes(tmp_path / "照片 2", 2)
    clean = MODELS["resnet"]().read(folder)
    for name in ("level/Thumbs.db", "level/._0.png", ".git/a.png", "__MACOSX/level/0.png", "README.txt"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("no image")
    (folder / "level" / "more").mkdir()
    (folder / "level" / "1.png").rename(folder / "level" / "more" / "1.PNG")
    assert parts.checksum(MODELS["resnet"]().read(folder)) == parts.checksum(clean)


@pytest.mark.parametrize(("keep", "reason"), [(0, "not an image of a known kind"), (200, "truncated")])
def test_an_unreadable_image_is_named(keep, reason, tmp_path):
    path = toy_data.stripes(tmp_path, 2) / "level" / "1.png"
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(ProgramError, match=rf"level.1.png: the image cannot be read: .*{reason}"):
        MODELS["resnet"]().read(tmp_path)


def test_a_huge_image_is_refused(tmp_path):
    Image.new("1", (10_000, 10_000)).save(tmp_path / "huge.png")
    with pytest.raises(ProgramError, match=r"huge.png: the image cannot be read: .*100000000 pixels"):
        pixels(tmp_path / "huge.png")


def test_a_listed_image_is_named_with_its_line(tmp_path):
    table = toy_data.numbers(tmp_path / "lines", 4)
    (table.parent / "2.png").unlink()
    with pytest.raises(ProgramError, match=r"lines.tsv:4: the image .*2.png cannot be read: No such file"):
        MODELS["crnn"]().read(table)


def test_voc_and_coco_agree_in_all_their_layouts(tmp_path):
    voc, coco = toy_data.voc(tmp_path / "voc", 6), toy_data.coco(tmp_path / "coco", 6)
    expected = read_scenes(voc, 512)
    assert [[(x.label, x.box) for x in scene.things] for scene in expected] == [x for *_, x in toy_data.scenes(6)]

    (voc / "ImageSets" / "Main").mkdir(parents=True)
    (voc / "ImageSets" / "Main" / "train.txt").write_text("\ufeff0\r\n1\r\n\r\n2\r\n3\r\n4\r\n5\r\n", "utf-8")
    for part in ("Annotations", "JPEGImages"):
        shutil.copytree(voc / part, tmp_path / "beside", dirs_exist_ok=True)
    shutil.copytree(coco / "images", tmp_path / "official" / "val2017")
    (tmp_path / "official" / "annotations").mkdir()
    official = tmp_path / "official" / "annotations" / "instances_val2017.json"
    official.write_text((coco / "annotations.json").read_text(), "utf-8-sig")
    for path in (coco, coco / "annotations.json", official, tmp_path / "beside", voc / "ImageSets/Main/train.txt"):
        assert parts.checksum(read_scenes(path, 512)) == parts.checksum(expected)


def test_coco_from_other_tools(tmp_path, capsys):
    expected = read_scenes(path := toy_data.coco(tmp_path, 6) / "annotations.json", 512)
    whole = json.loads(path.read_text())
    for each in whole["annotations"]:
        each["iscrowd"] = "0"
    whole["categories"].append({"id": -1, "name": ""})
    path.write_text(json.dumps(whole))
    assert read_scenes(path, 512) == expected
    whole["categories"][0]["name"], whole["categories"][1]["name"] = "dog ", "dog"
    path.write_text(json.dumps(whole))
    assert {"dog ", "dog"} <= {thing.label for scene in read_scenes(path, 512) for thing in scene.things}
    assert "are read as two classes" in capsys.readouterr().err


def test_a_list_of_voc_may_have_spaces_and_flags(tmp_path):
    expected = read_scenes(toy_data.voc(tmp_path, 2), 512)
    (tmp_path / "Annotations" / "1.xml").rename(tmp_path / "Annotations" / "0 copy.xml")
    (tmp_path / "JPEGImages" / "1.png").rename(tmp_path / "JPEGImages" / "0 copy.png")
    (path := tmp_path / "ImageSets" / "Main" / "train.txt").parent.mkdir(parents=True)
    for text in ("0\n0 copy\n", "0 -1\n0 copy  1\n"):
        path.write_text(text)
        assert parts.checksum(read_scenes(path, 512)) == parts.checksum(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<annotation>\n<object></annotation>", r"0.xml:2: the XML cannot be read"),
        ("<a><object><name>x</name></object></a>", "0.xml: object 1 should have a box of four numbers"),
        ("<a><object/></a>", "0.xml: object 1 has no name"),
        (
            "<a><object><name>x</name><bndbox><xmin>9</xmin><ymin>1</ymin><xmax>3</xmax><ymax>5</ymax></bndbox></object></a>",
            r"0.xml: the box of x, from \(8, 0\) to \(3, 5\), covers none of the 48x40 image",
        ),
    ],
)
def test_a_bad_annotation_of_voc_is_named(text, message, tmp_path):
    (toy_data.voc(tmp_path, 2) / "Annotations" / "0.xml").write_text(text)
    with pytest.raises(ProgramError, match=message):
        read_scenes(tmp_path, 512)


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("annotations", {"category_id": 99}, r"annotations\[1\]: there is no category_id 99"),
        ("annotations", {"bbox": [1, 2, "x", 4]}, r"annotations\[1\]: it should have a box of four numbers"),
        ("images", {"file_name": "gone.png"}, r"images\[1\]: cannot find the image gone.png"),
        (
            "images",
            {"width": 480, "height": 400},
            r"images\[1\]: its boxes are for an image of 480x400, but .* is 48x40",
        ),
        ("images", {"id": 0}, r"images\[1\]: 1.png has the id 0, and so has 0.png"),
        ("categories", {"id": []}, "this is not in COCO's form"),
    ],
)
def test_a_bad_annotation_of_coco_is_named(part, change, message, tmp_path):
    whole = json.loads((path := toy_data.coco(tmp_path, 6) / "annotations.json").read_text())
    whole[part][1].update(change)
    path.write_text(json.dumps(whole))
    with pytest.raises(ProgramError, match=message):
        read_scenes(path, 512)


def test_varied_boxes_stay_on_their_objects(tmp_path):
    recipe, random = MODELS["ssd"](size=96), np.random.default_rng(0)
    recipe.fit(scenes := recipe.read(toy_data.voc(tmp_path, 40)))
    feed = recipe.training_feed(scenes, random)
    owners = np.repeat(range(40), feed["boxes"].recursive_sequence_lengths()[0])
    assert len(owners) > 35
    for owner, box, [label] in zip(owners, np.array(feed["boxes"]), np.array(feed["labels"])):
        left, top, right, bottom = np.round(box * 96).astype(int)
        is_bright = feed["image"][owner, top:bottom, left:right, int(recipe.classes[label - 1] == "disc")] > 145
        assert is_bright.mean() > 0.72  # a disc fills 0.785 of its box


def test_metrics_by_hand():
    box, other = [0.1, 0.1, 0.4, 0.4], [0.6, 0.6, 0.9, 0.9]
    truth = [np.array([[0, 0, *box], [0, 0, *other]]), np.array([[0, 1, *box]]), np.zeros((0, 6))]
    found = [np.array([[0, 0.9, *box], [0, 0.5, *other]]), np.array([[0, 0.8, *box]]), np.array([[0, 0.7, *box]])]
    assert mean_average_precision(found, truth, 1) == pytest.approx((1 + 2 / 3) / 2)
    assert mean_average_precision([np.zeros((0, 6))] * 3, truth, 1) == 0
    missed_class = [np.array([[0, 0, *box], [1, 0, *other]])]
    assert mean_average_precision([np.array([[0, 0.9, *box]])], missed_class, 2) == 0.5
    assert area_under_roc(np.array([1, 2, 2, 3]), np.array([False, False, True, True])) == 3.5 / 4
    assert area_under_roc(np.array([1, 2]), np.array([True, True])) is None
