import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from headrace.errors import ProgramError
from headrace.program.caffe.blobs import encode_blob

pytestmark = pytest.mark.usefixtures("image_files")

WINDOWS = "# 0\n0.png\n3\n6\n8\n2\n5 0.9 1 2 4 5\n7 0.4 0 0 1 1\n# 1\n1.png\n3 6 8\n1\n9 0.1 4 0 7 3\n"


@pytest.fixture
def window_net(net_of):
    def build(fields="", transform="crop_size: 4", windows=WINDOWS):
        Path("windows.txt").write_text(windows)
        source = f'window_data_param {{ source: "windows.txt" batch_size: 4 bg_threshold: 0.3 {fields} }}'
        return net_of("WindowData", f"{source} transform_param {{ {transform} }}")

    return build


def test_background_comes_before_objects(pixels, window_net):
    Path("mean").write_bytes(encode_blob(pixels[4:]))
    found = window_net(transform='crop_size: 4 scale: 2 mean_file: "mean"').forward()
    assert found["label"].tolist() == [0, 0, 0, 5]
    windows = np.array([pixels[1, :, :4, 4:]] * 3 + [pixels[0, :, 2:, 1:5]], float)
    assert_array_equal(found["data"], 2 * (windows - pixels[4, :, 1:5, 2:6]))


def test_context_outside_the_image_is_zero_and_mirrored_too(pixels, window_net, passes):
    windows = "# 0\n0.png\n3 6 8 1\n1 1 0 0 3 3"  # it grows to span -1 to 5, which is 7 pixels
    net = window_net("fg_fraction: 1 context_pad: 1", "crop_size: 7 mirror: true mean_value: 3", windows)
    wanted = np.pad(pixels[0, :, :6, :6] - np.float32(3), [(0, 0), (1, 0), (1, 0)])
    assert {each.tobytes() for each in passes(net, 4)[0]} == {wanted.tobytes(), wanted[..., ::-1].tobytes()}


def test_cached_images_are_read_once(window_net, passes):
    net = window_net("cache_images: true")
    os.remove("0.png")
    assert passes(net, 8)[1] == [0, 0, 0, 5] * 8


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (" 7 3\n", "", "windows.txt:9: this entry is cut off"),
        ("1.png", "lost.png", "windows.txt:10: Could not open or find file lost.png"),
        ("0 7 3", "0 8 3", r"the window \[4, 0, 8, 3\] is not inside 1.png"),
        ("0.9", "0.4", "no window with an overlap of fg_threshold or more"),
        ("5 0.9", "0 0.9", "has a label below 1"),
    ],
)
def test_bad_window_files_are_named(old, new, message, window_net):
    with pytest.raises(ProgramError, match=message):
        window_net(windows=WINDOWS.replace(old, new))


RECORD = """
import caffe, glob, numpy
for path in glob.glob("case*.prototxt"):
    net = caffe.Net(path, caffe.TEST)
    numpy.save(path, net.forward()["data"])
"""


def test_warps_are_those_of_real_caffe(window_net, real_caffe):
    random, ours = np.random.default_rng(0), []
    for case in range(40):
        (x1, x2), (y1, y2) = np.sort(random.integers(8, size=2)), np.sort(random.integers(6, size=2))
        windows = f"# 0\n0.png\n3 6 8 2\n1 1 {x1} {y1} {x2} {y2}\n0 0 {y1} {y1} {y2} {y2}"
        fields = f'context_pad: {case % 4} crop_mode: "{("warp", "square")[case % 3 == 0]}"'
        ours.append(window_net(fields, f"crop_size: {9 + case % 7} mean_value: 9", windows).forward()["data"])
        os.rename("windows.txt", f"{case}.txt")
        Path(f"case{case}.prototxt").write_text(Path("net.prototxt").read_text().replace("windows.txt", f"{case}.txt"))
    real_caffe("python", "-c", RECORD)
    for case, data in enumerate(ours):
        assert_allclose(data, np.load(f"case{case}.prototxt.npy"), atol=1)  # versions of OpenCV round differently
