"""Small stand-ins for the public data sets, and what either system's readers make of them."""

import gzip
import hashlib
import io
import pickle
import re
import struct
import tarfile
import zipfile
import zlib
from itertools import islice

import numpy as np

WORDS = ["the", "a", "film", "good", "bad", "plot", "café", "<unk>", "it's", "well-made", "!", "N"]


def tar(files, mode="w:gz"):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def rar(files):
    """Stored without compression, which can be read with no program to unpack it."""

    def block(kind, flags, fields):
        body = struct.pack("<BHH", kind, flags, 7 + len(fields)) + fields
        return struct.pack("<H", zlib.crc32(body) & 0xFFFF) + body

    content = b"Rar!\x1a\x07\x00" + block(0x73, 0, bytes(6))
    for name, data in files.items():
        sizes = len(data), len(data), 3, zlib.crc32(data), 0x4A210000, 20, 0x30, len(name), 0o100644
        content += block(0x74, 0x8000, struct.pack("<IIBIIBBHI", *sizes) + name.encode()) + data
    return content


def picture(height, width, seed, form="PNG"):
    from PIL import Image

    pixels, content = np.random.RandomState(seed).randint(0, 256, (height, width, 3), "uint8"), io.BytesIO()
    Image.fromarray(pixels).save(content, form)
    return content.getvalue()


def matlab(**rows):
    from scipy.io import savemat

    content = io.BytesIO()
    savemat(content, {name: np.array([row], "uint16") for name, row in rows.items()})
    return content.getvalue()


