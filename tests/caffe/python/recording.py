"""Uses of pycaffe that run on the original and on headrace. `$CAFFE_PYTHON` runs this file to record the original.

Each takes the module `caffe` and a folder to write in, and returns arrays by name.
"""

import importlib
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

RECORDED = Path(__file__).with_name("recorded.npz")

MEAN = np.array([104.0, 117.0, 123.0])
DEPLOY = """
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: 4 dim: 3 dim: 8 dim: 8 } } }
layer { name: "score" type: "InnerProduct" bottom: "data" top: "score" inner_product_param { num_output: 3 } }
"""


def noise(*shape):
    return np.random.RandomState(sum(shape)).rand(*shape).astype(np.float32)


def picture(folder, mode):
    path = str(folder / (mode + ".png"))
    rgba = Image.fromarray((noise(13, 17, 4) * 255).astype(np.uint8))
    rgba.convert(mode).save(path)
    return path


def trained(caffe, folder):
    prototxt, weights = str(folder / "deploy.prototxt"), str(folder / "net.caffemodel")
    Path(prototxt).write_text(DEPLOY)
    net = caffe.Net(prototxt, caffe.TEST)
    net.params["score"][0].data[...] = (noise(3, 192) - 0.5) / 100
    net.save(weights)
    return prototxt, weights


def as_array(message):
    return np.frombuffer(message.SerializeToString(), np.uint8)


def loading(caffe, folder):
    modes = [(mode, color) for mode in ("RGB", "RGBA", "L") for color in (True, False)]
    return {f"{mode} {color}": caffe.io.load_image(picture(folder, mode), color) for mode, color in modes}


def resizing(caffe, folder):
    return {
        f"{channels} {size} {order}": caffe.io.resize_image(noise(11, 13, channels) * 300 - 50, size, order)
        for channels in (1, 3, 4)
        for size in [(3, 5), (14, 6), (1, 1)]
        for order in (0, 1, 3)
    }


def transforming(caffe, folder):
    results = {"crops": caffe.io.oversample([noise(6, 7, 2), noise(6, 7, 2) + 1], (3, 4))}
    for name, mean in ("channels", MEAN), ("image", noise(3, 5, 6) * 100):
        transformer = caffe.io.Transformer({"data": (1, 3, 5, 6)})
        transformer.set_transpose("data", (2, 0, 1))
        transformer.set_channel_swap("data", (1, 2, 0))
        transformer.set_raw_scale("data", 255)
        transformer.set_mean("data", mean)
        transformer.set_input_scale("data", 0.1)
        results[name] = transformer.preprocess("data", noise(9, 7, 3))
        results[name + " back"] = transformer.deprocess("data", noise(1, 3, 5, 6))
    return results


def converting(caffe, folder):
    io, values = caffe.io, noise(2, 3, 4).transpose(1, 2, 0)
    blob, vector = io.array_to_blobproto(values, -values), io.arraylist_to_blobprotovector_str([values, values[0]])
    floats, pixels = io.array_to_datum(values, -3), io.array_to_datum((values * 255).astype(np.uint8))
    legacy = io.caffe_pb2.BlobProto(num=1, channels=2, height=1, width=2, data=[1, 2, 3, 4])
    return {
        "blob": as_array(blob),
        "data": io.blobproto_to_array(blob),
        "diff": io.blobproto_to_array(blob, return_diff=True),
        "legacy": io.blobproto_to_array(legacy),
        "vector": np.frombuffer(vector, np.uint8),
        "second": io.blobprotovector_str_to_arraylist(vector)[1],
        "floats": as_array(floats),
        "floats back": io.datum_to_array(floats),
        "pixels": as_array(pixels),
        "pixels back": io.datum_to_array(pixels),
    }


