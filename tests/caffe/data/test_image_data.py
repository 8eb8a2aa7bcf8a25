import os
from pathlib import Path

import cv2
import pytest
from numpy.testing import assert_array_equal

from headrace.errors import ProgramError

pytestmark = pytest.mark.usefixtures("image_files")


@pytest.fixture
def image_net(net_of):
    return lambda fields="": net_of("ImageData", f'image_data_param {{ source: "list.txt" {fields} }}')


@pytest.mark.parametrize("root", ["my images/", "my images"])
def test_an_untidy_list_reads_like_a_clean_one(root, pixels, image_net, passes):
    os.mkdir("my images")
    for at, name in enumerate(["a  b 1.png", "café 猫.png", "c.png"]):
        os.rename(f"{at}.png", f"my images/{name}")
    Path("list.txt").write_bytes("\ufeffa  b 1.png 7\r\n\r\n café 猫.png\t-1 \r\nc.png   2.0".encode())
    data, labels = passes(image_net(f'root_folder: "{root}" batch_size: 2'), 2)
    assert labels == [7, -1, 2, 7]
    assert_array_equal(data, pixels[[0, 1, 2, 0]])


@pytest.mark.parametrize(
    "text",
    [
        "a/b, 1.png,7\n1.png,2\n",
        "a/b, 1.png; 7;;\r\n;;;\r\n1.png; 2;;\r\n",
        '"a/b, 1.png","7"\n"1.png"\t2\n',
        "\ufeffa\\b, 1.png 7\r\n\ufeff.\\1.png 2\r\n",
    ],
)
def test_lists_from_spreadsheets_and_windows(text, pixels, image_net, passes):
    os.renames("0.png", "a/b, 1.png")
    Path("list.txt").write_bytes(text.encode())
    data, labels = passes(image_net(), 2)
    assert labels == [7, 2]
    assert_array_equal(data, pixels[:2])


def test_a_list_may_have_no_labels(pixels, image_net, passes):
    Path("list.txt").write_text("3.png\n1.png\n")
    data, labels = passes(image_net(), 2)
    assert labels == [0, 0]
    assert_array_equal(data, pixels[[3, 1]])


def test_gray_and_resized(image_net):
    data = image_net("is_color: false new_height: 3 new_width: 5").forward()["data"]
    assert_array_equal(data, [[cv2.resize(cv2.imread("0.png", cv2.IMREAD_GRAYSCALE), (5, 3))]])


def test_each_round_is_shuffled_anew(pixels, image_net, passes):
    data, labels = passes(image_net("shuffle: true batch_size: 3"), 5)
    rounds = {tuple(labels[at : at + 5]) for at in (0, 5, 10)}
    assert len(rounds) == 3
    assert all(sorted(each) == [0, 1, 2, 3, 4] for each in rounds)
    assert_array_equal(data, pixels[list(map(int, labels))])


def test_rand_skip(image_net, log):
    starts = [image_net("rand_skip: 100").forward()["label"].item() for _ in range(4)]
    assert starts == [int(line.split()[2]) % 5 for line in log.messages if line.startswith("Skipping first")]
    assert any(starts)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"0.png 0\n\nlost.png 1", "list.txt:3: Could not open or find file lost.png"),
        (b"0.png 0\nlist.txt 1", r"Could not decode list.txt \(list.txt:2\)"),
        (b"0.png 0\nsmall.png 1", r"small.png \(list.txt:2\) is 3x2x8, but 0.png \(list.txt:1\)"),
        (b"0.png 0\n1.png", "list.txt:2: '1.png' does not end in a label"),
        (b"path,label\n0.png,0", "list.txt:1: 'path,label' does not end in a label.*\nhint: if it is a title"),
        (b",,\n", "list.txt is empty"),
        (b"0.png 0.5", "list.txt:1: the label 0.5 is not a whole number"),
        (b"\r\n", "list.txt is empty"),
        ("0.png 0".encode("utf-16"), "list.txt is not UTF-8 text"),
    ],
)
def test_bad_lists_are_named(text, message, image_net):
    cv2.imwrite("small.png", cv2.imread("0.png")[:2])
    Path("list.txt").write_bytes(text)
    with pytest.raises(ProgramError, match=message):
        image_net("batch_size: 2")
