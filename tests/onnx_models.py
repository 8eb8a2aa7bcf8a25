"""Small ONNX models, written in ONNX's own text, and ONNX Runtime to compare them with."""

import numpy as np
import onnx
from onnx import numpy_helper, parser


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def ids(*shape, high=20):
    return np.random.default_rng(shape).integers(0, high, shape)


def parsed(text, opset=17, **weights):
    """A weight is an array, or a shape to draw one in."""
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>\n{text}')
    for number, (name, value) in enumerate(weights.items()):
        drawn = isinstance(value, tuple)
        array = np.random.default_rng(number).normal(0, 0.4, value).astype("float32") if drawn else np.asarray(value)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def saved(folder, text, opset=17, **weights):
    onnx.save(parsed(text, opset, **weights), folder / "model.onnx")
    return folder / "model.onnx"


def expected(path, feeds):
    import onnxruntime  # which has no wheels for the newest Python

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, feeds)


def assert_matches(model, path, **feeds):
    for actual, wanted in zip(model.run(feeds).values(), expected(path, feeds), strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=2e-5, strict=True)


def convolutional(folder):
    text = """
    net (float[N, 3, H, W] image) => (float[N, 5] scores, float[N, 4, ?, ?] map) {
        a = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (image, w1)
        b = BatchNormalization (a, scale, bias, mean, variance)
        c = Relu (b)
        d = Conv <auto_pad = "SAME_UPPER", group = 4> (c, w2, bias)
        e = Add (c, d)
        f = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (e)
        map = Resize <mode = "nearest", coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (
            f, , twice
        )
        g = GlobalAveragePool (f)
        h = Flatten (g)
        i = Gemm <transB = 1> (h, w3, b3)
        scores = Softmax (i)
    }"""
    statistics = {"scale": (4,), "bias": (4,), "mean": (4,), "variance": np.float32([0.5, 1, 2, 3])}
    weights = {"w1": (4, 3, 3, 3), "w2": (4, 1, 3, 3), "w3": (5, 4), "b3": (5,)}
    return saved(folder, text, twice=np.float32([1, 1, 2, 2]), **statistics, **weights)


def encoder(folder):
    """With its shapes and its layer norm spelt out, as exporters do."""
    text = """
    net (int64[N, T] words, int64[N, T] mask) => (float[N, T, 8] hidden) {
        shape = Shape (words)
        batch = Gather (shape, zero)
        length = Gather (shape, one)
        n = Unsqueeze (batch, first)
        t = Unsqueeze (length, first)
        counted = Range (zero, length, one)
        loose = Concat <axis = 0> (n, any)
        ones = ConstantOfShape <value = int64[1] {1}> (two)
        is_loose = Equal (loose, any)
        wanted = Where (is_loose, ones, loose)
        places = Expand (counted, wanted)
        of_words = Gather (table, words)
        of_places = Gather (table, places)
        x = Add (of_words, of_places)
        projected = MatMul (x, w)
        width = Shape <start = 2> (projected)
        each = Div (width, two)
        split = Concat <axis = 0> (n, t, two, each)
        heads = Reshape (projected, split)
        queries = Transpose <perm = [0, 2, 1, 3]> (heads)
        keys = Transpose <perm = [0, 2, 3, 1]> (heads)
        products = MatMul (queries, keys)
        seen = Cast <to = 9> (mask)
        visible = Unsqueeze (seen, middle)
        masked = Where (visible, products, never)
        weights = Softmax (masked)
        mixed = MatMul (weights, queries)
        turned = Transpose <perm = [0, 2, 1, 3]> (mixed)
        whole = Concat <axis = 0> (shape, any)
        joined = Reshape (turned, whole)
        mean = ReduceMean <axes = [-1]> (joined)
        centred = Sub (joined, mean)
        squares = Pow (centred, square)
        variance = ReduceMean <axes = [-1]> (squares)
        safe = Add (variance, epsilon)
        deviation = Sqrt (safe)
        standard = Div (centred, deviation)
        scaled = Mul (standard, scale)
        hidden = Add (scaled, bias)
    }"""
    integers = {"zero": 0, "one": 1, "first": [0], "any": [-1], "two": [2], "middle": [1, 2]}
    numbers = {"never": np.float32(-np.inf), "square": np.float32(2), "epsilon": np.float32(1e-5)}
    return saved(folder, text, table=(20, 8), w=(8, 8), scale=(8,), bias=(8,), **integers, **numbers)


def sentences(batch, length):
    mask = np.ones((batch, length), np.int64)
    mask[0, 2:] = 0
    return {"words": ids(batch, length), "mask": mask}