def specifying(caffe, folder):
    L, P, n = caffe.layers, caffe.params, caffe.NetSpec()
    n.data, n["label/0"] = L.Data(source="db", backend=P.Data.LMDB, transform_param={"mean_value": [1, 2.5]}, ntop=2)
    rates = [{"lr_mult": 1}, {"lr_mult": 2, "decay_mult": 0}]
    n.conv = L.Convolution(n.data, kernel_size=3, num_output=np.int64(4), param=rates, weight_filler={"std": 0.01})
    n.relu = L.ReLU(n.conv, in_place=True, include={"phase": caffe.TEST})
    left, right = L.Slice(L.Pooling(n.relu, pool=P.Pooling.AVE, global_pooling=1), ntop=2, slice_point=2)
    n.sum = L.Eltwise(L.TanH(L.TanH(right, in_place=True)), L.TanH(left), coeff=[1, -1], name="renamed")
    n.alias = n.conv
    n.silence = L.Silence(n["label/0"], ntop=0)
    n.loss = L.Python(n.sum, module="m", param_str="{}", loss_weight=1, propagate_down=[True], top="extra")
    n.conv.fn.params["bias_term"] = False
    return {"named": as_array(n.to_proto()), "top": as_array(n.sum.to_proto()), "tops": as_array(caffe.to_proto(right))}


def aligning(caffe, folder):
    L, coord_map = caffe.layers, importlib.import_module(caffe.__name__ + ".coord_map")
    data = L.Input(shape={"dim": [1, 1, 32, 32]})
    conv = L.ReLU(L.Convolution(data, kernel_size=[3, 5], pad=20, dilation=2))
    pool = L.Pooling(conv, kernel_size=2, stride=2)
    up = L.Deconvolution(pool, convolution_param={"kernel_size": 4, "stride": 2})
    cropped, side = coord_map.crop(up, data), L.Convolution(data, kernel_size=7, stride=3)
    maps = {"down": (data, pool), "across": (side, up), "cropped": (cropped, conv)}
    results = {name: np.hstack(coord_map.coord_map_from_to(*tops)) for name, tops in maps.items()}
    return dict(results, net=as_array(cropped.to_proto()))


def classifying(caffe, folder):
    net = caffe.Classifier(*trained(caffe, folder), (11, 10), MEAN, 0.5, 255, (2, 1, 0))
    images = [noise(13, 17, 3), noise(6, 9, 3)]
    if caffe.__name__ == "caffe":  # under Python 3, the original fails to average its crops
        crops = caffe.io.oversample([caffe.io.resize_image(each, (11, 10)) for each in images], (8, 8))
        items = np.array([net.transformer.preprocess("data", each) for each in crops])
        averaged = net.forward_all(data=items)["score"].reshape(2, 10, 3).mean(1)
    else:
        averaged = net.predict(images)
    return {"centre": net.predict(images, oversample=False), "averaged": averaged}


class FloatSliced(np.ndarray):
    """The original's Detector slices with floats, as NumPy once allowed."""

    def __getitem__(self, slices):
        return np.asarray(self)[tuple(slice(int(each.start), int(each.stop)) for each in slices)]


def detecting(caffe, folder):
    windows = np.array([[0, 0, 6, 9], [4, 5, 9, 11], [5, 2, 13, 17]])
    net = caffe.Detector(*trained(caffe, folder), mean=MEAN, raw_scale=255, channel_swap=(2, 1, 0))
    found = net.detect_windows([(picture(folder, "RGB"), windows), (picture(folder, "L"), windows[1:])])
    results = {key: np.array([each[key] for each in found]) for key in ("window", "prediction")}
    net.configure_crop(2)
    return dict(results, context=np.array([net.crop(noise(13, 17, 3).view(FloatSliced), each) for each in windows]))


USES = [loading, resizing, transforming, converting, specifying, aligning, classifying, detecting]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        done = {use.__name__: use(importlib.import_module("caffe"), Path(scratch)) for use in USES}
    np.savez_compressed(RECORDED, **{f"{use}: {name}": x for use in done for name, x in done[use].items()})
