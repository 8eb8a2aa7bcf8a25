"""One contender of `inference.py` or `export.py`: `with_engines.py ENGINE MODEL FEED RESULT THREADS`.

For each number of seconds that it reads, it runs the model for that long and prints the median time.
"""

import sys
import time
from pathlib import Path

import numpy as np


def padded(feed):
    """The feed for ONNX's engines, and what takes their result back to rows. Neither is timed."""
    if "ids.offsets" not in feed:
        return feed, lambda result: result
    lengths = np.diff(feed["ids.offsets"])
    is_word = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(is_word.shape, "int64")
    ids[is_word] = feed["ids"][:, 0]
    return {"ids": ids.T.copy(), "lengths": lengths.astype("int32")}, lambda result: result.swapaxes(0, 1)[is_word]


def with_headrace(path, feed, threads):
    import headrace

    model = headrace.load(path, threads=threads)
    if "ids.offsets" in feed:
        sequences = headrace.Sequences(feed["ids"], [feed["ids.offsets"]])
        return lambda: model(sequences), lambda result: result.rows
    return lambda: model(**feed), first_array


def first_array(result):
    """Of several outputs, or of sequences."""
    return first_array(result[0]) if isinstance(result, tuple) else result


def with_ncnn(path, feed, threads):
    """In float32 throughout. It takes one image, without a batch axis."""
    import ncnn

    net, [images] = ncnn.Net(), feed.values()
    net.opt.num_threads = threads
    for option in ("vulkan_compute", "fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    assert net.load_param(f"{path}.param") == net.load_model(f"{path}.bin") == 0
    image = ncnn.Mat(images[0]).clone()

    def call():
        with net.create_extractor() as extractor:
            extractor.input("in0", image)
            return extractor.extract("out0")[1]

    return call, np.array


def with_onnxruntime(path, feed, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session, (feed, unpad) = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]), padded(feed)
    return lambda: session.run(None, feed)[0], unpad


def with_openvino(path, feed, threads):
    """It is told the shapes, which it needs for its best speed."""
    sys.modules["openvino.tools.ovc"] = None  # which reports its use over the network
    import openvino

    core, (feed, unpad) = openvino.Core(), padded(feed)
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in feed.items()})
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(feed, share_inputs=True, share_outputs=True)[0], unpad


def with_paddle(path, feed, threads):
    from paddle import inference

    config = inference.Config(f"{path}/model", f"{path}/params")
    config.disable_glog_info()
    config.enable_mkldnn()
    config.set_cpu_math_library_num_threads(threads)
    predictor = inference.create_predictor(config)
    inputs = {name: predictor.get_input_handle(name) for name in predictor.get_input_names()}
    output = predictor.get_output_handle(predictor.get_output_names()[0])

    def call():
        for name, handle in inputs.items():
            handle.copy_from_cpu(feed[name])
            if f"{name}.offsets" in feed:
                handle.set_lod([feed[f"{name}.offsets"].tolist()])
        predictor.run()
        return output.copy_to_cpu()

    return call, lambda result: result


def main(engine, path, feed, result, threads):
    call, finish = globals()[f"with_{engine}"](path, dict(np.load(feed)), int(threads))
    np.save(Path(result), finish(call()))
    for line in sys.stdin:
        times, end = [], time.perf_counter() + float(line)
        while not times or time.perf_counter() < end:
            began = time.perf_counter()
            call()
            times.append(time.perf_counter() - began)
        print("seconds", np.median(times), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
