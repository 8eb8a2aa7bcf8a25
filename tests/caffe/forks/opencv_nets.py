"""Small nets, and what a script sees of them. Run this to record what the OpenCV of OPENCV4_PYTHON shows."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_name("opencv4.npz")


def layer(name, kind, bottoms, fields="", top=None):
    return (
        f'layer {{ name: "{name}" type: "{kind}" bottom: {bottoms.split()} top: {(top or name).split()} {fields} }}\n'
    )


def convolution(name, bottom, count, stride=1):
    fields = f"convolution_param {{ num_output: {count} kernel_size: 3 pad: 1 stride: {stride} }}"
    return layer(name, "Convolution", bottom, fields)


def _head(bottom, priors, fields):
    text = layer(f"{bottom}_priors", "PriorBox", f"{bottom} data", f"prior_box_param {{ {fields} }}")
    for part, width in ("loc", 4), ("conf", 3):
        text += convolution(f"{bottom}_{part}0", bottom, priors * width)
        text += layer(f"{bottom}_{part}1", "Permute", f"{bottom}_{part}0", "permute_param { order: [0, 2, 3, 1] }")
        text += layer(f"{bottom}_{part}", "Flatten", f"{bottom}_{part}1")
    return text


def _inputs(**shapes):
    return "".join(f'input: "{name}" input_shape {{ dim: {shape} }}\n' for name, shape in shapes.items())


_VARIANCES = "variance: [0.1, 0.1, 0.2, 0.2]"
_DETECTIONS = """num_classes: 3 share_location: true background_label_id: 0 code_type: CENTER_SIZE keep_top_k: 40
    confidence_threshold: 0.45 clip: true nms_param { nms_threshold: 0.6 top_k: 30 eta: 0.5 }"""

NETS = {
    "ssd": _inputs(data=[1, 3, 16, 16])
    + convolution("fine", "data", 4, 2)
    + layer("norm", "Normalize", "fine", "norm_param { across_spatial: false channel_shared: false }")
    + convolution("coarse", "fine", 4, 2)
    + _head("norm", 4, f"min_size: 4.7 max_size: 9.5 aspect_ratio: 2 img_size: 99 {_VARIANCES}")
    + _head("coarse", 2, f"min_size: 9 aspect_ratio: 3 flip: false clip: false step: 6 {_VARIANCES}")
    + layer("loc", "Concat", "norm_loc coarse_loc")
    + layer("conf", "Concat", "norm_conf coarse_conf")
    + layer("priors", "Concat", "norm_priors coarse_priors", "concat_param { axis: 2 }")
    + layer("rows", "Reshape", "conf", "reshape_param { shape { dim: [0, -1, 3] } }")
    + layer("chances", "Softmax", "rows", "softmax_param { axis: 2 }")
    + layer("flat", "Flatten", "chances")
    + layer("found", "DetectionOutput", "loc flat priors", f"detection_output_param {{ {_DETECTIONS} }}"),
    "mixed": _inputs(data=[1, 3, 9, 9], regions=[1, 5])
    + convolution("conv", "data", 6)
    + layer("relu", "ReLU", "conv", top="conv")
    + layer("mix", "ShuffleChannel", "conv", "shuffle_channel_param { group: 3 }")
    + layer("mean", "Pooling", "mix", "pooling_param { pool: AVE global_pooling: true }")
    + layer("zoom", "Interp", "mix", "interp_param { zoom_factor: 2 }")
    + layer("halves", "Slice", "zoom", "slice_param { slice_point: 2 }", top="first second")
    + layer("end", "ROIPooling", "second regions", "roi_pooling_param { pooled_h: 2 pooled_w: 3 spatial_scale: 0.5 }")
    + layer("end", "Reshape", "mean", "reshape_param { shape { dim: -1 } }", top="vector"),
}


def images(*shape):
    return np.random.RandomState(0).randint(0, 256, shape).astype("uint8")


def write_files(name, folder):
    from headrace import caffe

    (folder / f"{name}.prototxt").write_text(NETS[name])
    net, random = caffe.Net(folder / f"{name}.prototxt", caffe.TEST), np.random.RandomState(0)
    for blob in (blob for blobs in net.params.values() for blob in blobs):
        blob.data[...] = random.normal(0, 0.25, blob.shape)
    net.save(folder / f"{name}.caffemodel")


def observe(name, read, folder):
    net = read(f"{folder}/{name}.prototxt", f"{folder}/{name}.caffemodel")
    seen = {"names": net.getLayerNames(), "types": net.getLayerTypes(), "ends": net.getUnconnectedOutLayers()}
    if name == "ssd":
        for case, scale in ("many", 1 / 64), ("few", 1 / 4000):
            net.setInput(images(2, 3, 12, 20), scalefactor=scale, mean=(104, 117, 123))
            seen[case] = net.forward()
    else:
        net.setInput(images(2, 3, 5, 4), "data", 0.01, 128)
        net.setInput(np.array([[1, 2, 0, 9, 11], [0, 0, 3, 13, 16]], "float32"), "regions")
        names = ["conv", "relu", "halves", *net.getUnconnectedOutLayersNames()]
        seen |= dict(zip(names, net.forward(names)))
        seen["weights"] = net.getParam("conv", 0)
    return {f"{name}.{key}": np.asarray(value) for key, value in seen.items()}


if __name__ == "__main__":
    if sys.argv[1:]:
        import cv2

        seen = [observe(name, cv2.dnn.readNetFromCaffe, sys.argv[1]) for name in NETS]
        np.savez_compressed(RECORDED, **{key: value for each in seen for key, value in each.items()})
    else:
        with tempfile.TemporaryDirectory() as temporary:
            for name in NETS:
                write_files(name, Path(temporary))
            subprocess.run([os.environ["OPENCV4_PYTHON"], __file__, temporary], check=True)
