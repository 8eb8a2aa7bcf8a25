"""LeNet, AlexNet, GoogLeNet and ResNet-50 as prototxt, after the architectures in their papers."""


class Writer:
    def __init__(self):
        self.layers = []

    def add(self, kind, *bottoms, in_place=False, **messages):
        name = f"{kind.lower()}{len(self.layers)}"
        top = bottoms[0] if in_place else name
        fields = [f'bottom: "{bottom}"' for bottom in bottoms] + [
            f"{key} {{ {text} }}" for key, text in messages.items()
        ]
        self.layers.append(f'layer {{ name: "{name}" type: "{kind}" top: "{top}" {" ".join(fields)} }}')
        return top

    def conv(self, x, count, size, stride=1, pad=0, more=""):
        given = (
            f'num_output: {count} kernel_size: {size} stride: {stride} pad: {pad} weight_filler {{ type: "xavier" }}'
        )
        return self.add("Convolution", x, convolution_param=f"{given} {more}")

    def dense(self, x, count):
        return self.add(
            "InnerProduct", x, inner_product_param=f'num_output: {count} weight_filler {{ type: "xavier" }}'
        )

    def relu(self, x):
        return self.add("ReLU", x, in_place=True)

    def pool(self, x, size, stride, pad=0, method="MAX"):
        return self.add("Pooling", x, pooling_param=f"pool: {method} kernel_size: {size} stride: {stride} pad: {pad}")

    def lrn(self, x):
        return self.add("LRN", x, lrn_param="local_size: 5 alpha: 0.0001 beta: 0.75")

    def dropout(self, x, ratio):
        return self.add("Dropout", x, in_place=True, dropout_param=f"dropout_ratio: {ratio}")


def lenet(net, x):
    for count in (20, 50):
        x = net.pool(net.conv(x, count, 5), 2, 2)
    return net.dense(net.relu(net.dense(x, 500)), 10)


def alexnet(net, x):
    x = net.pool(net.lrn(net.relu(net.conv(x, 96, 11, 4))), 3, 2)
    x = net.pool(net.lrn(net.relu(net.conv(x, 256, 5, pad=2, more="group: 2"))), 3, 2)
    for count, groups in (384, 1), (384, 2), (256, 2):
        x = net.relu(net.conv(x, count, 3, pad=1, more=f"group: {groups}"))
    x = net.pool(x, 3, 2)
    for _ in range(2):
        x = net.dropout(net.relu(net.dense(x, 4096)), 0.5)
    return net.dense(x, 1000)


INCEPTIONS = (
    [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
    [
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ],
    [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
)


def googlenet(net, x):
    def conv(x, count, size=1, stride=1):
        return net.relu(net.conv(x, count, size, stride, size // 2))

    x = net.lrn(net.pool(conv(x, 64, 7, 2), 3, 2))
    x = net.lrn(conv(conv(x, 64), 192, 3))
    for stage in INCEPTIONS:
        x = net.pool(x, 3, 2)
        for ones, before_threes, threes, before_fives, fives, pooled in stage:
            branches = conv(x, ones), conv(conv(x, before_threes), threes, 3), conv(conv(x, before_fives), fives, 5)
            x = net.add("Concat", *branches, conv(net.pool(x, 3, 1, 1), pooled))
    return net.dense(net.dropout(net.pool(x, 7, 1, method="AVE"), 0.4), 1000)


def resnet50(net, x):
    def normed(x, count, size=1, stride=1):
        x = net.add("BatchNorm", net.conv(x, count, size, stride, size // 2, "bias_term: false"), in_place=True)
        return net.add("Scale", x, in_place=True, scale_param="bias_term: true")

    x = net.pool(net.relu(normed(x, 64, 7, 2)), 3, 2)
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            width, stride = 64 << stage, 2 if stage and not block else 1
            shortcut = x if block else normed(x, 4 * width, 1, stride)
            inner = net.relu(normed(net.relu(normed(x, width, 1, stride)), width, 3))
            x = net.relu(net.add("Eltwise", shortcut, normed(inner, 4 * width)))
    return net.dense(net.pool(x, 7, 1, method="AVE"), 1000)


NETS = {  # the shape of an image, and the batch in training
    "lenet": (lenet, (1, 28, 28), 64),
    "alexnet": (alexnet, (3, 227, 227), 32),
    "googlenet": (googlenet, (3, 224, 224), 16),
    "resnet50": (resnet50, (3, 224, 224), 8),
}


def prototxt(name, batch, is_training):
    build, image, _ = NETS[name]
    net = Writer()
    inputs = [("data", (batch, *image)), ("label", (batch,))][: 1 + is_training]
    tops = " ".join(f'top: "{top}"' for top, _ in inputs)
    shapes = " ".join(f"shape {{ dim: {list(shape)} }}" for _, shape in inputs)
    net.layers.append(f'layer {{ name: "data" type: "Input" {tops} input_param {{ {shapes} }} }}')
    scores = build(net, "data")
    net.add("SoftmaxWithLoss", scores, "label") if is_training else net.add("Softmax", scores)
    return "\n".join(net.layers) + "\n"
