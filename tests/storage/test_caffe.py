import numpy as np
import pytest
from storage.stores import contents, fill, main

from headrace import caffe, fluid
from headrace.errors import ProgramError

DENSE = """layer { name: "fc" type: "InnerProduct" bottom: "x" top: "y"
    inner_product_param { num_output: 2 weight_filler { type: "gaussian" } } }"""
DEPLOY = 'layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 1 dim: 3 } } }' + DENSE
TRAIN = (
    'layer { name: "x" type: "DummyData" top: "x" dummy_data_param { shape { dim: 1 dim: 3 } '
    "data_filler { value: 1 } } }"
    + DENSE
    + 'layer { name: "loss" type: "Reduction" bottom: "y" top: "loss" loss_weight: 1 }'
)


def weights(net):
    return net.params["fc"][0].data.tolist()


def test_a_net_is_read_saved_and_converted(url):
    fill(url, {"deploy.prototxt": DEPLOY})
    net = caffe.Net(f"{url}/deploy.prototxt", caffe.TEST)
    net.save(f"{url}/w.caffemodel")
    net.save_hdf5(f"{url}/w.h5")
    for name in ("w.caffemodel", "w.h5"):
        assert weights(caffe.Net(f"{url}/deploy.prototxt", f"{url}/{name}", caffe.TEST)) == weights(net)
    command = ["convert", f"{url}/deploy.prototxt", f"{url}/w.caffemodel", "--to", "fluid", "-o", f"{url}/out"]
    main(command)
    program, [feed], fetches = fluid.io.load_inference_model(f"{url}/out", executor := fluid.Executor())
    [result] = executor.run(program, {feed: np.ones((1, 3), "float32")}, fetches)
    np.testing.assert_allclose(result[0], np.sum(weights(net), 1), rtol=1e-5)
    with pytest.raises(SystemExit, match="is not an empty folder"):
        main(command)
    with pytest.raises(SystemExit, match="0"):
        main(["check", f"{url}/deploy.prototxt"])


@pytest.mark.parametrize("form", ["BINARYPROTO", "HDF5"])
def test_snapshots(url, monkeypatch, form):
    settings = 'base_lr: 0.1 momentum: 0.5 lr_policy: "fixed" snapshot: 2'
    solver = f'net: "{url}/train.prototxt" snapshot_prefix: "{url}/s/net" snapshot_format: {form} {settings}'
    fill(url, {"train.prototxt": TRAIN, "solver.prototxt": solver})
    monkeypatch.setenv("HEADRACE_ALLOW_URLS", f"memory://other, {url}")
    first, second = (caffe.get_solver(f"{url}/solver.prototxt") for _ in range(2))
    first.step(3)
    model, state = contents(f"{url}/s")
    monkeypatch.delenv("HEADRACE_ALLOW_URLS")
    second.restore(f"{url}/s/{state}")
    second.step(1)
    assert weights(second.net) == weights(first.net)

    fill(".", {state: contents(f"{url}/s")[state]})
    with pytest.raises(ProgramError, match=f"cannot use {url}/s/{model}: .*HEADRACE_ALLOW_URLS"):
        second.restore(state)


def data_layer(kind, parameters):
    fill(".", {"net.prototxt": f'layer {{ name: "d" type: "{kind}" top: "data" top: "label" {parameters} }}'})
    return caffe.Net("net.prototxt", caffe.TEST)


def test_lists_images_and_hdf5_files(url, monkeypatch):
    cv2, h5py = pytest.importorskip("cv2"), pytest.importorskip("h5py")
    with h5py.File("a.h5", "w") as file:
        file["data"], file["label"] = [[5.0]], [6.0]
    image = cv2.imencode(".png", np.full((2, 2, 3), 7, np.uint8))[1].tobytes()
    mean = caffe.io.array_to_blobproto(np.ones((1, 3, 2, 2))).SerializeToString()
    fill(url, {"a.png": image, "images": "a.png 4\r\n", "mean": mean, "files": f"{url}/a.h5", **contents(".")})
    monkeypatch.setenv("HEADRACE_ALLOW_URLS", url)
    images = f'image_data_param {{ source: "{url}/images" root_folder: "{url}/" batch_size: 1 }}'
    for net, expected in [
        (data_layer("ImageData", f'{images} transform_param {{ mean_file: "{url}/mean" }}'), [6, 4]),
        (data_layer("HDF5Data", f'hdf5_data_param {{ source: "{url}/files" batch_size: 1 }}'), [5, 6]),
    ]:
        assert [net.forward()[name].mean() for name in ("data", "label")] == expected
    with pytest.raises(ProgramError, match="LMDB needs a local folder"):
        data_layer("Data", f'data_param {{ source: "{url}/db" backend: LMDB batch_size: 1 }}')


@pytest.mark.parametrize("name", ["memory://a/other/x", "memory://a/mine2/x", "memory://a/mine/../x"])
def test_a_file_does_not_choose_whom_to_connect_to(monkeypatch, name):
    monkeypatch.setenv("HEADRACE_ALLOW_URLS", "memory://a/mine,")
    fill(".", {"list": name, "split": name.removeprefix("memory:/")})
    for field in ("net", "train_net", "test_net", "weights", "snapshot_prefix"):
        fill(".", {"solver": f'{field}: "{name}"'})
        with pytest.raises(ProgramError, match="HEADRACE_ALLOW_URLS"):
            caffe.get_solver("solver")
    for kind, parameters in [
        ("ImageData", f'image_data_param {{ source: "{name}" batch_size: 1 }}'),
        ("ImageData", 'image_data_param { source: "list" batch_size: 1 }'),
        ("ImageData", 'image_data_param { source: "split" root_folder: "memory:/" batch_size: 1 }'),
        ("ImageData", f'image_data_param {{ source: "list" batch_size: 1 }} transform_param {{ mean_file: "{name}" }}'),
        ("HDF5Data", 'hdf5_data_param { source: "list" batch_size: 1 }'),
    ]:
        with pytest.raises(ProgramError, match="HEADRACE_ALLOW_URLS"):
            data_layer(kind, parameters).forward()