def stand_ins(text=lambda lines: "".join(line + "\n" for line in lines).encode()):
    """The content of each file of the cache folder. `text` saves lines."""
    random = np.random.RandomState(0)

    def sentence(length=None, words=WORDS):
        return " ".join(words[at] for at in random.geometric(0.25, length or random.randint(1, 8)) % len(words))

    def idx(*shape):
        header = struct.pack(f">{len(shape) + 1}I", 0x800 + len(shape), *shape)
        return gzip.compress(header + random.randint(0, 256, shape, "uint8").tobytes())

    def cifar(key):
        return pickle.dumps({b"data": random.randint(0, 256, (3, 6), "uint8"), key: [4, 0, 9]}, 2)

    def pairs():
        lines = [f"{sentence()}\t{sentence()}" for _ in range(6)]
        return text([*lines, "alone", f"{sentence(79)}\ta", f"a\t{sentence(81)}"])

    def documents():
        features = [" ".join(f"{at + 1}:{random.randint(9) / 4}" for at in range(46)) for _ in range(6)]
        scored = zip([0, 2, 1, 0, 1, 1], [7, 7, 7, 8, 9, 9], features)
        return text([f"{score} qid:{query} {rest} #docid = {score}" for score, query, rest in scored])

    ratings = [f"{random.randint(1, 4)}::{random.choice([1, 5])}::{random.randint(1, 6)}::0" for _ in range(30)]
    folders = [f"{part}/{kind}" for part in ("train", "test") for kind in ("neg", "pos", "unsup")]
    reviews = {f"aclImdb/{folder}/{at}.txt": text([sentence(90).title()]) for at in (1, 0) for folder in folders}
    props = [
        "-  (A0*  *",
        "-  *)  (A1*)",
        "go  (V*)  *",
        "-  (A1*  *",
        "-  *  *",
        "be  *)  (V*)",
        "",
        "-",
        "",
        "go (V*)",
        "",
    ]
    words = ["the", "film", "goes", "a", "bad", "is", "", "good", "", "go", ""]
    ascii_words = [word for word in WORDS if word != "café"]
    return {
        "mnist/train-images-idx3-ubyte.gz": idx(200, 1, 2),
        "mnist/train-labels-idx1-ubyte.gz": idx(200),
        "mnist/t10k-images-idx3-ubyte.gz": idx(100, 1, 1),
        "mnist/t10k-labels-idx1-ubyte.gz": idx(100),
        "cifar/cifar-10-python.tar.gz": tar(
            {f"cifar-10-batches-py/{name}": cifar(b"labels") for name in ("data_batch_2", "test_batch", "data_batch_1")}
        ),
        "cifar/cifar-100-python.tar.gz": tar({f"c/{name}": cifar(b"fine_labels") for name in ("train", "test")}),
        "uci_housing/housing.data": text([" ".join(map(str, row)) for row in random.randint(0, 999, (11, 14)) / 10]),
        "imdb/imdb%2FaclImdb_v1.tar.gz": tar(reviews),
        "imikolov/imikolov%2Fsimple-examples.tgz": tar(
            {
                f"./simple-examples/data/ptb.{part}.txt": text([f" {sentence()} " for _ in range(count)])
                for part, count in (("train", 15), ("valid", 4))
            }
        ),
        "movielens/movielens%2Fml-1m.zip": zipped(
            {
                "ml-1m/movies.dat": text(["1::Tin Toy (1995)::Animation|Comedy", "5::The (Old) Toy (1931)::Comedy"]),
                "ml-1m/users.dat": text(["1::F::1::10::48067", "3::M::56::16::70072", "2::M::25::3::55117"]),
                "ml-1m/ratings.dat": text(ratings),
            }
        ),
        "conll05st/conll05st%2FwordDict.txt": text(["<unk>", "bos", "eos", *WORDS[:5]]),
        "conll05st/conll05st%2FverbDict.txt": text(["be", "go"]),
        "conll05st/conll05st%2FtargetDict.txt": text(["B-V", "I-A1", "B-A0", "O"]),
        "conll05st/conll05st%2Femb": b"vectors",
        "conll05st/conll05st-tests.tar.gz": tar(
            {
                f"conll05st-release/test.wsj/{kind}/test.wsj.{kind}.gz": gzip.compress("\n".join([*lines, ""]).encode())
                for kind, lines in (("words", words), ("props", props))
            }
        ),
        "wmt14/wmt14.tgz": tar(
            {
                "wmt14/src.dict": text(["<s>", "<e>", "<unk>", *WORDS[:7]]),
                "wmt14/trg.dict": text(["<s>", "<e>", "<unk>", *WORDS[6::-1]]),
                **{f"wmt14/{part}/{part}": pairs() for part in ("train", "test", "gen")},
            }
        ),
        "wmt16/wmt16.tar.gz": tar({f"wmt16/{part}": pairs() for part in ("train", "test", "val")}),
        "flowers/102flowers.tgz": tar({f"jpg/image_{at:05}.jpg": picture(256, 260, at) for at in (3, 1, 4, 2)}),
        "flowers/imagelabels.mat": matlab(labels=[5, 102, 1, 7]),
        "flowers/setid.mat": matlab(tstid=[1, 3], trnid=[2], valid=[4]),
        "corpora/movie_reviews.zip": zipped(
            {
                f"movie_reviews/{kind}/cv{at}.txt": text([sentence(words=ascii_words).lower() for _ in range(2)])
                for kind in ("pos", "neg")
                for at in (2, 0, 1)
            }
        ),
        "MQ2007/7b6dbbe2-842c-11e4-a536-bcaec51b9163_MQ2007.rar": rar(
            {f"MQ2007/MQ2007/Fold1/{part}.txt": documents() for part in ("train", "test")}
        ),
    }


def put(files, home):
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(content)


def digest(sample):
    pixels, label = sample
    return str(pixels.dtype), pixels.shape, hashlib.sha1(pixels.tobytes()).hexdigest(), label


def _movielens(movielens):
    """Ids that the original numbers in no fixed order are turned back into their words."""
    kinds, words = (
        sorted(ids, key=ids.get) for ids in (movielens.movie_categories(), movielens.get_movie_title_dict())
    )
    readers = movielens.train(), movielens.test(), movielens.test(rand_seed=3, test_ratio=0.3)
    samples = [
        [[*each[:5], [kinds[at] for at in each[5]], [words[at] for at in each[6]], each[7]] for each in read()]
        for read in readers
    ]
    limits = movielens.max_movie_id(), movielens.max_user_id(), movielens.max_job_id()
    return samples, limits, str(movielens.movie_info()), str(movielens.user_info()), sorted(kinds), sorted(words)


