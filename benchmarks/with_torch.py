"""The workloads in PyTorch as an expert would write them. --mode eager|compile."""

import itertools

import torch
from torch import nn
from workloads import MOBILENET, batches, measure


def conv_bn(channels, filters, kernel, stride=1, relu=True, groups=1):
    conv = nn.Conv2d(channels, filters, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(filters), *[nn.ReLU(inplace=True)] * relu)


class Residual(nn.Module):
    def __init__(self, channels, filters, stride, *body):
        super().__init__()
        same = stride == 1 and channels == filters
        self.skip = nn.Identity() if same else conv_bn(channels, filters, 1, stride, relu=False)
        self.body = nn.Sequential(*body)

    def forward(self, x):
        return (self.skip(x) + self.body(x)).relu_()


def pooled(stack, channels, classes):
    return nn.Sequential(*stack, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))


def dense(*widths):
    stack = [m for a, b in itertools.pairwise(widths) for m in (nn.Linear(a, b), nn.ReLU(inplace=True))]
    return nn.Sequential(nn.Flatten(), *stack[:-1])


def mlp(s):
    return dense(784, s.width, s.width, 10)


def lenet(s):
    a, b = s.filters, s.filters * 5 // 2
    return nn.Sequential(
        nn.Conv2d(1, a, 5),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Conv2d(a, b, 5),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        dense(16 * b, 10),
    )


def resnet32(s):
    stack, c = [conv_bn(3, s.width, 3)], s.width
    for stage in range(3):
        for block in range(5):
            w, stride = s.width << stage, 2 if stage and not block else 1
            stack.append(Residual(c, w, stride, conv_bn(c, w, 3, stride), conv_bn(w, w, 3, relu=False)))
            c = w
    return pooled(stack, c, 10)


def resnet50(s):
    stack, c = [conv_bn(3, s.width, 7, 2), nn.MaxPool2d(3, 2, 1)], s.width
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            w, stride = s.width << stage, 2 if stage and not block else 1
            stack.append(
                Residual(c, 4 * w, stride, conv_bn(c, w, 1), conv_bn(w, w, 3, stride), conv_bn(w, 4 * w, 1, relu=False))
            )
            c = 4 * w
    return pooled(stack, c, 1000)


def mobilenet(s):
    stack, c = [conv_bn(3, s.width, 3, 2)], s.width
    for scale, stride in MOBILENET:
        stack += [conv_bn(c, c, 3, stride, groups=c), conv_bn(c, scale * s.width, 1)]
        c = scale * s.width
    return pooled(stack, c, 1000)


class Recurrent(nn.Module):
    """Packed in eager mode. Under --mode padded it pads, which lets oneDNN's fused LSTM run."""

    def __init__(self, s):
        super().__init__()
        self.embed = nn.Embedding(s.vocab, s.embed, sparse=True)
        self.lstm = nn.LSTM(s.embed, s.width)
        self.out = nn.Linear(s.width, 10)

    def forward(self, x):
        if isinstance(x, nn.utils.rnn.PackedSequence):
            return self.out(self.lstm(x._replace(data=self.embed(x.data)))[1][0][0])
        ids, lengths = x
        return self.out(self.lstm(self.embed(ids))[0][lengths - 1, torch.arange(len(lengths))])


class Encoder(nn.Module):
    def __init__(self, s):
        super().__init__()
        blocks = [
            nn.TransformerEncoderLayer(s.width, s.heads, 4 * s.width, 0.0, batch_first=True) for _ in range(s.depth)
        ]
        self.body = nn.Sequential(nn.Embedding(s.vocab, s.width), *blocks)
        self.out = nn.Linear(s.width, 10)

    def forward(self, x):
        return self.out(self.body(x).mean(1))


def ctr(s):
    return nn.Sequential(nn.Embedding(s.vocab, s.embed, sparse=True), dense(s.slots * s.embed, *[s.width] * 3, 2))


MODELS = dict(
    mlp=mlp,
    lenet=lenet,
    resnet32=resnet32,
    resnet50=resnet50,
    mobilenet=mobilenet,
    lstm=Recurrent,
    transformer=Encoder,
    ctr=ctr,
)


def optimizer(name, parameters):
    if name in ("mlp", "lenet", "transformer"):
        return torch.optim.Adam(parameters, 1e-4, fused=True)
    if name in ("lstm", "ctr"):
        return torch.optim.Adagrad(parameters, 1e-3)
    return torch.optim.SGD(parameters, 1e-4, 0.9, fused=True)


def tensor(x, lengths, mode):
    x = torch.from_numpy(x)
    if lengths is None:
        return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 and x.shape[1] > 1 else x
    rows = x[:, 0].split(lengths.tolist())
    if mode == "padded":
        return nn.utils.rnn.pad_sequence(rows), torch.from_numpy(lengths)
    return nn.utils.rnn.pack_sequence(rows, enforce_sorted=False)


def moved(x, device):
    """The lengths of a padded batch stay on the host."""
    return (x[0].to(device), x[1]) if type(x) is tuple else x.to(device)


def prepare(name, size, args):
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = args.precision == "tf32"
    torch.backends.cudnn.benchmark = True
    model = MODELS[name](size).to(args.device, memory_format=torch.channels_last)
    update = optimizer(name, model.parameters())
    data = [(tensor(x, lengths, args.mode), torch.from_numpy(y[:, 0])) for x, lengths, y in batches(name, size)]

    def objective(x, y):
        return nn.functional.cross_entropy(model(x), y)

    if args.precision == "bfloat16":
        objective = torch.autocast(args.device, torch.bfloat16)(objective)
    if args.mode == "compile":
        objective = torch.compile(objective)

    def step(i):
        update.zero_grad()
        loss = objective(*(data[i] if args.device == "cpu" else (moved(each, args.device) for each in data[i])))
        loss.backward()
        update.step()
        return loss.item()

    return step


if __name__ == "__main__":
    measure(prepare)