def _conll05(conll05):
    words, verbs, labels = conll05.get_dict()
    names = sorted(labels, key=labels.get)
    samples = [(*each[:8], [names[at] for at in each[8]]) for each in conll05.test()()]
    return words, verbs, [name[0] for name in names], samples, conll05.get_embedding().split("/")[-2:]


def texts(data):
    yield (
        "uci_housing",
        [list(data.uci_housing.train()()), list(data.uci_housing.test()()), data.uci_housing.predict_reader()],
    )
    ids = data.imdb.build_dict(re.compile(r"aclImdb/train/.*\.txt$"), 20)
    yield "imdb", [ids, data.imdb.word_dict(), list(data.imdb.train(ids)()), list(data.imdb.test(ids)())]
    ids, ptb = data.imikolov.build_dict(2), data.imikolov
    readers = ptb.train(ids, 5), ptb.test(ids, 2), ptb.train(ids, 4, ptb.DataType.SEQ), ptb.test(ids, -1, 2)
    yield "imikolov", [ids, *(list(read()) for read in readers)]
    yield "movielens", _movielens(data.movielens)
    yield "conll05", _conll05(data.conll05)
    readers = data.wmt14.train(8), data.wmt14.test(30), data.wmt14.gen(3)
    yield "wmt14", [data.wmt14.get_dict(5), data.wmt14.get_dict(99, False), *(list(read()) for read in readers)]
    readers = data.wmt16.train(8, 6), data.wmt16.test(6, 8, "de"), data.wmt16.validation(99, 99)
    samples = [list(read()) for read in readers]
    yield "wmt16", [samples, data.wmt16.get_dict("en", 8), data.wmt16.get_dict("de", 6, True)]
    yield "sentiment", [data.sentiment.get_word_dict(), list(data.sentiment.train()), list(data.sentiment.test())]
    formats = "plain_txt", "pointwise", "listwise"
    yield "mq2007", [list(data.mq2007.train()), *(list(data.mq2007.test(format=each)) for each in formats)]


def pictures(data):
    yield "mnist", [list(data.mnist.train()()), list(data.mnist.test()())]
    readers = data.cifar.train10(), data.cifar.test10(cycle=True), data.cifar.train100(), data.cifar.test100()
    yield "cifar", [list(islice(read(), 7)) for read in readers]
    np.random.seed(0)
    readers = data.flowers.train(use_xmap=False), data.flowers.test(), data.flowers.valid()
    cycling = data.flowers.train(lambda sample: sample[1], use_xmap=False, cycle=True)
    yield "flowers", [[list(map(digest, read())) for read in readers], list(islice(cycling(), 5))]
    image = data.image
    colour, grey = image.load_image_bytes(picture(4, 7, 0)), image.load_image_bytes(picture(6, 4, 1), is_color=False)
    crops = [image.random_crop(colour, 2), image.center_crop(grey, 3, False), image.left_right_flip(grey, False)]
    whole = [image.simple_transform(colour, 4, 3, is_train, mean=[1, 2, 3]) for is_train in (True, True, True, False)]
    yield "image", [image.to_chw(colour), *crops, *whole, image.simple_transform(grey, 4, 2, False, False, [9])]


def resized(data):
    return [data.image.resize_short(data.image.load_image_bytes(picture(*shape, 2)), 6) for shape in ((9, 14), (5, 4))]


def observe(paddle, folder):
    """For the original only, which is told that the stand-ins have any checksum, and cannot reach the network."""
    from unittest.mock import ANY

    common = paddle.dataset.common
    common.DATA_HOME, common.md5file, common.requests = str(folder), lambda path: ANY, None
    paddle.dataset.sentiment.NUM_TRAINING_INSTANCES = 4
    paddle.dataset.sentiment.nltk.download = None
    put(stand_ins(), folder)
    yield from texts(paddle.dataset)
    yield from pictures(paddle.dataset)
    yield "resized", resized(paddle.dataset)
